import { type Head, type ItemRecord, type JournalEntry, ROOT } from "../machines/records.ts";
import type { Change } from "../machines/state.ts";
import { pack } from "./packing.ts";
import { entryName, HEAD, ORIGIN } from "./reader.ts";
import { ENTRY_ROW, ITEM_ROW, layoutFor, withFirst } from "./rows.ts";
import type { SessionWrite } from "./store.ts";

export type Writes = Pick<SessionWrite, "hot" | "cold" | "index" | "erase">;

interface Batch {
  readonly hot: Map<string, object | string | null>;
  readonly cold: Map<string, string>;
  readonly index: Map<string, string | null>;
  erase: boolean;
}

const REMEMBERED_VALUES = 64;

/** Gathers what a session changes between two commits. A hot record that changes twice is written once. */
export class Writer {
  #current: Batch | undefined;
  #root: { readonly item: ItemRecord; readonly text: string } | undefined;
  /** Large values that this writer has already handed to the store. */
  #written: Set<string> | undefined;

  /** Returns about how many bytes the step added. If it throws, it has added nothing. */
  add({ entry, head, effects, faults, sends, index }: Change, wasOpen: (id: string) => boolean): number {
    const bytes = this.addEntry(entry, wasOpen);
    this.#batch.hot.set(HEAD, head);
    for (const [id, record] of effects) this.#batch.hot.set(id, record);
    for (const [id, record] of faults) this.#batch.hot.set(id, record);
    for (const send of sends) this.#batch.hot.set(send.id, send);
    for (const [key, value] of index) this.#batch.index.set(key, value);
    return bytes;
  }

  addEntry(entry: JournalEntry, wasOpen: (id: string) => boolean): number {
    // Packing is all that can throw, so the batch is touched only afterwards.
    const large: [name: string, text: string][] = [];
    const gather = (name: string, text: string): void => void large.push([name, text]);
    const items = entry.items?.map((item) => pack(ITEM_ROW.encode(item), gather));
    const rest = pack(ENTRY_ROW.encode(entry), gather);
    // Concatenation leaves the one copy of these texts to whoever sends them, where `join` would make another.
    const text = items
      ? withFirst(rest, `[${items.reduce((list, item) => (list ? `${list},${item}` : item), "")}]`)
      : rest;
    let bytes = text.length;
    for (const [name, value] of large) {
      this.#keep(name, value);
      bytes += value.length;
    }
    entry.items?.forEach((item, at) => void this.#addItem(item, items?.[at] as string, entry.seq, wasOpen));
    this.#batch.cold.set(entryName(entry.seq), text);
    if (entry.key !== undefined) this.#batch.cold.set(entry.key, String(entry.seq));
    if (entry.origin) this.#batch.hot.set(ORIGIN, entry.origin);
    return bytes;
  }

  set(name: string, record: object | null): void {
    this.#batch.hot.set(name, record);
  }

  index(key: string, value: string | null): void {
    this.#batch.index.set(key, value);
  }

  /** Drops every stored record of the session, ahead of whatever is added after. */
  erase(): void {
    this.#batch.hot.clear();
    this.#batch.cold.clear();
    this.#written = undefined;
    this.#root = undefined;
    this.#batch.erase = true;
  }

  take(): Writes {
    const { hot, cold, index, erase } = this.#batch;
    hot.forEach((record, name) => {
      if (record === null || typeof record === "string") return;
      const text = pack(layoutFor(name)?.encode(record as never) ?? record, this.#keep);
      hot.set(name, name === HEAD ? withFirst(text, this.#rootText((record as Head).root)) : text);
    });
    this.#current = undefined;
    return { hot: hot as Writes["hot"], cold, index, erase };
  }

  /** A batch is made on first use. An empty batch kept between events would reach the old generation, which is costly to collect. */
  get #batch(): Batch {
    this.#current ??= { hot: new Map(), cold: new Map(), index: new Map(), erase: false };
    return this.#current;
  }

  /** An item is packed once, for its journal entry and its hot record alike. */
  #addItem(item: ItemRecord, text: string, seq: number, wasOpen: (id: string) => boolean): void {
    if (item.id === ROOT) {
      this.#root = { item, text };
    } else if (item.open) {
      this.#batch.hot.set(item.id, text);
    } else {
      this.#batch.cold.set(item.id, String(seq));
      if (wasOpen(item.id)) this.#batch.hot.set(item.id, null);
    }
  }

  #rootText(item: ItemRecord): string {
    if (this.#root?.item !== item) this.#root = { item, text: pack(ITEM_ROW.encode(item), this.#keep) };
    return this.#root.text;
  }

  readonly #keep = (name: string, text: string): void => {
    this.#written ??= new Set();
    const known = this.#written.delete(name);
    this.#written.add(name);
    if (known) return;
    this.#batch.cold.set(name, text);
    if (this.#written.size > REMEMBERED_VALUES) this.#written.delete(this.#written.values().next().value as string);
  };
}
