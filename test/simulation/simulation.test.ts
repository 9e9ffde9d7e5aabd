import { describe, expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../src/agent/engine.ts";
import { LeasedOwnership } from "../../src/runtime/cluster/ownership.ts";
import { storeSuite } from "../ports/store-suite.ts";
import { idleHost } from "../support/cluster-ports.ts";
import { Network } from "./network.ts";
import { loadScenario, scenarioNames, simulate } from "./simulate.ts";
import { World } from "./world.ts";

const SEEDS = 75;

async function failuresOf(name, { sabotage = undefined, enough = SEEDS } = {}) {
  const scenario = await loadScenario(name);
  const failures = [];
  const seen = new Set();
  for (let seed = 1; seed <= SEEDS && failures.length < enough; seed++) {
    const { failure, counts } = await simulate(scenario, seed, sabotage);
    if (failure) failures.push({ replay: `npm run simulate -- --scenario ${name} --seed ${seed}`, failure });
    for (const what of counts.keys()) seen.add(what);
  }
  return { failures, seen: [...seen] };
}

describe.each(scenarioNames)("the scenario %s", (name) => {
  test(`keeps the promises under ${SEEDS} seeds of faults`, { timeout: 180_000 }, async () => {
    const { failures, seen } = await failuresOf(name);
    expect(failures).toEqual([]);
    const faults = ["crash", "pause", "drain", "unknown commit", "lost message", "late message", "doubled message"];
    expect(seen).toEqual(expect.arrayContaining([...faults, "fenced writes"]));
  });

  test("tells the same story for the same seed, and another for another", async () => {
    const scenario = await loadScenario(name);
    const stories = [];
    for (const seed of [7, 8, 7]) stories.push((await simulate(scenario, seed)).story);
    expect(stories[2]).toEqual(stories[0]);
    expect(stories[1]).not.toEqual(stories[0]);
  });
});

test.each([
  ["fence", /had two writers/],
  ["dedupe", /twice/],
])("fails when the store has no %s", async (sabotage, reason) => {
  const { failures } = await failuresOf("accounts", { sabotage, enough: 1 });
  expect(failures).toMatchObject([{ failure: expect.stringMatching(reason) }]);
});

test("many requests to one node print no warning", () => {
  const warn = vi.spyOn(process, "emitWarning");
  onTestFinished(() => warn.mockRestore());
  const bus = new Network(new World(0)).busFor({ after() {} });
  const { signal } = new AbortController();
  for (let n = 0; n < 50; n++) void bus.request("other", n, signal);
  expect(warn).not.toHaveBeenCalled();
});

describe("in the simulation", () => {
  storeSuite(async () => {
    const { storage } = new World(0);
    const leases = {
      exchange: async (changes) => storage.exchange(changes),
      fence: async (shard) => storage.fence(shard),
      async close() {},
    };
    const clock = { ...systemClock, after: () => () => {} };
    const ownership = new LeasedOwnership({ node: "node", shards: 16, leases, clock });
    await ownership.start(idleHost);
    await new Promise(setImmediate);
    return { store: storage.disk, ownership };
  });
});
