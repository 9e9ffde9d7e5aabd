import { buffer } from "node:stream/consumers";
import {
  eraseSubject,
  exportSubject,
  forkSession,
  lessonsOf,
  Problem,
  placeHold,
  setSwitch,
  tool,
} from "troupe-runtime";
import { expect, test } from "vitest";
import { z } from "zod";
import { readExport } from "../../../src/features/checkpoints/export-format.ts";
import { stage } from "../../support/stage.ts";
import { auditor, call, clinic, delegate, desk, operator, person, say, sessionsIn } from "./clinic.ts";

const [ada, bob, doctor] = [person("ada"), person("bob"), person("dora", ["doctor"])];
const names = (holdings) => holdings.map(({ agent, session }) => (agent === "desk" ? session : agent)).sort();

/** Ada has a session of her own with a sub-agent, and one with a doctor. Bob has one in which he speaks of her. */
async function setUp() {
  const s = await stage(clinic());
  await delegate(s.runtime, ada, "own", "My diary");
  await say(s.runtime, ada, "shared", "My question");
  await say(s.runtime, doctor, "shared", "My advice");
  await say(s.runtime, bob, "bob", "My sister is Ada Lovelace");
  await say(s.runtime, person("ada", ["patient"], "acme"), "own", "Another Ada");
  await lessonsOf(s.runtime, ada, "desk").add("Prefers mornings.");
  await lessonsOf(s.runtime, bob, "desk").add("Prefers evenings.");
  return s;
}

test("a dry run shows what would go and what needs a decision, and the erasure then does just that", async () => {
  const s = await setUp();
  await forkSession(s.runtime, operator, desk("own"), { session: "fork" });
  const before = await sessionsIn(s.runtime);
  const plan = await eraseSubject(s.runtime, operator, { subject: "ada" }, { dryRun: true });
  expect(plan).toMatchObject({
    erased: [
      { ...desk("own"), kind: "session", offspring: [desk("fork"), { agent: "scribe" }] },
      { kind: "lessons", relation: "own" },
    ],
    undecided: [{ ...desk("shared"), relation: "shared", others: ["dora"] }],
    blocked: [],
    unreadable: [],
  });
  expect(await sessionsIn(s.runtime)).toEqual(before);

  expect(await eraseSubject(s.runtime, operator, { subject: "ada" })).toEqual(plan);
  expect([await sessionsIn(s.runtime), await sessionsIn(s.runtime, "acme")]).toEqual([["bob", "shared"], ["own"]]);
  expect(await lessonsOf(s.runtime, ada, "desk").list()).toEqual([]);
  expect(await lessonsOf(s.runtime, bob, "desk").list()).toHaveLength(1);

  // Only what the search found can be included.
  await eraseSubject(s.runtime, operator, { subject: "ada", include: [desk("shared"), desk("bob")] });
  expect(await sessionsIn(s.runtime)).toEqual(["bob"]);
});

test("someone who only approved or operated owns none of those sessions or records", async () => {
  const s = await stage(clinic());
  await say(s.runtime, ada, "own", call("prescribe", { drug: "aspirin" }));
  const [{ item }] = (await s.runtime.list(doctor, "inbox", {})).entries;
  await s.runtime.ask(doctor, desk("own"), { type: "approve", item });
  await setSwitch(s.runtime, operator, { agent: "desk", on: false });
  expect(await eraseSubject(s.runtime, operator, { subject: "dora" })).toMatchObject({
    erased: [],
    undecided: [desk("own")],
  });
  const { kept } = await eraseSubject(s.runtime, operator, { subject: "olga" });
  expect(names(kept)).toEqual(["_switches"]);
  const forced = await eraseSubject(s.runtime, operator, {
    subject: "olga",
    include: kept.map(({ agent, session }) => ({ agent, session })),
  });
  expect(forced).toMatchObject({ erased: [], kept });
});

test("a search for mentions needs an auditor, goes on record, and erases nothing undecided", async () => {
  const s = await setUp();
  const query = { subject: "ada", mentions: ["ADA lovelace"] };
  await expect(eraseSubject(s.runtime, operator, query)).rejects.toThrow(/role auditor/);
  const both = person("olga", ["operator", "auditor"]);
  expect((await eraseSubject(s.runtime, both, query)).undecided).toMatchObject([
    { ...desk("bob"), relation: "mentioned" },
    desk("shared"),
  ]);
  const acts = JSON.stringify(await s.runtime.list(operator, "acts", {}));
  expect([/"search"/.test(acts), /lovelace/i.test(acts)]).toEqual([true, false]);
});

