import { setTimeout as sleep } from "node:timers/promises";
import type { NodeProcess } from "../support/node-process.ts";
import { redisCommand, type SentinelGroup, type Server } from "../support/servers.ts";
import type { Load } from "./load.ts";

/** Past both the shard leases and the effect leases, which last three seconds. */
const FREEZE_MS = 4500;

/** Faults that strike one node take the nodes in turn, by the number of the round. */
type Fault = (round: number) => Promise<number>;

export interface Targets {
  readonly nodes: readonly NodeProcess[];
  readonly redis: SentinelGroup;
  readonly nats: Server;
  readonly load: Load;
}

/** Every kind of fault by name. Each leaves the cluster whole again, and gives the longest pause that it caused. */
export function faultsOn({ nodes, redis, nats, load }: Targets): Record<string, Fault> {
  const victim = (round: number): NodeProcess => nodes[(round + 2) % nodes.length];
  const stopNode = async (node: NodeProcess, signal: "SIGKILL" | "SIGTERM"): Promise<number> => {
    const pauseMs = await load.pauseDuring(async () => {
      const code = await node.stop(signal);
      if (signal === "SIGTERM" && code !== 0) throw new Error(`A drained node exited with ${code}.`);
    });
    await load.pauseDuring(() => node.start());
    return pauseMs;
  };
  const inRedis = (fault: () => Promise<unknown>): Promise<number> =>
    load.pauseDuring(() => fault().then(redis.healthy));

  return {
    "node killed": (round) => stopNode(victim(round), "SIGKILL"),
    "node drained": (round) => stopNode(victim(round), "SIGTERM"),
    "node frozen": (round) =>
      load.pauseDuring(async () => {
        const node = victim(round);
        node.signal("SIGSTOP");
        await sleep(FREEZE_MS);
        node.signal("SIGCONT");
      }),
    "Redis killed and restarted": () => inRedis(async () => (await redis.master()).restart()),
    "Sentinel failover, master dead": () => inRedis(redis.failover),
    "Sentinel failover, master alive": () => inRedis(redis.switchover),
    "NATS wiped": () => load.pauseDuring(() => load.aroundWipe(() => nats.wipe())),
    "BullMQ keys deleted": () =>
      load.pauseDuring(async () => {
        // With the workers held still for a moment, there are jobs to lose.
        const deleteAll = "for _, key in ipairs(redis.call('KEYS', 'troupe:jobs:*')) do redis.call('DEL', key) end";
        for (const node of nodes.slice(1)) node.signal("SIGSTOP");
        await sleep(300);
        await redisCommand(await redis.master(), "eval", deleteAll, 0);
        for (const node of nodes.slice(1)) node.signal("SIGCONT");
      }),
  };
}
