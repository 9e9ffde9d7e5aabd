/** A whole session as plain JSON: for export, import, backup and the archive. None of it runs the app's code. */

import type { Address } from "../machines/address.ts";
import { diffAttributeRows } from "../machines/attribute-keys.ts";
import { faultRows, type IndexRows, originRows, rehome, unknownRows } from "../machines/index-keys.ts";
import { Problem } from "../machines/problem.ts";
import type {
  EffectRecord,
  FaultRecord,
  Head,
  InboxRecord,
  ItemRecord,
  JournalEntry,
  Origin,
  SendRecord,
} from "../machines/records.ts";
import { HEAD, type Reader } from "../store/reader.ts";
import { STORAGE_FORMAT } from "../store/store.ts";
import type { Writer } from "../store/writer.ts";
import { inboxOf, numbered, sendsOf } from "./loading.ts";

export interface SessionDump {
  readonly format: number;
  readonly address: Address;
  readonly head: Head;
  readonly journal: readonly JournalEntry[];
  readonly effects: readonly EffectRecord[];
  readonly faults: readonly FaultRecord[];
  readonly sends: readonly SendRecord[];
  readonly inbox: readonly InboxRecord[];
}

/** Where sessions rest outside the store. `put` resolves once the dump is durable. */
export interface Archive {
  /** With this, a session that has had no event for `afterMs` is offered, and again later if it is still there. */
  readonly idle?: { readonly afterMs: number; offer(address: Address, seq: number): void };
  put(dump: SessionDump): Promise<void>;
  get(address: Address): Promise<SessionDump>;
  /** Succeeds also when there is nothing to remove. */
  remove(address: Address): Promise<void>;
}

/** The hot record that marks a session whose journal is in the archive. Its head, origin and index entries stay. */
export const ARCHIVED = "archived";
/** The hot record that says when a session last came back from the archive. */
export const RETURNED = "returned";

/** Undefined for a session that does not exist. Nothing may be committing meanwhile. */
export async function readDump(reader: Reader, address: Address): Promise<SessionDump | undefined> {
  const records = await reader.parse((await reader.hot()).records);
  const head = records.get(HEAD) as Head | undefined;
  if (!head) return undefined;
  return {
    format: STORAGE_FORMAT,
    address,
    head,
    journal: await reader.range(0, head.seq),
    effects: numbered(records, "e"),
    faults: numbered(records, "f"),
    sends: sendsOf(records),
    inbox: inboxOf(records).map(([, message]) => message),
  };
}

/** Adds the dump's records to a writer. */
export function writeDump(writer: Writer, address: Address, dump: SessionDump): void {
  if (dump.format > STORAGE_FORMAT) {
    throw new Problem(
      "invalid_request",
      `The export has format ${dump.format}; this Troupe reads up to ${STORAGE_FORMAT}.`,
    );
  }
  if (
    dump.journal.length !== dump.head.seq ||
    dump.journal.some(({ seq }, at) => seq !== at + 1) ||
    !dump.journal[0]?.origin
  ) {
    throw new Problem("invalid_request", "The export's journal is not whole.");
  }
  const rows = indexOf(address, dump);
  const move = (item: ItemRecord): ItemRecord => (item.index ? { ...item, index: rehome(item.index, address) } : item);
  for (const entry of dump.journal) writer.addEntry({ ...entry, items: entry.items?.map(move) }, () => true);
  writer.set(HEAD, { ...dump.head, root: move(dump.head.root) });
  for (const record of [...dump.effects, ...dump.faults, ...dump.sends]) writer.set(record.id, record);
  for (const [at, message] of dump.inbox.entries()) writer.set(`q${at + 1}`, message);
  for (const key in rows) writer.index(key, rows[key] as string);
}

interface Indexed extends Pick<SessionDump, "head" | "effects" | "faults"> {
  readonly journal: readonly Pick<JournalEntry, "origin" | "items">[];
}

/** Every index entry that the session has. */
export function indexOf(address: Address, { head, journal, effects, faults }: Indexed): IndexRows {
  const items = new Map<string, ItemRecord>();
  let origin: Origin | undefined;
  for (const entry of journal) {
    origin = entry.origin ?? origin;
    for (const item of entry.items ?? []) items.set(item.id, item);
  }
  const rows = originRows(address, origin as Origin);
  for (const item of items.values()) if (item.index) Object.assign(rows, rehome(item.index, address));
  for (const effect of effects) Object.assign(rows, unknownRows(address, effect));
  for (const fault of faults) Object.assign(rows, faultRows(address, fault));
  const searchable = new Map<string, string>();
  diffAttributeRows(searchable, address, origin as Origin, undefined, head);
  return Object.assign(rows, Object.fromEntries(searchable));
}
