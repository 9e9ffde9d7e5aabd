import { type Head, type ItemRecord, type JournalEntry, ROOT } from "../machines/records.ts";
import type { Change } from "../machines/state.ts";
import { pack } from "./packing.ts";
import { entryName, HEAD, ORIGIN } from "./reader.ts";
import type { SessionWrite } from "./store.ts";

export type Writes = Pick<SessionWrite, "hot" | "cold" | "index" | "erase">;

const REMEMBERED_VALUES = 64;

/** Gathers what a session changes between two commits. A hot record that changes twice is written once. */
export class Writer {
  #hot = new Map<string, object | string | null>();
  #root: { readonly item: ItemRecord; readonly text: string } | undefined;
  #cold = new Map<string, string>();
  #index = new Map<string, string | null>();
  #erase = false;
  /** Large values that this writer has already handed to the store. */
  #written: Set<string> | undefined;
  #bytes = 0;

  /** Returns about how many bytes the step added. */
  add({ entry, head, effects, faults, sends, index }: Change, wasOpen: (id: string) => boolean): number {
    this.#hot.set(HEAD, head);
    for (const [id, record] of effects) this.#hot.set(id, record);
    for (const [id, record] of faults) this.#hot.set(id, record);
    for (const send of sends) this.#hot.set(send.id, send);
    for (const [key, value] of index) this.#index.set(key, value);
    return this.addEntry(entry, wasOpen);
  }

  addEntry(entry: JournalEntry, wasOpen: (id: string) => boolean): number {
    this.#bytes = 0;
    const items = entry.items?.map((item) => this.#addItem(item, entry.seq, wasOpen));
    const text = items
      ? withField(packBut(entry, "items", this.#keep), "items", `[${items.join()}]`)
      : pack(entry, this.#keep);
    this.#cold.set(entryName(entry.seq), text);
    if (entry.key !== undefined) this.#cold.set(entry.key, String(entry.seq));
    if (entry.origin) this.#hot.set(ORIGIN, entry.origin);
    return this.#bytes + text.length;
  }

  set(name: string, record: object | null): void {
    this.#hot.set(name, record);
  }

  index(key: string, value: string | null): void {
    this.#index.set(key, value);
  }

  /** Drops every stored record of the session, ahead of whatever is added after. */
  erase(): void {
    this.#hot.clear();
    this.#cold.clear();
    this.#written = undefined;
    this.#root = undefined;
    this.#erase = true;
  }

  take(): Writes {
    const hot = new Map<string, string | null>();
    for (const [name, record] of this.#hot) {
      if (record === null || typeof record === "string") hot.set(name, record);
      else hot.set(name, name === HEAD ? this.#packHead(record as Head) : pack(record, this.#keep));
    }
    const writes = { hot, cold: this.#cold, index: this.#index, erase: this.#erase || undefined };
    this.#hot = new Map();
    this.#cold = new Map();
    this.#index = new Map();
    this.#erase = false;
    return writes;
  }

  /** An item is packed once, for its journal entry and its hot record alike. */
  #addItem(item: ItemRecord, seq: number, wasOpen: (id: string) => boolean): string {
    const text = pack(item, this.#keep);
    if (item.id === ROOT) {
      this.#root = { item, text };
    } else if (item.open) {
      this.#hot.set(item.id, text);
    } else {
      this.#cold.set(item.id, String(seq));
      if (wasOpen(item.id)) this.#hot.set(item.id, null);
    }
    return text;
  }

  #packHead(head: Head): string {
    if (this.#root?.item !== head.root) this.#root = { item: head.root, text: pack(head.root, this.#keep) };
    return withField(packBut(head, "root", this.#keep), "root", this.#root.text);
  }

  readonly #keep = (name: string, text: string): void => {
    this.#bytes += text.length;
    this.#written ??= new Set();
    const known = this.#written.delete(name);
    this.#written.add(name);
    if (known) return;
    this.#cold.set(name, text);
    if (this.#written.size > REMEMBERED_VALUES) this.#written.delete(this.#written.values().next().value as string);
  };
}

function packBut<T extends object>(record: T, field: keyof T, keep: Parameters<typeof pack>[1]): string {
  const rest: Partial<T> = { ...record };
  rest[field] = undefined;
  return pack(rest, keep);
}

function withField(object: string, name: string, value: string): string {
  return `${object.slice(0, -1)},"${name}":${value}}`;
}
