import { writeJson } from "../machines/json.ts";
import type { EffectRecord } from "../machines/records.ts";
import { digest } from "../store/packing.ts";

/**
 * The key that an effect passes to the outside system.
 *
 * A session that is restored from a backup gives out ids that its original has used since. With the input in the key,
 * the outside system still knows the same action again, and does not take another for it.
 */
export function idempotencyKeyOf(uid: string, { id, mode, name, input }: EffectRecord): string {
  return mode === "read" ? `${uid}.${id}` : `${uid}.${id}.${digest(writeJson([name, input])).slice(0, 8)}`;
}
