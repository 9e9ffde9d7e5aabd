import type { RedisKeys } from "./redis-keys.ts";
import { script } from "./redis-link.ts";
import type { SessionWrite, Verdict } from "./store.ts";

// Lua does not roll back, so a session's fence and position are checked before its first write.
const BODY = String.raw`
local call, verdicts, at = redis.call, {}, 1

-- Lua unpacks only a few thousand values at once.
local function spread(command, key, from, count)
  for first = from, from + count - 1, 2000 do
    call(command, key, unpack(ARGV, first, math.min(first + 1999, from + count - 1)))
  end
end

local nextKey = 1
while at <= #ARGV do
  local wake, index = KEYS[nextKey + 1], KEYS[nextKey + 2]
  local fence = call('GET', KEYS[nextKey])
  nextKey = nextKey + 3
  local count = tonumber(ARGV[at])
  at = at + 1
  for _ = 1, count do
    local hot, cold = KEYS[nextKey], KEYS[nextKey + 1]
    nextKey = nextKey + 2
    local held, position, erase, wakeAt, sets, deletes, colds, entries =
      string.match(ARGV[at], '^(%S*) (%d+) (%d) (%S+) (%d+) (%d+) (%d+) (%d+)$')
    sets, deletes, colds, entries = tonumber(sets), tonumber(deletes), tonumber(colds), tonumber(entries)
    local key, from = ARGV[at + 1], at + 2
    at = from + sets + deletes + colds + entries
    if held ~= fence then
      verdicts[#verdicts + 1] = 'f'
    elseif (call('HGET', hot, '') or '0') ~= position then
      verdicts[#verdicts + 1] = 'c'
    else
      if erase == '1' then call('UNLINK', hot, cold) end
      spread('HSET', hot, from, sets)
      spread('HDEL', hot, from + sets, deletes)
      spread('HSET', cold, from + sets + deletes, colds)
      for entry = at - entries, at - 1, 2 do
        call('ZREMRANGEBYLEX', index, '[' .. ARGV[entry] .. '\t', '(' .. ARGV[entry] .. '\n')
        if ARGV[entry + 1] ~= '' then call('ZADD', index, '0', ARGV[entry] .. ARGV[entry + 1]) end
      end
      if wakeAt == 'never' then call('ZREM', wake, key) elseif wakeAt ~= 'same' then call('ZADD', wake, wakeAt, key) end
      verdicts[#verdicts + 1] = 's'
    end
  end
end
return table.concat(verdicts)
`;

export const COMMIT = script("", BODY);
/** Erasing frees memory, so a full Redis must accept it. */
export const COMMIT_ERASURES = script("allow-oom", BODY);

export const VERDICTS: Readonly<Record<string, Verdict>> = { s: "stored", f: "fenced", c: "conflict" };

/** Lays out the script's keys and arguments. Each inner list holds the writes of one shard. */
export function encodeCommit(names: RedisKeys, shards: readonly (readonly SessionWrite[])[]): [string[], string[]] {
  const keys: string[] = [];
  const args: string[] = [];
  for (const writes of shards) {
    const shard = names.shard(writes[0]?.shard ?? 0);
    keys.push(shard.fence, shard.wake, shard.index);
    args.push(`${writes.length}`);
    for (const write of writes) {
      keys.push(shard.hot + write.key, shard.cold + write.key);
      encodeWrite(write, args);
    }
  }
  return [keys, args];
}

function encodeWrite(write: SessionWrite, args: string[]): void {
  const header = args.push("", write.key) - 2;
  const deleted: string[] = [];
  for (const [name, value] of write.hot) {
    if (value === null) deleted.push(name);
    else args.push(name, value);
  }
  const gone = write.erase === true && deleted.length === write.hot.size;
  if (!gone) args.push("", `${write.position + 1}`);
  const sets = args.length - header - 2;
  for (const name of deleted) args.push(name);
  for (const [name, value] of write.cold) args.push(name, value);
  for (const [key, value] of write.index) args.push(key, value === null ? "" : `\t${value}`);
  const wakeAt = write.wakeAt ?? (write.wakeAt === null || write.erase ? "never" : "same");
  const counts = `${sets} ${deleted.length} ${write.cold.size * 2} ${write.index.size * 2}`;
  args[header] = `${write.fence} ${write.position} ${write.erase ? 1 : 0} ${wakeAt} ${counts}`;
}
