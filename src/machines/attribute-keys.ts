/**
 * The index entries by which sessions are searched. A store scans in one direction only, so each value has two
 * entries: one under a key that rises with the value, and one under a key that falls with it.
 */
import { type Address, keyPart } from "./address.ts";
import { searchValues } from "./attributes.ts";
import { newestFirst } from "./index-keys.ts";
import type { AttributeValue, Head, Origin } from "./records.ts";

export type Direction = "ascending" | "descending";

/** A key holds this much of a text. Texts that begin alike for longer are found all the same, but in no order. */
const KEY_DIGITS = 128;

export function attributePrefix(tenant: string, agent: string, name: string, direction: Direction): string {
  return `${keyPart(tenant)}/s/${agent}/${name}/${direction === "ascending" ? "+" : "-"}/`;
}

/** Hexadecimal digits that sort as the values of one type do, after a letter for that type. */
export function sortableForm(value: AttributeValue): string {
  if (typeof value === "string") return `t${Buffer.from(value).toString("hex")}`;
  if (typeof value === "boolean") return value ? "b1" : "b0";
  // The bits of a double sort as numbers do once the sign is flipped, and for a negative one all the other bits too.
  const bits = Buffer.allocUnsafe(8);
  bits.writeDoubleBE(value);
  if (value < 0) return `n${inverted(bits.toString("hex"))}`;
  bits[0] = (bits[0] as number) | 0x80;
  return `n${bits.toString("hex")}`;
}

/** The part of a key that stands for a value, with the slash that ends it. `exact` is false if the text was cut. */
export function valueKey(form: string, direction: Direction): { key: string; exact: boolean } {
  const digits = form.slice(1, 1 + KEY_DIGITS);
  // "/" sorts before every digit and "~" after, so a text comes before a longer one going up, and after it going down.
  const key = form.charAt(0) + (direction === "ascending" ? `${digits}/` : `${inverted(digits)}~/`);
  return { key, exact: digits.length < KEY_DIGITS };
}

/** What follows the prefix. Among sessions with equal values, the newest comes first. */
export function attributeSuffix(
  value: AttributeValue,
  direction: Direction,
  createdAt: number,
  session: string,
): string {
  return `${valueKey(sortableForm(value), direction).key}${newestFirst(createdAt)}/${keyPart(session)}`;
}

type Searchable = Pick<Head, "root" | "attributes">;

/** Adds to `changes` what turns a session's entries for one head into those for another. A fork has none. */
export function diffAttributeRows(
  changes: Map<string, string | null>,
  { tenant, agent, session }: Address,
  origin: Origin,
  before: Searchable | undefined,
  after: Searchable,
): void {
  if (origin.fork || (!before?.attributes && !after.attributes)) return;
  const [old, current] = [before, after].map((head) => (head?.attributes ? searchValues(head, origin) : {}));
  const write = (name: string, value: AttributeValue | null | undefined, row: "" | null): void => {
    if (value === null || value === undefined) return;
    for (const direction of ["ascending", "descending"] as const)
      changes.set(
        attributePrefix(tenant, agent, name, direction) + attributeSuffix(value, direction, origin.at, session),
        row,
      );
  };
  for (const name in { ...old, ...current }) {
    if (old?.[name] === current?.[name]) continue;
    write(name, old?.[name], null);
    write(name, current?.[name], "");
  }
}

function inverted(digits: string): string {
  return digits.replace(/./g, (digit) => (15 - Number.parseInt(digit, 16)).toString(16));
}