test("a legal hold blocks what it covers and nothing else, and an export still has it", async () => {
  const s = await setUp();
  const { id } = await placeHold(s.runtime, operator, { on: { agent: "scribe" }, reason: "Claim 7" });
  expect(await eraseSubject(s.runtime, operator, { subject: "ada" })).toMatchObject({
    erased: [{ kind: "lessons" }],
    blocked: [{ ...desk("own"), hold: id, reason: expect.stringContaining("Claim 7") }],
  });
  expect(`${await buffer(await exportSubject(s.runtime, auditor, { subject: "ada" }))}`).toContain("My diary");
});

test("a session with an unknown outcome stays until that is resolved", async () => {
  const pay = tool({ description: "Pay.", input: z.object({}), run: () => Promise.reject(new Error("Hung up.")) });
  const s = await stage(clinic({ agent: { tools: { pay }, subagents: [] } }));
  await say(s.runtime, ada, "own", call("pay", {}));
  expect(await eraseSubject(s.runtime, operator, { subject: "ada" })).toMatchObject({
    erased: [],
    blocked: [{ ...desk("own"), reason: expect.stringContaining("unknown outcome") }],
  });
  const [{ summary }] = (await s.runtime.list(operator, "attention", {})).entries;
  const data = { effect: summary.effect, outcome: "failed" };
  await s.runtime.ask(operator, desk("own"), { type: "resolve", item: summary.item, data });
  expect(await eraseSubject(s.runtime, operator, { subject: "ada", include: [desk("own")] })).toMatchObject({
    erased: [desk("own")],
    blocked: [],
  });
});

test("an erasure that is cut off at any step finishes when it is run again", async () => {
  for (let step = 1, finished = false; !finished; step++) {
    const s = await setUp();
    const { admin } = s.runtime;
    const erase = admin.erase.bind(admin);
    let erasures = 0;
    admin.erase = (...args) =>
      ++erasures === step ? Promise.reject(new Problem("unavailable", "Cut off.")) : erase(...args);
    finished = await eraseSubject(s.runtime, operator, { subject: "ada" }).then(Boolean, () => false);
    await s.restart();
    await eraseSubject(s.runtime, operator, { subject: "ada" });
    expect(await sessionsIn(s.runtime)).toEqual(["bob", "shared"]);
    expect(await lessonsOf(s.runtime, ada, "desk").list()).toEqual([]);
  }
});

test("page by page, each session is found once", async () => {
  const s = await stage(clinic());
  const ids = Array.from({ length: 50 }, (_, n) => `${n % 2 ? "Bob" : "ada"} é/${n}`);
  await Promise.all(ids.map((id, n) => say(s.runtime, n % 2 ? bob : ada, id, "Hello")));
  for (const dryRun of [true, false]) {
    const pages = [];
    do
      pages.push(
        await eraseSubject(
          s.runtime,
          operator,
          { subject: "ada" },
          { dryRun, withinMs: 0, cursor: pages.at(-1)?.next },
        ),
      );
    while (pages.at(-1).next);
    expect(pages.length).toBeGreaterThan(3);
    expect(names(pages.flatMap(({ erased }) => erased))).toEqual(ids.filter((_, n) => n % 2 === 0).sort());
  }
  expect(await sessionsIn(s.runtime)).toHaveLength(25);
});

test("an export has the person's own sessions and lessons, and a shared session only by decision", async () => {
  const s = await setUp();
  const exported = async (more = {}) => {
    const addresses = [];
    for await (const { address } of readExport(await exportSubject(s.runtime, auditor, { subject: "ada", ...more })))
      addresses.push(address);
    return names(addresses);
  };
  expect(await exported()).toEqual(["_lessons-desk", "own", "scribe"]);
  expect(await exported({ include: [desk("shared")] })).toEqual(["_lessons-desk", "own", "scribe", "shared"]);
});

test("the wrong role, the runtime's own name and a made-up cursor are refused", async () => {
  const { runtime } = await stage(clinic());
  await expect(eraseSubject(runtime, auditor, { subject: "ada" })).rejects.toMatchObject({ code: "forbidden" });
  await expect(exportSubject(runtime, operator, { subject: "ada" })).rejects.toMatchObject({ code: "forbidden" });
  await expect(eraseSubject(runtime, operator, { subject: "troupe" })).rejects.toThrow(/runtime's own name/);
  await expect(eraseSubject(runtime, operator, { subject: "" })).rejects.toThrow(/subject/);
  await expect(eraseSubject(runtime, operator, { subject: "ada" }, { cursor: "x" })).rejects.toThrow(/cursor/);
});
