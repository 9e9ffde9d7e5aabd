import type { RedisLink } from "../store/redis/connection.ts";
import { redisPermitCounter } from "./permit-counter-redis.ts";
import { SharedPermits } from "./shared-permits.ts";

export class RedisPermits extends SharedPermits {
  constructor(link: RedisLink, namespace: string, node: string, name: string) {
    super(redisPermitCounter(link, namespace, node), name);
  }
}
