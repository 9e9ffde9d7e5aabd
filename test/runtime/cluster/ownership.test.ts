import fc from "fast-check";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../../src/actors/clock.ts";
import { redisLeases } from "../../../src/runtime/cluster/leases-redis.ts";
import { LeasedOwnership } from "../../../src/runtime/cluster/ownership.ts";
import { balance } from "../../../src/runtime/cluster/roster.ts";
import { RedisLink } from "../../../src/store/redis/connection.ts";
import { DurableWrites } from "../../../src/store/redis/durability.ts";
import { RedisKeys } from "../../../src/store/redis/keys.ts";
import { freshNamespace, idleHost, quiet, type Servers, withServers, writeOf } from "../../support/cluster-ports.ts";
import { startNats, startRedis, until } from "../../support/servers.ts";

const SHARDS = 12;
const shards = Array.from({ length: SHARDS }, (_, shard) => shard);
const held = ({ ownership }) => shards.filter((shard) => ownership.fence(shard) !== undefined);
const sharing = (nodes, counts) => expect.poll(() => nodes.map((node) => held(node).length)).toEqual(counts);

let servers: Servers;
let namespace = freshNamespace();
beforeAll(async () => {
  servers = await withServers(startRedis());
});
afterEach(async () => {
  await servers.closeNodes();
  namespace = freshNamespace();
});
afterAll(() => servers.stop());

async function join(options = {}, host = idleHost) {
  const node = await servers.open({ namespace, shards: SHARDS, roles: ["actors"], ...options });
  await node.ownership.start(host ?? undefined);
  return node;
}

/** A node whose calls to Redis can be held up, as when its process is frozen. */
async function joinPausable(timing) {
  const link = await RedisLink.open(servers.redis.url, quiet);
  const writes = await DurableWrites.open(link, {}, quiet);
  const real = redisLeases(link, writes, new RedisKeys(namespace));
  const gates = { exchange: undefined, fence: undefined };
  const leases = {
    exchange: async (changes) => real.exchange((await gates.exchange) ?? changes),
    fence: async (shard) => real.fence((await gates.fence) ?? shard),
    close: async () => writes.close(),
  };
  const gained = [];
  const ownership = new LeasedOwnership({ node: "pausable", shards: SHARDS, leases, clock: systemClock, timing });
  const pause = (call) => {
    let resume = () => {};
    gates[call] = new Promise((resolve) => (resume = () => resolve(undefined)));
    return resume;
  };
  const start = () => ownership.start({ ...idleHost, gained: (shard) => gained.push(shard) });
  return { ownership, pause, gained, start };
}

