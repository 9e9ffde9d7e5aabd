import { randomBytes } from "node:crypto";
import { pino } from "pino";
import type { ShardHost } from "../../src/actors/ownership.ts";
import { type ClusterOptions, type ClusterPorts, openCluster } from "../../src/runtime/cluster/open.ts";
import { type ClusterSettings, clusterSettings } from "../../src/runtime/cluster/settings.ts";
import type { SessionWrite } from "../../src/store/store.ts";
import { type Postgres, type PostgresPair, startPostgres } from "./server-postgres.ts";
import { type RedisGroup, type Server, startNats, startRedis, startRedisCluster } from "./servers.ts";

export const quiet = pino({ level: process.env.TROUPE_TEST_LOG ?? "silent" });
export const idleHost: ShardHost = { gained() {}, async lost() {} };

export const freshNamespace = (): string => `t${randomBytes(5).toString("hex")}`;

type StoreServer = Server | RedisGroup | Postgres | PostgresPair;

/** A store and a NATS server. */
export interface Servers<S extends StoreServer = StoreServer> {
  readonly store: S;
  /** The same as `store`, for tests that are about Redis. */
  readonly redis: S;
  readonly nats: Server;
  readonly settings: ClusterSettings;
  /** The same settings as environment variables. */
  readonly env: Record<string, string>;
  /** Connects a node, which `closeNodes` and `stop` close. */
  open(options: Partial<ClusterOptions>): Promise<ClusterPorts>;
  closeNodes(): Promise<void>;
  stop(): Promise<void>;
}

export async function withServers<S extends StoreServer>(starting: Promise<S>): Promise<Servers<S>> {
  const [store, nats] = await Promise.all([starting, startNats()]);
  const env = {
    [store.url.startsWith("postgres") ? "TROUPE_POSTGRES_URL" : "REDIS_URL"]: store.url,
    NATS_URL: nats.url,
  };
  const settings = clusterSettings(env);
  const nodes: ClusterPorts[] = [];
  const closeNodes = async (): Promise<void> => void (await Promise.all(nodes.splice(0).map((node) => node.close())));
  return {
    store,
    redis: store,
    nats,
    settings,
    env,
    async open(options) {
      const node = await openCluster({ ...settings, roles: [], logger: quiet, ...options });
      nodes.push(node);
      return node;
    },
    closeNodes,
    async stop() {
      await closeNodes();
      await Promise.all([store.stop(), nats.stop()]);
    },
  };
}

/** `single` is one Redis, and `cluster` a Redis Cluster. */
export function startServers(topology: "single" | "cluster" | "postgres"): Promise<Servers> {
  const start = { single: startRedis, cluster: startRedisCluster, postgres: startPostgres }[topology];
  return withServers<StoreServer>(start());
}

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
