import { afterAll, beforeAll, onTestFinished } from "vitest";
import { type ClusterNodeOptions, type RunningNode, startClusterNode } from "../../src/runtime/cluster/node.ts";
import { slotOf } from "../../src/store/slot.ts";
import { freshNamespace, quiet, type Servers, withServers } from "./cluster-ports.ts";
import { type Server, startRedis, until } from "./servers.ts";

export interface TestCluster {
  readonly servers: Servers<Server>;
  readonly namespace: string;
  /** Starts a node in this process, and resolves once the shards have settled. */
  join(options?: Partial<ClusterNodeOptions>): Promise<RunningNode>;
}

/** Starts servers for a test file. The function that it returns makes an empty cluster for one test. */
export function sharedServers(): (app: ClusterNodeOptions["app"]) => TestCluster {
  let servers: Servers<Server>;
  beforeAll(async () => {
    servers = await withServers(startRedis());
  });
  afterAll(() => servers.stop());
  return (app) => {
    const namespace = freshNamespace();
    const settings = { redisUrl: servers.redis.url, natsUrl: servers.nats.url, namespace, shards: 8 };
    const join: TestCluster["join"] = async (options) => {
      const node = await startClusterNode({ app, settings, logger: quiet, ...options });
      onTestFinished(() => node.runtime.halt());
      await until("the shards settle", () => node.ports.ownership.settled);
      return node;
    };
    return { servers, namespace, join };
  };
}

export function callerOf(role: string, sub = role) {
  return { tenant: "default", sub, roles: [role] };
}

/** A session id that this node owns. */
export function sessionOn({ ports: { ownership } }: RunningNode, agent: string): string {
  const ids = Array.from({ length: 200 }, (_, n) => `s${n}`);
  return ids.find((id) => ownership.fence(slotOf(`default/${agent}/${id}`, ownership.shards).shard)) as string;
}
