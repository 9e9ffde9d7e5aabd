import { Packr } from "msgpackr";
import { pairs, type SessionWrite, type Verdict } from "../store.ts";
import { script } from "./connection.ts";
import type { RedisKeys } from "./keys.ts";

// Lua does not roll back, so a session's fence and position are checked before its first write.
const BODY = String.raw`
local call, verdicts, shards = redis.call, {}, cmsgpack.unpack(ARGV[1])

-- Lua unpacks only a few thousand values at once.
local function spread(command, key, values)
  for first = 1, #values, 2000 do call(command, key, unpack(values, first, math.min(first + 1999, #values))) end
end

local fences, nextKey = call('MGET', unpack(KEYS, 1, #shards)), #shards + 1
for at, writes in ipairs(shards) do
  local wake, index = KEYS[nextKey], KEYS[nextKey + 1]
  nextKey = nextKey + 2
  for _, write in ipairs(writes) do
    local hot, cold = KEYS[nextKey], KEYS[nextKey + 1]
    nextKey = nextKey + 2
    local fence, position, erase, wakeAt, key, sets, deletes, colds, entries = unpack(write)
    if fence ~= fences[at] then
      verdicts[#verdicts + 1] = 'f'
    elseif (call('HGET', hot, '') or '0') ~= position then
      verdicts[#verdicts + 1] = 'c'
    else
      if erase then call('UNLINK', hot, cold) end
      spread('HSET', hot, sets)
      spread('HDEL', hot, deletes)
      spread('HSET', cold, colds)
      for entry = 1, #entries, 2 do
        local name, value = entries[entry], entries[entry + 1]
        call('ZREMRANGEBYLEX', index, '[' .. name .. '\t', '(' .. name .. '\n')
        if value then call('ZADD', index, '0', name .. '\t' .. value) end
      end
      if wakeAt == 'never' then call('ZREM', wake, key) elseif wakeAt then call('ZADD', wake, wakeAt, key) end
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

const LARGE_COMMIT_BYTES = 1024 * 1024;
const packer = new Packr({ useRecords: false });

/**
 * Lays out the script's keys, and its writes as one MessagePack argument, which costs the client far less than an
 * argument for each record. Each inner list holds the writes of one shard.
 */
export function encodeCommit(names: RedisKeys, shards: readonly (readonly SessionWrite[])[]): [string[], [Buffer]] {
  const keys = shards.map((writes) => names.shard(writes[0]?.shard ?? 0).fence);
  for (const writes of shards) {
    const shard = names.shard(writes[0]?.shard ?? 0);
    keys.push(shard.wake, shard.index);
    for (const { key } of writes) keys.push(shard.hot + key, shard.cold + key);
  }
  const packed = packer.pack(shards.map((writes) => writes.map(encodeWrite)));
  // The packer's buffer would stay as large as the largest commit ever was.
  // biome-ignore lint/correctness/useHookAtTopLevel: it is no React hook.
  if (packed.length > LARGE_COMMIT_BYTES) packer.useBuffer(Buffer.allocUnsafeSlow(LARGE_COMMIT_BYTES));
  return [keys, [packed]];
}

/** `false` stands for nothing, because a nil would end a list in Lua. */
function encodeWrite({ key, fence, position, hot, cold, index, wakeAt, erase = false }: SessionWrite): unknown[] {
  const sets: string[] = [];
  const deletes: string[] = [];
  hot.forEach((value, name) => void (value === null ? deletes.push(name) : sets.push(name, value)));
  const remains = !erase || sets.length > 0;
  if (remains) sets.push("", `${position + 1}`);
  const wake = remains && typeof wakeAt === "number" ? `${wakeAt}` : (wakeAt === null || erase) && "never";
  return [fence, `${position}`, erase, wake, wake && key, sets, deletes, pairs(cold, false), pairs(index, false)];
}
