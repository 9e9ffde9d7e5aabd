import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  applyRetention,
  archiveSessions,
  defineApp,
  defineSession,
  eraseSession,
  fileChange,
  folderBlobs,
  forkSession,
  lessonsOf,
  liftHold,
  listHolds,
  placeHold,
} from "troupe-runtime";
import { expect, test } from "vitest";
import { stage } from "../../support/stage.ts";
import { tempFolder } from "../checkpoints/shop.ts";
import { auditor, call, clinic, delegate, desk, operator, person, say, sessionsIn } from "../subjects/clinic.ts";

const ada = person("ada");
const bob = person("bob");

/** Time passes while the node is down, so that only the test sweeps, until the clock moves again. */
async function setUp(options) {
  const s = await stage(clinic(options));
  const after = async (down, more = {}) => {
    await s.restart({ down });
    return applyRetention(s.runtime, operator, more);
  };
  return { s, after, left: (tenant?) => sessionsIn(s.runtime, tenant) };
}

test("nothing is deleted by default", async () => {
  const { s, after, left } = await setUp({});
  await say(s.runtime, ada, "old", "Hello");
  expect(await after("20y")).toEqual({ deleted: 0, held: 0, failed: 0 });
  expect(await left()).toEqual(["old"]);
});

test("the nodes delete by themselves, in every tenant, and put it on record", async () => {
  const { s, left } = await setUp({ retention: "30d" });
  for (const tenant of ["default", "acme"]) await say(s.runtime, person("ada", ["patient"], tenant), "old", "Hello");
  await s.advance("31d");
  await expect.poll(async () => [await left(), await left("acme")]).toEqual([[], []]);
  const { entries } = await s.runtime.list(operator, "acts", {});
  expect(entries).toMatchObject([
    { summary: { act: "erase", agent: "desk", reason: expect.stringMatching(/^Retention/) } },
  ]);
});

test("time counts from the last event, and an auditor's reading is none", async () => {
  const { s, after, left } = await setUp({ retention: "30d" });
  for (const session of ["quiet", "read", "resumed"]) await say(s.runtime, ada, session, "Hello");
  expect(await after("29d")).toMatchObject({ deleted: 0 });
  await say(s.runtime, ada, "resumed", "Me again");
  await s.runtime.journal(auditor, desk("read"));
  expect(await after("2d", { dryRun: true })).toMatchObject({ deleted: 2 });
  expect(await left()).toEqual(["quiet", "read", "resumed"]);
  await applyRetention(s.runtime, operator);
  expect(await left()).toEqual(["resumed"]);
});

test("a session that waits or is paused stays, and so do lessons", async () => {
  const { s, after, left } = await setUp({ retention: "30d" });
  await say(s.runtime, ada, "waiting", call("prescribe", { drug: "aspirin" }));
  await say(s.runtime, ada, "paused", "Hello");
  await s.runtime.send(operator, desk("paused"), { type: "pause" });
  await lessonsOf(s.runtime, ada, "desk").add("Prefers mornings.");
  expect(await after("2y")).toMatchObject({ deleted: 0 });
  expect(await left()).toEqual(["paused", "waiting"]);
  expect(await lessonsOf(s.runtime, ada, "desk").list()).toHaveLength(1);
});

test("a session of the engine's is finished only in a final state", async () => {
  const ticket = defineSession({
    name: "ticket",
    roles: { patient: { sessions: "own", start: true } },
    events: { close: { from: ["patient"] } },
    machine: (chart) =>
      chart({ initial: "open", states: { open: { on: { close: "closed" } }, closed: { type: "final" } } }),
  });
  const s = await stage(defineApp({ agents: [ticket], retention: "1d" }));
  await s.runtime.start(ada, { agent: "ticket", session: "open" });
  await s.runtime.send(ada, { agent: "ticket", session: "closed" }, { type: "close" });
  await s.advance("2d");
  await expect.poll(() => sessionsIn(s.runtime)).toEqual(["open"]);
});

test.each([
  [{ retention: "30d", agent: { retention: "never" } }, ["one", "scribe"]],
  [{ agent: { retention: "30d" } }, []],
  [{ retention: "1y", scribe: { retention: "1d" } }, ["one", "scribe"]],
  [{ retention: "30d", scribe: { retention: "1y" } }, ["one", "scribe"]],
])("an agent's own retention comes first, and a tree goes whole or not at all: %j", async (options, expected) => {
  const { s, after, left } = await setUp(options);
  await delegate(s.runtime, ada, "one", "Write it down.");
  await after("60d");
  expect(await left()).toEqual(expected);
});

test("an archived session goes with its fork and its copy in the archive", async () => {
  const folder = tempFolder();
  const archive = { in: folderBlobs(folder, { shared: true }), after: "never" };
  const { s, after, left } = await setUp({ retention: "1y", archive });
  await say(s.runtime, ada, "one", "Hello");
  await forkSession(s.runtime, operator, desk("one"), { session: "fork" });
  await archiveSessions(s.runtime, operator, desk("one"));
  expect(await after("366d")).toMatchObject({ deleted: 2 });
  expect(await left()).toEqual([]);
  expect(readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".gz"))).toEqual([]);
});

