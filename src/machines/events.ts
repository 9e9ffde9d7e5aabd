import { z } from "zod";
import type { SessionRef } from "./address.ts";
import type { EffectFailure } from "./effect.ts";
import { writeJson } from "./json.ts";
import { DefinitionError, Problem, type ProblemData } from "./problem.ts";
import type { EventInput, Sender } from "./records.ts";
import { checkSchema, parseValue } from "./schemas.ts";
import { sameValue, seal } from "./seal.ts";
import { checkOptions, optionsOf } from "./strict-options.ts";

export interface EventDefinition<Role extends string = string> {
  /** The roles that may send it. With none, only the app's own code can. */
  readonly from: readonly Role[];
  readonly data?: z.ZodType;
  readonly description?: string;
}

export type EventDefinitions<Role extends string = string> = Readonly<Record<string, EventDefinition<Role>>>;

export type NoEvents = Record<never, never>;

export type DataOf<Definition> = Definition extends { data: infer Schema extends z.ZodType }
  ? z.output<Schema>
  : undefined;

/** The events of a set of definitions, as handlers and charts receive them. */
export type EventOf<Definitions> = {
  [Type in keyof Definitions & string]: {
    readonly type: Type;
    readonly data: DataOf<Definitions[Type]>;
    readonly sender: Sender;
    readonly seq: number;
    readonly at: number;
    readonly topic?: string;
    /** What the sender wrote, if the schema made something else of it. */
    readonly written?: unknown;
  };
}[keyof Definitions & string];

/** The events of a set of definitions, as callers write them. */
export type EventToSend<Definitions> = {
  [Type in keyof Definitions & string]: { readonly type: Type } & (Definitions[Type] extends {
    data: infer Schema extends z.ZodType;
  }
    ? undefined extends z.input<Schema>
      ? { readonly data?: z.input<Schema> }
      : { readonly data: z.input<Schema> }
    : { readonly data?: undefined });
}[keyof Definitions & string];

export type RolesOf<Definitions> = {
  [Type in keyof Definitions]: Definitions[Type] extends EventDefinition<infer Role> ? Role : never;
}[keyof Definitions];

interface AboutEffect {
  readonly effect: string;
  readonly name: string;
  readonly item: string;
}

interface RuntimeEventData {
  /** The effect's start is committed: from here on, no fact can stop it. */
  "effect.started": AboutEffect;
  /** It said that nothing happened and waits for another try, so facts can stop it again. */
  "effect.unstarted": AboutEffect;
  "effect.unknown": AboutEffect & { readonly reason: string };
  /** The result of an effect that no `invoke` waits for: one begun by `step.run`, or whose state was left. */
  "effect.settled": AboutEffect & {
    readonly input?: unknown;
    readonly output?: unknown;
    readonly error?: EffectFailure;
  };
  "send.refused": {
    readonly send: string;
    readonly to: SessionRef | { readonly topic: string };
    readonly event: EventInput;
    readonly problem: ProblemData;
  };
  /** A new subscription has heard what it missed. Unless `complete`, the topic no longer remembered all of it. */
  "topic.caughtUp": { readonly topic: string; readonly complete: boolean };
}

/** Events that the runtime raises, and that no caller can send. */
export type RuntimeEvent = {
  [Type in keyof RuntimeEventData]: {
    readonly type: Type;
    readonly data: RuntimeEventData[Type];
    readonly seq: number;
    readonly at: number;
  };
}[keyof RuntimeEventData];

export const RUNTIME_EVENTS: readonly RuntimeEvent["type"][] = [
  "effect.started",
  "effect.unstarted",
  "effect.unknown",
  "effect.settled",
  "send.refused",
  "topic.caughtUp",
];

/** The step in which a session's `onWake` changed something. */
export const WOKE = "session.woke";

const member = z.object({ sub: z.string().min(1).max(256) });
const fault = z.object({ seq: z.number().int() });

/** Events that every session takes. Operators, and those who may start a session, may change its members. */
export const BUILT_IN_EVENTS = {
  addMember: { from: [], data: member, description: "Let someone into this session." },
  removeMember: { from: [], data: member, description: "Take someone out of this session." },
  resolve: {
    from: ["operator"],
    data: z.object({
      outcome: z.enum(["succeeded", "failed"]),
      output: z.unknown().optional(),
      note: z.string().optional(),
      effect: z.string().optional(),
    }),
    description: "Decide an unknown outcome.",
  },
  retryEvent: { from: ["operator"], data: fault, description: "Apply a failed event again." },
  dismissEvent: { from: ["operator"], data: fault, description: "Give up on a failed event." },
} as const satisfies EventDefinitions;

/** `model` is read by agents, whose event definitions reach their sessions and items as they are. */
const EVENT_OPTIONS = [...optionsOf<EventDefinition>({ from: true, data: true, description: true }), "model"];

export function checkEvents(owner: string, events: EventDefinitions): void {
  for (const [type, event] of Object.entries(events)) {
    if (!/^[A-Za-z][\w.:-]{0,127}$/.test(type) || /^(xstate|effect|send|session|timer|audit)\./.test(type)) {
      throw new DefinitionError(`${owner}: "${type}" is reserved or not a valid event name.`);
    }
    if (Object.hasOwn(BUILT_IN_EVENTS, type) || type === "topic.caughtUp")
      throw new DefinitionError(`${owner}: "${type}" is a built-in event.`);
    checkOptions(`${owner}: event "${type}"`, event, EVENT_OPTIONS);
    checkSchema(`${owner}: the data of event "${type}"`, event.data);
    if (!Array.isArray(event.from))
      throw new DefinitionError(`${owner}: event "${type}" needs \`from\`, a list of roles.`);
  }
}

/** Checks a caller's data and returns it in its stored form. */
export function parseData(schema: z.ZodType | undefined, data: unknown, what: string): unknown {
  if (!schema) {
    if (data == null || writeJson(data) === "{}") return undefined;
    throw new Problem("invalid_event", `${what} takes no data.`);
  }
  const parsed = parseValue(schema, data);
  if (parsed.error === undefined) return parsed.value;
  const empty = data == null ? parseValue(schema, {}) : parsed;
  if (empty.error === undefined) return empty.value;
  throw new Problem("invalid_event", `${what} is not valid: ${parsed.error}`);
}

/** What was written, for storing beside its parsed result. Undefined if the two are the same. */
export function writtenIfOther(written: unknown, parsed: unknown): unknown {
  if (parsed === undefined) return undefined;
  // A schema may make something of nothing, and `null` records that nothing was written.
  const sealed = seal(written ?? null);
  return sameValue(sealed, parsed) ? undefined : sealed;
}

export { describeIssues, parseBriefly } from "./schemas.ts";
