/** Turns records into stored text. A large value is kept once per session, under its hash, and referred to. */
import { hash } from "node:crypto";

const MARK = "\u0001";
const MARK_IN_JSON = '"\\u0001';
const LARGE_TEXT = 512;
const LARGE_STRUCTURE = 2_048;

export function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 22);
}

/** Returns the record's text, and calls `keep` with the name and text of each large value in it. */
export function pack(record: object, keep: (name: string, text: string) => void): string {
  const plain = JSON.stringify(record);
  if (plain.length < LARGE_TEXT && !plain.includes(MARK_IN_JSON)) return plain;
  let size = 0;

  function refer(value: unknown): string {
    const text = JSON.stringify(value);
    const name = `b${digest(text)}`;
    keep(name, text);
    return MARK + name;
  }

  function shrink(value: unknown): unknown {
    const before = size;
    let result = value;
    if (typeof value === "string") {
      // Text that looks like a reference becomes a real one, so that it stays text.
      if (value.length >= LARGE_TEXT || value.charCodeAt(0) === 1) result = refer(value);
      size += (result as string).length + 3;
    } else if (typeof value === "object" && value !== null) {
      result = shrinkWithin(value);
      if (size - before < LARGE_STRUCTURE) return result;
      size = before + 32;
      return refer(result);
    } else if (value !== undefined) {
      size += 8;
    }
    return result;
  }

  function shrinkWithin(container: object): object {
    let copy: Record<string, unknown> | undefined;
    for (const key in container) {
      const value = (container as Record<string, unknown>)[key];
      if (value === undefined) continue;
      size += key.length;
      const shrunk = shrink(value);
      if (shrunk === value) continue;
      copy ??= (Array.isArray(container) ? [...container] : { ...container }) as Record<string, unknown>;
      copy[key] = shrunk;
    }
    return copy ?? container;
  }

  const shrunk = shrinkWithin(record);
  return shrunk === record ? plain : JSON.stringify(shrunk);
}

type Holder = Record<string, unknown>;

/** Parses stored texts and fills in their references. `field` narrows each record first, to read fewer of them. */
export async function unpack<T>(
  texts: readonly string[],
  read: (names: string[]) => Promise<(string | undefined)[]>,
  field?: string,
): Promise<T[]> {
  let holes: [holder: Holder, key: string, name: string][] = [];

  function findHoles(holder: Holder): void {
    for (const key in holder) {
      const value = holder[key];
      if (typeof value === "string" && value.charCodeAt(0) === 1) holes.push([holder, key, value.slice(1)]);
      else if (typeof value === "object" && value !== null) findHoles(value as Holder);
    }
  }

  const records = texts.map((text) => {
    const whole = JSON.parse(text) as Holder;
    const record = field === undefined ? whole : { [field]: whole[field] };
    if (text.includes(MARK_IN_JSON)) findHoles(record);
    return record as T;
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
      const value: unknown = JSON.parse(text);
      holder[key] = value;
      if (typeof value === "object" && text.includes(MARK_IN_JSON)) findHoles(value as Holder);
    }
  }
  return records;
}
