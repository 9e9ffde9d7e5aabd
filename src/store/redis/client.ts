import { Cluster, Redis, type RedisOptions } from "ioredis";
import { parseServerUrl, tlsFiles } from "../server-url.ts";
import { SILENCE_MS, watchSilence } from "../silence.ts";

const SCHEMES = ["redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"];

export type RedisClient = Redis | Cluster;

/**
 * A `fail-fast` client fails a command at once when the server is away, and never sends one twice: a commit that
 * was sent again after a reconnect could land behind a newer one. A `retrying` client waits, as BullMQ's workers need.
 */
export function createRedisClient(redisUrl: string, mode: "fail-fast" | "retrying"): RedisClient {
  const client = clientOf(redisUrl, mode === "fail-fast");
  if (mode === "retrying") return client;
  if (client instanceof Cluster) client.on("+node", cutWhenSilent);
  else cutWhenSilent(client);
  return client;
}

/** ioredis's own `socketTimeout` fires after a stall of this process, before the waiting replies have been read. */
function cutWhenSilent(redis: Redis): void {
  redis.on("connect", () => {
    const { stream } = redis;
    watchSilence(
      stream,
      () => (redis.commandQueue.length > 0 ? SILENCE_MS : undefined),
      () => stream.destroy(new Error("The server does not answer.")),
    );
  });
}

function clientOf(redisUrl: string, failsFast: boolean): RedisClient {
  const url = parseServerUrl("REDIS_URL", redisUrl, SCHEMES);
  const [protocol, topology] = url.scheme.split("+");
  const tls = protocol === "rediss" ? tlsFiles(url) : undefined;
  const retryDelayMs = (attempt: number): number => Math.min(attempt * 25, 250);
  const options = {
    username: url.username,
    password: url.password,
    tls,
    protocol: 2,
    lazyConnect: true,
    connectTimeout: SILENCE_MS,
    disconnectTimeout: 100,
    // A restarting Redis overestimates how long it will load, and ioredis would believe it for ten seconds.
    maxLoadingRetryTime: 100,
    autoResendUnfulfilledCommands: !failsFast,
    maxRetriesPerRequest: failsFast ? 0 : null,
  } satisfies RedisOptions;
  const servers = url.servers.map(({ host, port }) => ({
    host,
    port: port ?? (topology === "sentinel" ? 26379 : 6379),
  }));

  if (topology === "cluster") {
    return new Cluster(servers, {
      redisOptions: options,
      lazyConnect: true,
      enableOfflineQueue: !failsFast,
      clusterRetryStrategy: retryDelayMs,
      slotsRefreshInterval: 1000,
      // Certificates name hosts, so a host must not be turned into its address.
      dnsLookup: (host, done) => done(null, host),
    });
  }

  const database = url.path[topology === "sentinel" ? 1 : 0] ?? "0";
  if (!/^\d+$/.test(database)) throw new Error("The database in REDIS_URL must be a number.");
  const direct = {
    ...options,
    db: Number(database),
    enableOfflineQueue: !failsFast,
    retryStrategy: retryDelayMs,
    // A master that was demoted keeps its connections open.
    reconnectOnError: (error) => error.message.startsWith("READONLY"),
  } satisfies RedisOptions;

  if (topology === "sentinel") {
    const [name] = url.path;
    if (!name) throw new Error("REDIS_URL must name the master: redis+sentinel://host:26379/NAME.");
    return new Redis({
      ...direct,
      name,
      sentinels: servers,
      sentinelUsername: url.query.get("sentinelUsername") ?? undefined,
      sentinelPassword: url.query.get("sentinelPassword") ?? undefined,
      sentinelRetryStrategy: retryDelayMs,
      sentinelCommandTimeout: SILENCE_MS,
      enableTLSForSentinelMode: tls !== undefined,
      sentinelTLS: tls,
      failoverDetector: true,
    });
  }
  if (servers.length > 1) throw new Error("Several hosts in REDIS_URL need redis+sentinel:// or redis+cluster://.");
  return new Redis({ ...direct, ...servers[0] });
}
