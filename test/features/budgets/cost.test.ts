import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineAgent, defineApp, exportSessions, importSessions, releaseSessions, systemCaller } from "troupe-runtime";
import { defineSession, EffectError } from "troupe-runtime/engine";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { openEmbedded } from "../../../src/runtime/embedded.ts";
import { operator, statesOf } from "../../support/session-queries.ts";
import { stage } from "../../support/stage.ts";

const now = new Date("2027-01-04T12:00:00Z");
const reply = { text: "Done.", usage: { inputTokens: 100, outputTokens: 5 } };
const clerk = (budget, script = () => reply) =>
  defineAgent({
    name: "clerk",
    instructions: "Work.",
    maxOutputTokens: 1_000,
    model: scriptedModel(script, { price: { input: 1, output: 1 } }),
    budget,
  });
const budgetsIn = async (s) => (await s.runtime.list(operator, "budgets")).entries;
const attention = async (s) => (await s.runtime.list(operator, "attention")).entries;

function folder(): string {
  const data = mkdtempSync(join(tmpdir(), "troupe-"));
  onTestFinished(() => rmSync(data, { recursive: true, force: true }));
  return data;
}

/** A stage, and a function that has `callers` people each take some turns and says what one turn wrote. */
async function measured(app) {
  const data = folder();
  const written = { bytes: 0, commits: 0 };
  const ports = async (clock) => {
    const opened = await openEmbedded({ data, clock });
    const commit = opened.store.commit.bind(opened.store);
    opened.store.commit = (writes) => {
      for (const { cold, index } of writes) written.bytes += [...cold, ...index].join().length;
      written.commits += writes.length;
      return commit(writes);
    };
    return opened;
  };
  const s = await stage(app, { ports, now });
  let sessions = 0;
  async function perTurn(callers: number, turns: number) {
    Object.assign(written, { bytes: 0, commits: 0 });
    const talk = async (user) => {
      for (let turn = 0; turn < turns; turn++) await user.say("Hello.");
    };
    await Promise.all(Array.from({ length: callers }, () => talk(s.as("user", { session: `s${sessions++}` }))));
    return { bytes: written.bytes / callers / turns, commits: written.commits / callers / turns };
  }
  return { s, perTurn };
}

test.each([
  [1, 40],
  [100, 2],
])("with %i callers, three budgets add under half to a turn's bytes and commits", async (callers, turns) => {
  const plain = await measured(defineApp({ agents: [clerk()] }));
  const agent = clerk({ perRun: { tokens: 500_000 }, perDay: { money: 20 } });
  const governed = await measured(defineApp({ agents: [agent], budget: { perTenantPerDay: { money: 100 } } }));

  const [before, after] = [await plain.perTurn(callers, turns), await governed.perTurn(callers, turns)];

  expect(after.bytes / before.bytes).toBeLessThan(1.5);
  expect(after.commits / before.commits).toBeLessThan(1.5);
  await governed.s.advance("3s");
  const spent = async () => (await budgetsIn(governed.s)).map(({ summary }) => summary.spent.tokens);
  await expect.poll(spent).toEqual([callers * turns * 105, callers * turns * 105]);
});

test("the last run to wait for a budget costs what the first did, and a top-up resumes them all", async () => {
  const { s, perTurn } = await measured(defineApp({ agents: [clerk({ perDay: { tokens: 1 } })] }));

  const first = await perTurn(10, 1);
  await perTurn(120, 1);
  const last = await perTurn(10, 1);

  expect(last.bytes).toBeLessThan(first.bytes * 1.1);
  const [budget] = await attention(s);
  expect(budget.summary.paused).toBe(140);
  await s.runtime.send(operator, budget, { type: "topUp", data: { tokens: 1e6 } });
  await expect.poll(async () => (await budgetsIn(s))[0].summary.spent.turns).toBe(140);
});

test("a node that stops gives back what it held spare", async () => {
  const data = folder();
  const ports = (clock) => openEmbedded({ data, clock });
  const first = await createStage(clerk({ perDay: { turns: 1_000 } }), { ports, now });
  for (const text of ["One.", "Two.", "Three."]) await first.as("user").say(text);
  expect((await budgetsIn(first))[0].summary.reserved.turns).toBeGreaterThan(0);

  await first.runtime.close();
  await first.close();

  const [{ summary }] = await budgetsIn(await stage(clerk(), { ports, now }));
  expect([summary.spent.turns, summary.reserved.turns]).toEqual([3, 0]);
});

test("a budget as release 0.1.0 stored it keeps its figures, its reservations and its waiting runs", async () => {
  const data = folder();
  const ports = (clock) => openEmbedded({ data, clock });
  const amounts = (turns) => ({ tokens: 0, money: 0, turns });
  const stored = {
    of: "the agent clerk",
    limits: { turns: 3 },
    added: amounts(0),
    spent: amounts(2),
    held: { "uid.e3": { attempt: 1, amount: amounts(1), until: now.getTime() + 960_000 } },
    waiters: [{ agent: "clerk", session: "test" }],
    short: "turns",
  };
  const oldBudget = defineSession({
    name: "_budget",
    roles: {},
    input: z.literal("budget"),
    state: z.looseObject({}),
    onStart: (step) => step.setState(stored),
    machine: (chart) => chart({ initial: "exhausted", states: { exhausted: {} } }),
  });
  const refused = clerk(undefined, () => Promise.reject(new EffectError("It is out of turns.", { code: "paused" })));
  const oldApp = defineApp({ agents: [refused] });
  const extensions = oldApp.extensions.map((one) =>
    one.name === "troupe.budgets" ? { ...one, sessions: [oldBudget] } : one,
  );
  const old = await createStage({ ...oldApp, extensions }, { ports, now });
  const budget = { agent: "_budget", session: "agent.clerk.2027-01-04" };
  await old.runtime.start(systemCaller("default"), budget, "budget");
  expect((await old.as("user").say("Go.")).state).toBe("paused");
  await old.close();

  const s = await stage(clerk({ perDay: { turns: 3 } }), { ports, now });
  expect((await s.as("user", { session: "new" }).say("Go.")).state).toBe("paused");
  await s.runtime.send(operator, budget, { type: "topUp", data: { turns: 2 } });

  await expect.poll(() => statesOf(s, "clerk")).toEqual(["idle", "idle"]);
  expect((await s.as("user").say("More.")).state).toBe("paused");
});

async function importedWhilePaused(budget) {
  const [source, target] = [await stage(clerk(budget), { now }), await stage(clerk(budget), { now })];
  await source.as("user", { session: "first" }).say("Go.");
  expect((await source.as("user").say("Go.")).state).toBe("paused");
  const bytes = await exportSessions(source.runtime, { ...operator, roles: ["auditor"] }, { agent: "clerk" });
  await importSessions(target.runtime, { ...operator, roles: ["troupe:import"] }, bytes);
  await releaseSessions(target.runtime, operator);
  return target;
}

test("a run that is imported without its daily budget goes on at midnight", async () => {
  const s = await importedWhilePaused({ perDay: { turns: 1 } });

  await s.advance("12h");

  await s.as("user").until(({ state }) => state === "idle");
});

test("a run that is imported without its own budget puts that on the attention list, where a top-up resumes it", async () => {
  const s = await importedWhilePaused({ perRun: { tokens: 500 } });

  await s.advance("10m");

  await expect.poll(() => attention(s)).toHaveLength(2);
  for (const budget of await attention(s))
    await s.runtime.send(operator, budget, { type: "topUp", data: { tokens: 1e4 } });
  await s.as("user").until(({ state }) => state === "idle");
});
