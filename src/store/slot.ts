import type { Slot } from "./store.ts";

/** A session's shard follows from its key alone (FNV-1a, mixed), and must never change for stored data. */
export function slotOf(key: string, shards: number): Slot {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return { key, shard: ((hash ^ (hash >>> 16)) >>> 0) % shards };
}
