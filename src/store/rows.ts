/**
 * The stored shape of the records that every step writes. A row is a JSON array: a number whose bits say which fields
 * are present, then those fields in the order given here. So a new field goes at the end, and none is ever moved.
 */
import type { EffectRecord, Head, ItemRecord, JournalEntry, StoredEvent } from "../machines/records.ts";

export type Row = [present: number, ...values: unknown[]];

interface Codec {
  encode(value: never): object | 0;
  decode(stored: never): unknown;
}

export class Layout<T> implements Codec {
  readonly #names: readonly (keyof T)[];
  readonly #codecs: readonly (Codec | undefined)[];

  constructor(names: readonly (keyof T)[], codecs: { readonly [Name in keyof T]?: Codec }) {
    this.#names = names;
    this.#codecs = names.map((name) => codecs[name]);
  }

  encode(record: T): Row {
    const row: Row = [0];
    for (let at = 0; at < this.#names.length; at++) {
      const value = record[this.#names[at] as keyof T];
      if (value === undefined) continue;
      const codec = this.#codecs[at];
      row[0] |= 1 << at;
      row.push(codec ? codec.encode(value as never) : value);
    }
    return row;
  }

  decode(row: Row): T {
    if (!Array.isArray(row)) throw new Error("A stored record is not a row.");
    const record: Partial<Record<keyof T, unknown>> = {};
    for (let at = 0, next = 1; at < this.#names.length; at++) {
      if ((row[0] & (1 << at)) === 0) continue;
      const codec = this.#codecs[at];
      const stored = row[next++];
      record[this.#names[at] as keyof T] = codec ? codec.decode(stored as never) : stored;
    }
    return record as T;
  }

  /** The row with only this field. */
  narrow(row: Row, name: keyof T): Row {
    const bit = 1 << this.#names.indexOf(name);
    let place = 1;
    for (let lower = 1; lower < bit; lower <<= 1) if (row[0] & lower) place++;
    return row[0] & bit ? [bit, row[place]] : [0];
  }
}

type Words<Text> = Text extends `${infer Word} ${infer Rest}` ? Word | Words<Rest> : Text;
/** Compiles only if the text names every field of the record, and no other. */
type FieldsOf<T, Text> = [keyof T, Words<Text>] extends [Words<Text>, keyof T] ? Text : never;

function layoutOf<T>() {
  return <const Text extends string>(names: FieldsOf<T, Text>, codecs: { [Name in keyof T]?: Codec } = {}): Layout<T> =>
    new Layout<T>(names.split(" ") as (keyof T)[], codecs);
}

function listOf<T>(layout: Layout<T>): Codec {
  return {
    encode: (records: readonly T[]) => records.map((record) => layout.encode(record)),
    decode: (rows: readonly Row[]) => rows.map((row) => layout.decode(row)),
  };
}

/** A first field that is left as 0, for `withFirst` to put in text that was packed before. */
function packedApart(codec: Codec): Codec {
  return { encode: () => 0, decode: (stored) => codec.decode(stored) };
}

export function withFirst(packedRow: string, first: string): string {
  const at = packedRow.indexOf(",") + 1;
  return packedRow.slice(0, at) + first + packedRow.slice(at + 1);
}

export const ITEM_ROW = layoutOf<ItemRecord>()(
  "id kind value seq at data open changed was by run turn invokes index timers topics history version",
);

export const HEAD_ROW = layoutOf<Head>()(
  "root seq version items serial run turn lastFact trace kindVersions runAt attributes",
  {
    root: packedApart(ITEM_ROW),
  },
);

export const EFFECT_ROW = layoutOf<EffectRecord>()(
  "id item kind name mode version seq changed attempt input run turn streams gated started queue background reconciles failures losses notBefore cancelled unknown kindVersions held reference",
);

export const ENTRY_ROW = layoutOf<JournalEntry>()(
  "items seq at event key run turn effect effects ended log reply origin sends raised trace error",
  {
    items: packedApart(listOf(ITEM_ROW)),
    event: layoutOf<StoredEvent>()("type data item sender topic written"),
    effects: listOf(layoutOf<NonNullable<JournalEntry["effects"]>[number]>()("id item name mode")),
  },
);

/** By a hot record's name. Rarer records are stored as objects. */
export function layoutFor(name: string): (Pick<Layout<never>, "encode"> & Pick<Layout<unknown>, "decode">) | undefined {
  return name === "head" ? HEAD_ROW : name.startsWith("i") ? ITEM_ROW : name.startsWith("e") ? EFFECT_ROW : undefined;
}
