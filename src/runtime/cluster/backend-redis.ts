import { BullQueue } from "../../effects/bullmq.ts";
import { redisJobs } from "../../effects/bullmq-redis.ts";
import { redisPermitCounter } from "../../effects/permit-counter-redis.ts";
import { RedisLink } from "../../store/redis/connection.ts";
import { DurableWrites } from "../../store/redis/durability.ts";
import { RedisKeys } from "../../store/redis/keys.ts";
import { RedisStore } from "../../store/redis/store.ts";
import type { Backend, BackendOptions } from "./backend.ts";
import { redisLeases } from "./leases-redis.ts";

export async function openRedisBackend(redisUrl: string, options: BackendOptions): Promise<Backend> {
  const { namespace, node, logger, keep } = options;
  const keys = new RedisKeys(namespace);
  const openLink = async (): Promise<RedisLink> => keep(await RedisLink.open(redisUrl, logger));

  const writes = keep(await DurableWrites.open(await openLink(), options, logger));
  const store = await RedisStore.open(writes, keys, logger, options.shards);
  const queueLink = await openLink();
  const jobs = redisJobs(redisUrl, queueLink, namespace, logger);
  const tags = Array.from({ length: store.shards }, (_, shard) => keys.shard(shard).tag);
  return {
    store,
    queue: keep(new BullQueue(jobs, redisPermitCounter(queueLink, namespace, node), logger)),
    leases: redisLeases(await openLink(), writes, keys),
    problems: () => [
      ...(tags.every((tag) => writes.link.reaches(tag)) ? [] : ["Redis is unreachable."]),
      ...writes.problems(),
    ],
  };
}
