import { randomBytes } from "node:crypto";
import { type RedisLink, script } from "../../store/redis/connection.ts";
import type { DurableWrites } from "../../store/redis/durability.ts";
import type { RedisKeys } from "../../store/redis/keys.ts";
import type { LeaseChange, Leases } from "./leases.ts";

// Both scripts run on a full Redis, so that owners stay put and reads go on.
const EXCHANGE = script(
  "allow-oom",
  `for _, change in ipairs(cjson.decode(ARGV[1])) do
    if change.expected == nil or change.expected == (redis.call('HGET', KEYS[1], change.field) or cjson.null) then
      if change.value == cjson.null then redis.call('HDEL', KEYS[1], change.field)
      else redis.call('HSET', KEYS[1], change.field, change.value) end
    end
  end
  return cjson.encode(redis.call('HGETALL', KEYS[1]))`,
);

const FENCE = script(
  "allow-oom",
  `local fence = (string.match(redis.call('GET', KEYS[1]) or '0', '^%d+') + 1) .. '.' .. ARGV[1]
  redis.call('SET', KEYS[1], fence)
  return fence`,
);

async function exchangeLeases(
  link: RedisLink,
  keys: RedisKeys,
  changes: readonly LeaseChange[],
): Promise<ReadonlyMap<string, string>> {
  const reply = await link.run(link.master(keys.tag), EXCHANGE, [keys.leases], [JSON.stringify(changes)]);
  const fields = JSON.parse(reply as string) as string[];
  const table = new Map<string, string>();
  for (let at = 0; at < fields.length; at += 2) table.set(fields[at] as string, fields[at + 1] as string);
  return table;
}

/** The table has a link of its own, so that a heartbeat never queues behind commits. Fences use the store's. */
export function redisLeases(link: RedisLink, writes: DurableWrites, keys: RedisKeys): Leases {
  return {
    exchange: (changes) => exchangeLeases(link, keys, changes),
    async fence(shard) {
      const { tag, fence } = keys.shard(shard);
      return (await writes.run(tag, FENCE, [fence], [randomBytes(9).toString("base64url")])) as string;
    },
    close: async () => link.close(),
  };
}
