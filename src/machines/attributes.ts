/** What a session can be searched by. The values are worked out in each step and kept in its head. */
import { types } from "node:util";
import { LIMITS } from "./limits.ts";
import { DefinitionError } from "./problem.ts";
import { type AttributeValue, type AttributeValues, type Head, type Origin, stateName } from "./records.ts";
import { wellFormed } from "./seal.ts";
import { checkOptions, checkSynchronous, hint } from "./strict-options.ts";

export interface AttributeTypes {
  readonly text: string;
  readonly number: number;
  readonly boolean: boolean;
  readonly date: Date;
}

export type AttributeType = keyof AttributeTypes;

/** A typed value that sessions can be filtered and sorted by. */
export type Attribute<State = unknown, Input = unknown, Role extends string = string> = {
  [Type in AttributeType]: {
    readonly type: Type;
    /** Only these roles see it or can search by it. */
    readonly visibleTo: readonly Role[];
    /** Must be pure. Nothing means that the session has no such value. */
    value(session: { readonly state: State; readonly input: Input }): AttributeTypes[Type] | null | undefined;
  };
}[AttributeType];

export type Attributes<State = unknown, Input = unknown, Role extends string = string> = Readonly<
  Record<string, Attribute<State, Input, Role>>
>;

/** What every session can be searched by, beside its agent's own attributes. */
export const BUILT_IN_ATTRIBUTES = {
  createdAt: "date",
  startedBy: "text",
  state: "text",
  lastActivity: "date",
  waitingSince: "date",
  /** True while one of the session's attributes throws, or gives a value of the wrong type. */
  unindexed: "boolean",
} as const satisfies Record<string, AttributeType>;

const MAX_ATTRIBUTES = 16;
/** The time of the last activity is rounded down to this, so that a busy session does not rewrite its index entries. */
const ACTIVITY_MS = 60_000;

export function checkAttributes(owner: string, attributes: Attributes | undefined, roles: readonly string[]): void {
  const entries = Object.entries(attributes ?? {});
  if (entries.length > MAX_ATTRIBUTES)
    throw new DefinitionError(`${owner} can have ${MAX_ATTRIBUTES} attributes at most.`);
  for (const [name, attribute] of entries) {
    const what = `${owner}: attribute "${name}"`;
    if (!/^[A-Za-z]\w{0,31}$/.test(name) || name in BUILT_IN_ATTRIBUTES)
      throw new DefinitionError(`${what} is built in, or is not a letter and then up to 31 letters, digits and _.`);
    checkOptions(what, attribute, ["type", "visibleTo", "value"]);
    const { type, visibleTo, value } = attribute;
    if (!["text", "number", "boolean", "date"].includes(type))
      throw new DefinitionError(`${what} needs a \`type\`: "text", "number", "boolean" or "date".`);
    checkSynchronous(`${what}: \`value\``, value ?? null);
    if (!Array.isArray(visibleTo)) throw new DefinitionError(`${what} needs \`visibleTo\`, a list of roles.`);
    const stranger = visibleTo.find((role) => !roles.includes(role));
    if (stranger !== undefined)
      throw new DefinitionError(`${what}: "${stranger}" is no role. ${hint(stranger, roles)}`);
  }
}

/** A value as it is stored and compared, which for a date is its time. Undefined if it is not of this type. */
export function storedValue(type: AttributeType, value: unknown): AttributeValue | undefined {
  if (type === "text")
    return typeof value === "string" && value.length <= LIMITS.nameLength ? wellFormed(value) : undefined;
  if (type === "boolean") return typeof value === "boolean" ? value : undefined;
  const number = type === "number" ? value : types.isDate(value) && value.getTime();
  return typeof number === "number" && Number.isFinite(number) ? number + 0 : undefined;
}

/** A bug in an attribute must not stop the session's work, so it only marks the session as `unindexed`. */
export function attributeValues(
  attributes: Attributes,
  session: Parameters<Attribute["value"]>[0],
  times: { readonly activeAt: number; readonly waitingSince: number | null },
): AttributeValues {
  const values: Record<string, AttributeValue | null> = {
    lastActivity: times.activeAt - (times.activeAt % ACTIVITY_MS),
    waitingSince: times.waitingSince,
  };
  for (const [name, attribute] of Object.entries(attributes)) {
    let value: AttributeValue | null | undefined;
    try {
      const given = attribute.value(session);
      value = given === undefined || given === null ? null : storedValue(attribute.type, given);
    } catch {
      value = undefined;
    }
    values[name] = value ?? null;
    if (value === undefined) values.unindexed = true;
  }
  return values;
}

/** All that a session can be searched by. */
export function searchValues(head: Pick<Head, "root" | "attributes">, origin: Origin): AttributeValues {
  return { createdAt: origin.at, startedBy: origin.by.sub, state: stateName(head.root.value), ...head.attributes };
}
