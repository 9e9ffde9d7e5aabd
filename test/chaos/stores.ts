import { startPostgresPair } from "../support/server-postgres.ts";
import { redisCommand, startRedisSentinel } from "../support/servers.ts";

/** A store with a replica, and what can befall it. Each fault leaves it whole again. */
export interface ChaosStore {
  readonly env: Readonly<Record<string, string>>;
  readonly faults: Readonly<Record<string, () => Promise<unknown>>>;
  deleteJobs?(): Promise<unknown>;
  stop(): Promise<unknown>;
}

const DELETE_JOBS = "for _, key in ipairs(redis.call('KEYS', 'troupe:jobs:*')) do redis.call('DEL', key) end";

export const stores: Record<string, () => Promise<ChaosStore>> = {
  async redis() {
    const redis = await startRedisSentinel();
    return {
      env: { REDIS_URL: redis.url },
      faults: {
        "Redis killed and restarted": async () => (await redis.master()).restart().then(redis.healthy),
        "Sentinel failover, master dead": () => redis.failover().then(redis.healthy),
        "Sentinel failover, master alive": () => redis.switchover().then(redis.healthy),
      },
      deleteJobs: async () => redisCommand(await redis.master(), "eval", DELETE_JOBS, 0),
      stop: () => redis.stop(),
    };
  },
  async postgres() {
    const pair = await startPostgresPair();
    return {
      env: { TROUPE_POSTGRES_URL: pair.url },
      faults: {
        "PostgreSQL killed and restarted": () => pair.primary().restart(),
        "PostgreSQL failover, primary dead": () => pair.failover(),
        "PostgreSQL switchover": () => pair.switchover(),
      },
      stop: () => pair.stop(),
    };
  },
};
