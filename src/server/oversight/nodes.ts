import { z } from "zod";
import { DEFAULT_QUEUE } from "../../actors/leases.ts";
import { queuesOf } from "../../runtime/app.ts";
import type { ClusterPorts } from "../../runtime/cluster/open.ts";
import type { Runtime } from "../../runtime/runtime.ts";

export const nodesReport = z.object({
  answeredBy: z.string(),
  shards: z.int(),
  nodes: z.array(
    z.object({
      node: z.string(),
      roles: z.array(z.string()),
      version: z.int().optional(),
      reachable: z.boolean(),
      shards: z.array(z.int()),
    }),
  ),
  queues: z.array(z.object({ name: z.string(), waitingJobs: z.int().optional().describe("Only in a cluster.") })),
  load: z
    .object({ awake: z.int(), backlog: z.int(), running: z.int(), watchers: z.int() })
    .describe("Of the node that answered."),
});

export type NodesReport = z.output<typeof nodesReport>;

export async function reportNodes(runtime: Runtime): Promise<NodesReport> {
  const { node, ownership } = runtime.ports;
  const cluster = "nodes" in ownership ? (runtime.ports as ClusterPorts) : undefined;
  const alone = {
    node,
    roles: runtime.roles,
    version: undefined,
    reachable: true,
    shards: [...Array(ownership.shards).keys()],
  };
  const queues = [...new Set([DEFAULT_QUEUE, ...queuesOf(runtime.definitions.values())])];
  const { awake, backlog, running, watchers } = runtime.stats();
  return {
    answeredBy: node,
    shards: ownership.shards,
    nodes: (cluster?.ownership.nodes() ?? [alone]).map(({ node, roles, version, reachable, shards }) => ({
      node,
      version,
      reachable,
      roles: [...roles],
      shards: [...shards],
    })),
    queues: await Promise.all(
      queues.map(async (name) => ({ name, waitingJobs: await cluster?.queue.waitingJobs(name) })),
    ),
    load: { awake, backlog, running, watchers },
  };
}
