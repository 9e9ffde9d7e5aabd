import { type ConnectionOptions, createRedisBackend } from "bullmq";
import type { Logger } from "pino";
import { createRedisClient } from "../store/redis/client.ts";
import type { RedisLink } from "../store/redis/connection.ts";
import type { JobStorage } from "./bullmq.ts";

/** BullMQ's jobs in Redis. They are added through `link`, which is closed with the queue. */
export function redisJobs(
  redisUrl: string,
  link: RedisLink,
  namespace: string,
  logger: Logger,
): JobStorage<ConnectionOptions> {
  return {
    backend: createRedisBackend,
    // BullMQ forbids colons in a name, and on Redis Cluster a queue's keys must share a hash tag.
    nameOf: (queue) => `{queue.${encodeURIComponent(queue)}}`,
    prefix: `${namespace}:jobs`,
    producer: link.client,
    consumer() {
      const client = createRedisClient(redisUrl, "retrying");
      client.on("error", (error: Error) => logger.debug({ reason: error.message }, "A worker lost Redis"));
      return [client, () => client.disconnect()];
    },
    close: () => link.close(),
  };
}
