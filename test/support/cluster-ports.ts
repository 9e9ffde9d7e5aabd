import { randomBytes } from "node:crypto";
import { pino } from "pino";
import type { ShardHost } from "../../src/actors/ownership.ts";
import { type ClusterOptions, type ClusterPorts, openCluster } from "../../src/runtime/cluster/open.ts";
import type { SessionWrite } from "../../src/store/store.ts";
import { type RedisGroup, type Server, startNats, startRedis, startRedisCluster } from "./servers.ts";

export const quiet = pino({ level: process.env.TROUPE_TEST_LOG ?? "silent" });
export const idleHost: ShardHost = { gained() {}, async lost() {} };

export const freshNamespace = (): string => `t${randomBytes(5).toString("hex")}`;

export interface Servers<R extends Server | RedisGroup = Server | RedisGroup> {
  readonly redis: R;
  readonly nats: Server;
  /** Connects a node, which `closeNodes` and `stop` close. */
  open(options: Partial<ClusterOptions>): Promise<ClusterPorts>;
  closeNodes(): Promise<void>;
  stop(): Promise<void>;
}

export async function withServers<R extends Server | RedisGroup>(starting: Promise<R>): Promise<Servers<R>> {
  const [redis, nats] = await Promise.all([starting, startNats()]);
  const nodes: ClusterPorts[] = [];
  const closeNodes = async (): Promise<void> => void (await Promise.all(nodes.splice(0).map((node) => node.close())));
  return {
    redis,
    nats,
    async open(options) {
      const node = await openCluster({ redisUrl: redis.url, natsUrl: nats.url, roles: [], logger: quiet, ...options });
      nodes.push(node);
      return node;
    },
    closeNodes,
    async stop() {
      await closeNodes();
      await Promise.all([redis.stop(), nats.stop()]);
    },
  };
}

export const startServers = (topology: "single" | "cluster"): Promise<Servers> =>
  withServers<Server | RedisGroup>(topology === "cluster" ? startRedisCluster() : startRedis());

type Records<T> = Record<string, T>;
type Changes = Partial<Omit<SessionWrite, "hot" | "cold" | "index">> & {
  hot?: Records<string | null>;
  cold?: Records<string>;
  index?: Records<string | null>;
};

/** A write under the fence that `ownership` holds now. */
export function writeOf(ownership: { fence(shard: number): string | undefined }, changes: Changes): SessionWrite {
  const { shard = 0, hot = { head: "{}" }, cold = {}, index = {} } = changes;
  return {
    key: "session",
    position: 0,
    fence: ownership.fence(shard) ?? "none",
    ...changes,
    shard,
    hot: new Map(Object.entries(hot)),
    cold: new Map(Object.entries(cold)),
    index: new Map(Object.entries(index)),
  };
}
