/**
 * Generated stories need a store that answers at once, so they play on one in memory. Here every call that a story made
 * to that store is made again to a real one, which must give the same answers. So the story would go the same way on it.
 */
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { openEmbedded } from "../../src/runtime/embedded.ts";
import { FENCE } from "../../src/testing/races/nodes.ts";
import { MemoryStore } from "../../src/testing/simulation-store.ts";
import { tempFolder } from "../features/checkpoints/shop.ts";
import { play } from "../stories/play.ts";
import { plotOf } from "../stories/plot.ts";
import { freshNamespace, idleHost, type Servers, startServers } from "../support/cluster-ports.ts";
import { until } from "../support/servers.ts";

const SEEDS = Array.from({ length: Number(process.env.TROUPE_TEST_STORIES ?? 6) }, (_, at) => at + 1);

/** A call, and what the store in memory answered. */
type Call = [method: string, args: unknown[], answer: unknown];
const recorded = new Map<number, Call[]>();

async function callsOf(seed: number): Promise<Call[]> {
  if (recorded.has(seed)) return recorded.get(seed);
  const calls: Call[] = [];
  const spies = (["write", "load", "read", "scan", "due"] as const).map((method) => {
    const original = MemoryStore.prototype[method];
    return vi.spyOn(MemoryStore.prototype, method).mockImplementation(function (...args) {
      const answer = original.apply(this, args);
      calls.push([method, args, answer]);
      return answer;
    });
  });
  await play(plotOf(seed)).finally(() => spies.forEach((spy) => void spy.mockRestore()));
  recorded.set(seed, calls);
  return calls;
}

async function replay({ store, ownership }, calls: readonly Call[]): Promise<void> {
  await ownership.start(idleHost);
  const fence = await until("the node holds its shard", () => ownership.fence(0));
  // Sessions that are due at the same moment come in any order.
  const inOrder = (method, answer) => (method === "due" ? answer.toSorted() : answer);
  for (const [method, args, answer] of calls) {
    const [write] = args;
    const real =
      method === "write"
        ? (await store.commit([{ ...write, fence: write.fence === FENCE ? fence : write.fence }]))[0]
        : await store[method](...args);
    expect(inOrder(method, real), `${method} ${JSON.stringify(args)}`).toEqual(inOrder(method, await answer));
  }
}

test.each(SEEDS)("SQLite answers story %i as the store in memory did", async (seed) => {
  const ports = await openEmbedded({ data: tempFolder() });
  await replay(ports, await callsOf(seed)).finally(() => ports.store.close());
});

describe.each([
  ["Redis", "single"],
  ["PostgreSQL", "postgres"],
] as const)("%s", (_, topology) => {
  let servers: Servers;
  beforeAll(async () => {
    servers = await startServers(topology);
  });
  afterAll(() => servers.stop());

  test.each(SEEDS)("answers story %i as the store in memory did", async (seed) => {
    const calls = await callsOf(seed);
    await replay(await servers.open({ namespace: freshNamespace(), shards: 1 }), calls).finally(servers.closeNodes);
  });
});
