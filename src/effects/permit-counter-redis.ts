import { type RedisLink, script } from "../store/redis/connection.ts";
import { PERMIT_HOLD_MS, PERMIT_TURN_MS, type PermitCounter } from "./permit-counter.ts";

// KEYS[1] holds, for each node, its permits, when it last asked and since when it waits. KEYS[2] holds recent starts.
const TAKE = script(
  "allow-oom",
  `local node, held, wanted, concurrency, starts, windowMs = ARGV[1], unpack(cjson.decode(ARGV[2]))
  local time = redis.call('TIME')
  local now = time[1] * 1000 + time[2] / 1000
  local own = redis.call('HGET', KEYS[1], node)
  local since = own and cjson.decode(own).since or now
  local running, granted = held, wanted
  local fields = redis.call('HGETALL', KEYS[1])
  for at = 1, #fields, 2 do
    local other = cjson.decode(fields[at + 1])
    if now - other.seen > ${PERMIT_HOLD_MS} then redis.call('HDEL', KEYS[1], fields[at])
    elseif fields[at] ~= node then
      running = running + other.held
      if other.since and other.since < since and now - other.seen < ${PERMIT_TURN_MS} then granted = 0 end
    end
  end
  if concurrency >= 0 then granted = math.max(0, math.min(granted, concurrency - running)) end
  if starts >= 0 then
    redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - windowMs)
    granted = math.max(0, math.min(granted, starts - redis.call('ZCARD', KEYS[2])))
    for at = 1, granted do redis.call('ZADD', KEYS[2], now, time[1] .. '.' .. time[2] .. '.' .. at) end
    redis.call('PEXPIRE', KEYS[2], windowMs + 1)
  end
  if granted == wanted then since = nil elseif granted > 0 then since = now end
  redis.call('HSET', KEYS[1], node, cjson.encode({ held = held + granted, seen = now, since = since }))
  redis.call('PEXPIRE', KEYS[1], ${PERMIT_HOLD_MS * 2})
  return granted`,
);

export function redisPermitCounter(link: RedisLink, namespace: string, node: string): PermitCounter {
  return {
    async take({ name, held, wanted, concurrency = -1, rate }) {
      const tag = `limit.${encodeURIComponent(name)}`;
      const keys = [`${namespace}:{${tag}}nodes`, `${namespace}:{${tag}}starts`];
      const counts = JSON.stringify([held, wanted, concurrency, rate?.starts ?? -1, rate?.windowMs ?? 0]);
      return Number(await link.run(link.master(tag), TAKE, keys, [node, counts]));
    },
  };
}