test("any change of nodes leaves the shards even, and moves only those it must", () => {
  const names = fc.uniqueArray(fc.constantFrom(..."abcdefgh"), { minLength: 1 });
  const owners = fc.array(fc.option(fc.constantFrom(..."abcdefgh"), { nil: undefined }), {
    maxLength: 64,
    size: "max",
  });
  const property = fc.property(owners, names, (before, nodes) => {
    const after = balance(before, nodes);
    const count = (list, node) => list.filter((owner) => owner === node).length;
    const counts = nodes.map((node) => count(after, node));
    expect(counts.reduce((a, b) => a + b)).toBe(before.length);
    expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
    const share = Math.floor(before.length / nodes.length);
    const above = nodes.filter((node) => count(before, node) > share).length;
    const keepable = nodes.reduce((sum, node) => sum + Math.min(share, count(before, node)), 0);
    const kept = after.filter((owner, shard) => owner === before[shard]).length;
    expect(kept).toBe(keepable + Math.min(above, before.length % nodes.length));
    expect(balance(after, nodes.toReversed())).toEqual(after);
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test("a joining node takes its share from the others, who keep the rest under the same fences", async () => {
  const [a, b] = [await join(), await join()];
  await sharing([a, b], [6, 6]);
  const fences = shards.map((shard) => a.ownership.fence(shard) ?? b.ownership.fence(shard));
  const c = await join();
  await sharing([a, b, c], [4, 4, 4]);
  for (const node of [a, b]) for (const shard of held(node)) expect(node.ownership.fence(shard)).toBe(fences[shard]);
});

test("a node without a host follows the owners and lists the live nodes", async () => {
  const [actor, api] = [await join({ version: 2 }), await join({ roles: ["api"] }, null)];
  await expect.poll(() => api.ownership.owner(3)?.node).toBe(actor.node);
  expect(api.ownership.nodes()).toContainEqual(expect.objectContaining({ roles: ["actors"], version: 2, shards }));
  expect(api.ownership.nodes()).toContainEqual(expect.objectContaining({ node: api.node, shards: [] }));
  const { signal } = api.ownership.owner(3);
  await actor.close();
  await expect.poll(() => signal.aborted && api.ownership.nodes().length).toBe(1);
});

test("a draining node hands a shard on only after its host has let go", async () => {
  let letGo = () => {};
  const busy = new Promise((resolve) => (letGo = resolve));
  const leaving = await join({}, { gained() {}, lost: async (shard) => (shard === 0 ? busy : undefined) });
  await sharing([leaving], [12]);
  const staying = await join();
  const drained = leaving.ownership.drain();
  await sharing([leaving, staying], [0, 11]);
  expect(staying.ownership.fence(0)).toBeUndefined();
  letGo();
  await drained;
  await sharing([staying], [12]);
  await expect.poll(() => leaving.ownership.owner(0)?.node).toBe(staying.node);
});

test("shards move to the newest version of the app, and back when it is withdrawn", async () => {
  const [old, next] = [await join({ version: 1 }), await join({ version: 2 })];
  await sharing([old, next], [0, 12]);
  await next.ownership.drain();
  await sharing([old, next], [12, 0]);
});

test("a frozen node loses its shards, cannot write under its old fence, and rejoins", async () => {
  const timing = { beatMs: 50, leaseMs: 600, suspectMs: 200 };
  const frozen = await joinPausable(timing);
  await frozen.start();
  await sharing([frozen], [12]);
  const stale = writeOf(frozen.ownership, {});
  const resume = frozen.pause("exchange");
  const other = await join({ timing });
  await sharing([frozen, other], [0, 12]);
  expect(await other.store.commit([stale])).toEqual(["fenced"]);
  resume();
  await sharing([frozen, other], [6, 6]);
  await frozen.ownership.close();
});

test("a node that writes its fence after it was evicted never uses it", async () => {
  const timing = { beatMs: 50, leaseMs: 600, suspectMs: 200 };
  const late = await joinPausable(timing);
  const resumeFences = late.pause("fence");
  await late.start();
  await until("it has the leases", () => late.ownership.nodes()[0].shards.length === SHARDS);
  const resumeBeats = late.pause("exchange");
  const other = await join({ timing, version: 1 });
  await sharing([other], [12]);
  resumeFences();
  resumeBeats();
  await until("it sees the new owner", () => late.ownership.owner(0)?.node === other.node);
  expect(late.gained).toEqual([]);
  await late.ownership.close();
});

test("a silent node that also fails requests is evicted long before its lease ends, and one that beats is not", async () => {
  const timing = { beatMs: 50, leaseMs: 600_000, suspectMs: 500 };
  const victim = await joinPausable(timing);
  await victim.start();
  const other = await join({ timing });
  await sharing([victim, other], [6, 6]);
  const [shard] = held(victim);
  other.ownership.suspect(shard);
  await sharing([victim, other], [6, 6]);
  const resume = victim.pause("exchange");
  await until("the shard moves", () => other.ownership.suspect(shard) ?? held(other).length === SHARDS);
  resume();
  await victim.ownership.close();
});

test("an outage of Redis that outlasts every lease moves no shard", async () => {
  const timing = { beatMs: 100, leaseMs: 2000, suspectMs: 1000 };
  const nodes = [await join({ timing }), await join({ timing })];
  await sharing(nodes, [6, 6]);
  const before = nodes.map(held);
  await servers.redis.kill();
  await sharing(nodes, [0, 0]);
  await servers.redis.start();
  await expect.poll(() => nodes.map(held)).toEqual(before);
});

test("a doubted shard is lost at once, and regained only under a fence that refuses the doubtful write", async () => {
  const calls = [];
  const note = (what) => async (shard) => void (shard === 0 && calls.push(what));
  const node = await join({}, { gained: note("gained"), lost: note("lost") });
  await sharing([node], [12]);
  const doubtful = writeOf(node.ownership, {});
  node.ownership.doubt(0, doubtful.fence);
  expect([node.ownership.fence(0), calls]).toEqual([undefined, ["gained", "lost"]]);
  await expect.poll(() => calls).toEqual(["gained", "lost", "gained"]);
  expect(await node.store.commit([doubtful, writeOf(node.ownership, {})])).toEqual(["fenced", "stored"]);
});

test("a node that is cut off from NATS gives its shards to one that is not, and takes them back", async () => {
  const own = await startNats();
  onTestFinished(() => own.stop());
  const nodes = [await join({ natsUrl: own.url }), await join()];
  await sharing(nodes, [6, 6]);
  await own.kill();
  await sharing(nodes, [0, 12]);
  await own.start();
  await sharing(nodes, [6, 6]);
});
