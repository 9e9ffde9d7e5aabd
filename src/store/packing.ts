/**
 * Turns records into stored text. A large value is kept once per session, under its hash, and referred to. A value
 * that JSON lacks is tagged. Text that begins with the mark is always stored by reference, so it passes for neither.
 */

import { Problem } from "../machines/problem.ts";
import { isKeptByReference, plainSizeOf } from "../machines/sealed-mark.ts";
import { isTagged, MARK, type Tagged, tagged, untagged } from "../machines/wire.ts";
import { BLOB_POINTER } from "./blobs/blobs.ts";
import { shortDigest } from "./digest.ts";

const MARK_IN_JSON = "\\u0001";
const LARGE_STRUCTURE = 2_048;

export function digest(text: string): string {
  return shortDigest(text, 22, "base64url");
}

type Keep = (name: string, text: string) => void;

/** Returns the record's text, and calls `keep` with the name and text of each large value in it. */
export function pack(record: object, keep: Keep): string {
  return JSON.stringify(new Shrinking(keep).within(record));
}

/** One walk that puts in references and tags, and copies only what holds one. */
class Shrinking {
  readonly #keep: Keep;
  #size = 0;

  constructor(keep: Keep) {
    this.#keep = keep;
  }

  within(container: object): object {
    return Array.isArray(container) ? this.#list(container) : this.#fields(container as Holder);
  }

  #list(list: readonly unknown[]): readonly unknown[] {
    let copy: unknown[] | undefined;
    for (let at = 0; at < list.length; at++) {
      const shrunk = this.#value(list[at]);
      if (shrunk === list[at]) continue;
      copy ??= [...list];
      copy[at] = shrunk;
    }
    return copy ?? list;
  }

  #fields(holder: Holder): Holder {
    let copy: Holder | undefined;
    for (const key in holder) {
      const value = holder[key];
      if (value === undefined) continue;
      this.#size += key.length;
      const shrunk = this.#value(value);
      if (shrunk === value) continue;
      copy ??= { ...holder };
      copy[key] = shrunk;
    }
    return copy ?? holder;
  }

  #value(value: unknown): unknown {
    if (typeof value === "string") {
      const text = isKeptByReference(value) ? this.#refer(value) : value;
      this.#size += text.length + 3;
      return text;
    }
    if (Number.isFinite(value) || typeof value === "boolean" || value === null) {
      this.#size += 8;
      return value;
    }
    const plainSize = typeof value === "object" ? plainSizeOf(value) : Number.POSITIVE_INFINITY;
    if (plainSize < LARGE_STRUCTURE) {
      this.#size += plainSize;
      return value;
    }
    const before = this.#size;
    const rich = tagged(value);
    if (!rich && typeof value !== "object") return value;
    const shrunk = rich ? [rich[0], ...this.#list(rich.slice(1))] : this.within(value as object);
    if (this.#size - before < LARGE_STRUCTURE) return shrunk;
    this.#size = before + 32;
    return this.#refer(shrunk);
  }

  #refer(value: unknown): string {
    const text = JSON.stringify(value);
    const name = `b${digest(text)}`;
    this.#keep(name, text);
    return MARK + name;
  }
}

type Holder = Record<string, unknown>;

/** Parses stored texts and fills in their references. `narrow` drops parts first, to read fewer of them. */
export async function unpack<T>(
  texts: readonly string[],
  read: (names: string[]) => Promise<(string | undefined)[]>,
  narrow?: (record: T) => T,
): Promise<T[]> {
  let holes: [holder: Holder, key: string, name: string][] = [];
  const tags: [holder: Holder, key: string][] = [];

  function findHoles(holder: Holder): void {
    for (const key in holder) look(holder, key);
  }

  function look(holder: Holder, key: string): void {
    const value = holder[key];
    if (typeof value === "string" && value.charCodeAt(0) === 1) holes.push([holder, key, value.slice(1)]);
    if (typeof value !== "object" || value === null) return;
    if (!isTagged(value)) findHoles(value as Holder);
    else {
      tags.push([holder, key]);
      look(value as object as Holder, "1");
    }
  }

  const records = texts.map((text) => {
    const whole = JSON.parse(text) as T;
    const record = narrow ? narrow(whole) : whole;
    if (text.includes(MARK_IN_JSON)) findHoles(record as Holder);
    return record;
  });
  while (holes.length > 0) {
    const filling = holes;
    holes = [];
    const names = [...new Set(filling.map(([, , name]) => name))];
    const found = await read(names);
    const byName = new Map(names.map((name, at) => [name, found[at]]));
    for (const [holder, key, name] of filling) {
      const text = byName.get(name);
      if (text === undefined) throw new Error(`The stored value ${name} is missing.`);
      if (text.startsWith(BLOB_POINTER))
        throw new Problem("unavailable", "Part of the session is in a blob store, and the app has no `blobs`.");
      const value: unknown = JSON.parse(text);
      holder[key] = value;
      if (typeof value === "object" && text.includes(MARK_IN_JSON)) look(holder, key);
    }
  }
  // A part is found after the value that holds it, so going backwards restores each part before its holder.
  for (const [holder, key] of tags.reverse()) holder[key] = untagged(holder[key] as Tagged);
  return records;
}
