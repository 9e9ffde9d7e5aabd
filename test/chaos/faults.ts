import { setTimeout as sleep } from "node:timers/promises";
import type { NodeProcess } from "../support/node-process.ts";
import type { Server } from "../support/servers.ts";
import type { Load } from "./load.ts";
import type { ChaosStore } from "./stores.ts";

/** Past both the shard leases and the effect leases, which last three seconds. */
const FREEZE_MS = 4500;

/** Faults that strike one node take the nodes in turn, by the number of the round. */
export type Fault = (round: number) => Promise<number>;

export interface Targets {
  readonly nodes: readonly NodeProcess[];
  readonly store: ChaosStore;
  /** Gets the id of each process that is killed. */
  readonly killed: Set<string>;
  readonly nats: Server;
  readonly load: Load;
}

/** Every fault of a process or a server, by name. Each leaves the cluster whole again, and gives the longest pause that it caused. */
export function faultsOn({ nodes, store, killed, nats, load }: Targets): Record<string, Fault> {
  const victim = (round: number): NodeProcess => nodes[(round + 2) % nodes.length];
  const stopNode = async (node: NodeProcess, signal: "SIGKILL" | "SIGTERM"): Promise<number> => {
    const pauseMs = await load.pauseDuring(async () => {
      if (signal === "SIGKILL") killed.add(String(node.pid));
      const code = await node.stop(signal);
      if (signal === "SIGTERM" && code !== 0) throw new Error(`A drained node exited with ${code}.`);
    });
    await load.pauseDuring(() => node.start());
    return pauseMs;
  };
  const inStore = Object.entries(store.faults).map(([name, fault]) => [name, () => load.pauseDuring(fault)]);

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
    ...Object.fromEntries(inStore),
    "NATS wiped": () => load.pauseDuring(() => load.aroundWipe(() => nats.wipe())),
    ...(store.deleteJobs && {
      "BullMQ keys deleted": () =>
        load.pauseDuring(async () => {
          // With the workers held still for a moment, there are jobs to lose.
          for (const node of nodes.slice(1)) node.signal("SIGSTOP");
          await sleep(300);
          await store.deleteJobs?.();
          for (const node of nodes.slice(1)) node.signal("SIGCONT");
        }),
    }),
  };
}
