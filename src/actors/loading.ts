import type { Address } from "../machines/address.ts";
import type {
  EffectRecord,
  FaultRecord,
  Head,
  InboxRecord,
  ItemRecord,
  Origin,
  SendRecord,
} from "../machines/records.ts";
import { itemNumber } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { SessionState } from "../machines/state.ts";
import { newerVersion, upgrade, writtenByNewer } from "../machines/upgrade.ts";
import { HEAD, ORIGIN } from "../store/reader.ts";
import { STORAGE_FORMAT } from "../store/store.ts";

export type Records = ReadonlyMap<string, unknown>;

/** Builds the awake session from its hot records. It throws if today's definition cannot carry it on. */
export function restoreState(
  definition: SessionDefinition,
  address: Address,
  records: Records,
): SessionState | undefined {
  const head = records.get(HEAD) as Head | undefined;
  if (!head) return undefined;
  const origin = records.get(ORIGIN) as Origin;
  if (origin.format > STORAGE_FORMAT) throw newerVersion("The session's format", origin.format, STORAGE_FORMAT);
  const newer = writtenByNewer(definition, head);
  if (newer) throw newer;
  const state = new SessionState(address, { ...head, root: upgrade(definition, head.root) }, origin);
  const items = numbered<ItemRecord>(records, "i").sort((a, b) => itemNumber(a.id) - itemNumber(b.id));
  for (const item of items) state.put(upgrade(definition, item));
  for (const effect of numbered<EffectRecord>(records, "e")) state.effects.set(effect.id, effect);
  for (const fault of numbered<FaultRecord>(records, "f")) state.faults.set(fault.id, fault);
  state.expect(numbered<SendRecord>(records, "s"));
  return state;
}

export function sendsOf(records: Records): SendRecord[] {
  return [...numbered<SendRecord>(records, "d"), ...numbered<SendRecord>(records, "s")].sort(
    (a, b) => a.serial - b.serial,
  );
}

export function inboxOf(records: Records): [number, InboxRecord][] {
  const names = [...records.keys()].filter((name) => name.startsWith("q"));
  return names
    .map((name): [number, InboxRecord] => [Number(name.slice(1)), records.get(name) as InboxRecord])
    .sort((a, b) => a[0] - b[0]);
}

export function numbered<T>(records: Records, letter: string): T[] {
  const found: T[] = [];
  for (const [name, record] of records) if (name.startsWith(letter)) found.push(record as T);
  return found;
}