test("a file whose run was deleted does not start another after a restart", async () => {
  const path = tempFolder();
  const seen = [];
  const map = (file) => ({ data: `${seen.push(file.path)}` });
  const triggers = { arrived: fileChange({ path, instruction: "Read it.", map }) };
  const { s, after } = await setUp({ retention: "30d", agent: { triggers } });
  const finished = async () => (await s.runtime.sessions(operator, "desk", { state: "idle" })).sessions;
  writeFileSync(join(path, "a.txt"), "a");
  await expect.poll(finished).toHaveLength(1);
  expect(await after("31d")).toMatchObject({ deleted: 1 });
  await s.restart();
  // Files are delivered in order, so by the time that this one is, the scan has passed the first.
  writeFileSync(join(path, "b.txt"), "b");
  await expect.poll(() => seen).toContain("b.txt");
  expect(seen).toEqual(["a.txt", "b.txt"]);
});

test("a deploy that changes what a session stores on waking does not keep it", async () => {
  const { s, left } = await setUp({ retention: "30d" });
  await say(s.runtime, ada, "one", "Hello");
  const attributes = { ward: { type: "text", visibleTo: ["doctor"], value: () => "east" } };
  await s.restart({ down: "31d", app: clinic({ retention: "30d", agent: { attributes } }) });
  expect(await applyRetention(s.runtime, operator)).toMatchObject({ deleted: 1 });
  expect(await left()).toEqual([]);
});

test("a message that arrives while its session is being deleted keeps the session", async () => {
  const { s, left } = await setUp({ retention: "30d" });
  await say(s.runtime, ada, "one", "Hello");
  await s.restart({ down: "31d" });
  const { admin } = s.runtime;
  const erase = admin.erase.bind(admin);
  admin.erase = async (...args) => {
    await say(s.runtime, ada, "one", "Wait!");
    return erase(...args);
  };
  expect(await applyRetention(s.runtime, operator)).toEqual({ deleted: 0, held: 0, failed: 0 });
  expect(await left()).toEqual(["one"]);
});

test.each([
  [desk("ada"), ["ada", "scribe"]],
  [{ agent: "scribe" }, ["ada", "scribe"]],
  [{ subject: "bob" }, ["bob"]],
  [{ tenant: true }, ["ada", "bob", "scribe"]],
])(
  "a legal hold on %j keeps its sessions from retention and from an operator, until it is lifted",
  async (on, kept) => {
    const { s, after, left } = await setUp({ retention: "30d" });
    await delegate(s.runtime, ada, "ada", "Write it down.");
    await say(s.runtime, bob, "bob", "Hello");
    const { id } = await placeHold(s.runtime, operator, { on, reason: "Claim 7" });
    expect((await after("1y")).held).toBe(kept.filter((name) => name !== "scribe").length);
    expect(await left()).toEqual(kept);
    await expect(eraseSession(s.runtime, operator, desk(kept[0]))).rejects.toThrow(/legal hold .* Claim 7/);
    await liftHold(s.runtime, operator, id);
    await applyRetention(s.runtime, operator);
    expect([await left(), (await listHolds(s.runtime, auditor)).holds]).toEqual([[], []]);
  },
);

test("a hold on a session also covers what came from it, and no other tenant", async () => {
  const { s } = await setUp({});
  await delegate(s.runtime, ada, "one", "Write it down.");
  await say(s.runtime, person("ada", ["patient"], "acme"), "one", "Hello");
  await forkSession(s.runtime, operator, desk("one"), { session: "fork" });
  const { erased: tree } = await eraseSession(s.runtime, operator, desk("one"), { dryRun: true });
  expect(tree).toHaveLength(3);
  const request = { on: desk("one"), reason: "Claim 7" };
  const hold = await placeHold(s.runtime, operator, request, { key: "k" });
  expect(await placeHold(s.runtime, operator, request, { key: "k" })).toEqual(hold);
  for (const member of tree) await expect(eraseSession(s.runtime, operator, member)).rejects.toThrow(/legal hold/);
  const stranger = person("olga", ["operator"], "acme");
  await expect(liftHold(s.runtime, stranger, hold.id)).rejects.toMatchObject({ code: "not_found" });
  expect((await eraseSession(s.runtime, stranger, desk("one"))).erased).toHaveLength(1);
});

test("a person under a hold cannot erase their lessons", async () => {
  const { s } = await setUp({});
  const lessons = lessonsOf(s.runtime, ada, "desk");
  await lessons.add("Prefers mornings.");
  await placeHold(s.runtime, operator, { on: { subject: "ada" }, reason: "Claim 7" });
  await expect(lessons.erase()).rejects.toThrow(/^(?!.*Claim).*have to be kept/);
  expect(await lessons.list()).toHaveLength(1);
});

test("a hold needs an operator, a reason and something that exists", async () => {
  const { s } = await setUp({});
  const place = (on, reason = "Claim 7", caller = operator) => placeHold(s.runtime, caller, { on, reason });
  await expect(place({ tenant: true }, "Claim 7", auditor)).rejects.toMatchObject({ code: "forbidden" });
  await expect(place({ tenant: true }, " ")).rejects.toThrow(/reason/);
  await expect(place({})).rejects.toThrow(/must be \{ agent/);
  await expect(place({ agent: "dsek" })).rejects.toMatchObject({ code: "not_found" });
  await expect(place(desk("none"))).rejects.toMatchObject({ code: "not_found" });
  await expect(applyRetention(s.runtime, auditor)).rejects.toMatchObject({ code: "forbidden" });
});

test.each([3650, "90", "6m", "6M", "soon", "5ms", true])(
  "the retention %j is refused where it is defined",
  (retention) => {
    expect(() => clinic({ retention })).toThrow(/The app: `retention`/);
    expect(() => clinic({ agent: { retention } })).toThrow(/"desk": `retention`/);
  },
);
