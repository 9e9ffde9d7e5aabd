/** What a search asks for, and how it is checked against an agent's attributes. */
import { z } from "zod";
import {
  type AttributeType,
  type AttributeValue,
  BUILT_IN_ATTRIBUTES,
  BUILT_IN_ROLES,
  type Caller,
  describeIssues,
  type ListOptions,
  Problem,
  parseValue,
  type SessionDefinition,
} from "../../agent/engine.ts";
import { type Direction, sortableForm } from "../../machines/attribute-keys.ts";
import { storedValue } from "../../machines/attributes.ts";
import { hint } from "../../machines/strict-options.ts";

/** A date may also be given as ISO text. */
export type SearchValue = string | number | boolean | Date;

export interface SearchRange {
  readonly gt?: SearchValue;
  readonly gte?: SearchValue;
  readonly lt?: SearchValue;
  readonly lte?: SearchValue;
  /** For text only. */
  readonly startsWith?: string;
}

export interface SearchQuery extends ListOptions {
  /** By attribute: the value that it must have, or a range. A session must meet all of them. */
  readonly where?: Readonly<Record<string, SearchValue | SearchRange>>;
  /** An attribute's name, with `-` before it for the largest first. Sessions with no such value are left out. */
  readonly sort?: string;
}

export interface FoundSession {
  readonly id: string;
  readonly state: string;
  /** Those that the caller may see, the built-in ones too. A date is ISO text. */
  readonly attributes: Readonly<Record<string, string | number | boolean>>;
}

export interface SearchResult {
  readonly sessions: FoundSession[];
  /** Pass it as `cursor` for the next page. */
  readonly next?: string;
  /** The page may lack sessions that match: it passed over as many as one page may, or `indexing` is set. */
  readonly partial?: true;
  /** Sessions from before the agent's attributes changed are still being indexed. */
  readonly indexing?: true;
}

const value = z.union([z.string(), z.number(), z.boolean(), z.date()]);
const range = z.strictObject({ gt: value, gte: value, lt: value, lte: value, startsWith: z.string() }).partial();

export const searchQuery = z.strictObject({
  where: z.record(z.string(), z.union([value, range])).optional(),
  sort: z.string().optional(),
  cursor: z.string().optional(),
  limit: z.number().optional(),
});

/** One end of a range, in the form that sorts. */
export interface Bound {
  readonly form: string;
  readonly included: boolean;
}

export interface Condition {
  readonly name: string;
  readonly lower?: Bound;
  readonly upper?: Bound;
}

export interface Plan {
  readonly conditions: readonly Condition[];
  /** The attribute whose index gives the order. */
  readonly sort: string;
  readonly direction: Direction;
}

/** The attributes that someone with these roles may see, with their types. */
export function visibleAttributes(
  { attributes, roles }: SessionDefinition,
  { system, roles: held }: Pick<Caller, "system" | "roles">,
): Map<string, AttributeType> {
  const own = Object.entries(attributes ?? {})
    .filter(([, { visibleTo }]) => system || visibleTo.some((role) => held.includes(role)))
    .map(([name, { type }]) => [name, type] as const);
  const visible = new Map([...Object.entries(BUILT_IN_ATTRIBUTES), ...own]);
  if (!attributes) for (const name of ["lastActivity", "waitingSince", "unindexed"]) visible.delete(name);
  // Who started a session is known to those who may change its members, and not to a system that only sends it facts.
  if (!system && !held.some((role) => BUILT_IN_ROLES.includes(role) || roles.get(role)?.start))
    visible.delete("startedBy");
  return visible;
}

export function planSearch(definition: SessionDefinition, caller: Caller, query: SearchQuery): Plan {
  const checked = searchQuery.safeParse(query);
  if (!checked.success) throw invalid(`The search is not valid: ${describeIssues(checked.error)}`);
  const visible = visibleAttributes(definition, caller);
  const typeOf = (name: string): AttributeType => {
    const type = visible.get(name);
    if (type) return type;
    const advice = definition.attributes ? "" : " For more, the agent must declare `attributes`.";
    throw invalid(`You cannot search by "${name.slice(0, 64)}". ${hint(name, [...visible.keys()])}${advice}`);
  };
  const conditions = Object.entries(checked.data.where ?? {}).map(([name, given]) =>
    conditionOf(name, typeOf(name), given),
  );
  const order = query.sort ?? (definition.attributes && narrowest(conditions, visible)) ?? "-createdAt";
  const sort = order.replace(/^-/, "");
  typeOf(sort);
  if (!definition.attributes && order !== "-createdAt")
    throw invalid(
      `No index sorts "${definition.name}" that way. The agent must declare \`attributes\`, even if as {}.`,
    );
  return { conditions, sort, direction: order.startsWith("-") ? "descending" : "ascending" };
}

/** The condition that is likely to leave the fewest sessions to read: one value before a range, and a state last. */
function narrowest(conditions: readonly Condition[], types: ReadonlyMap<string, AttributeType>): string | undefined {
  const rank = ({ name, lower, upper }: Condition): number =>
    name === "state" || types.get(name) === "boolean" ? 2 : lower?.form === upper?.form ? 0 : 1;
  return conditions.toSorted((a, b) => rank(a) - rank(b))[0]?.name;
}

function conditionOf(name: string, type: AttributeType, given: SearchValue | SearchRange): Condition {
  const bound = (written: SearchValue | undefined, included: boolean): Bound | undefined => {
    if (written === undefined) return undefined;
    const date = type === "date" ? parseValue(z.date(), written) : undefined;
    const stored = storedValue(type, date && date.error === undefined ? date.value : written);
    if (stored === undefined) throw invalid(`"${name}" must be compared with a value of the type ${type}.`);
    return { form: sortableForm(stored), included };
  };
  if (typeof given !== "object" || given instanceof Date)
    return { name, lower: bound(given, true), upper: bound(given, true) };
  const { gt, gte, lt, lte, startsWith } = given;
  if (
    [
      [gt, gte, startsWith],
      [lt, lte, startsWith],
    ].some((ends) => ends.filter((end) => end !== undefined).length > 1)
  )
    throw invalid(`The range of "${name}" has two limits at one end.`);
  if (startsWith === undefined)
    return { name, lower: bound(gt, false) ?? bound(gte, true), upper: bound(lt, false) ?? bound(lte, true) };
  if (type !== "text") throw invalid(`"${name}" is no text, so it has no \`startsWith\`.`);
  const lower = bound(startsWith, true) as Bound;
  // No text in UTF-8 has the byte ff.
  return { name, lower, upper: { form: `${lower.form}ff`, included: true } };
}

export function meets({ lower, upper }: Condition, value: AttributeValue | null | undefined): boolean {
  if (value === null || value === undefined) return false;
  const form = sortableForm(value);
  if (form[0] !== (lower ?? upper ?? { form }).form[0]) return false;
  const above = !lower || form > lower.form || (lower.included && form === lower.form);
  return above && (!upper || form < upper.form || (upper.included && form === upper.form));
}

function invalid(message: string): Problem {
  return new Problem("invalid_request", message);
}
