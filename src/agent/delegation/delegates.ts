/** Whom a session may hand work to: agents and workflows, given as themselves or, for recursion, by name. */
import { z } from "zod";
import { checkOptions, optionsOf } from "../../machines/strict-options.ts";
import { type AnyItemKind, DefinitionError, type SessionDefinition } from "../engine.ts";
import { type AnyEventData, type ApprovalRule, eventName, type Tools } from "../tool.ts";

export interface DelegateOptions<Role extends string = string, Event extends string = string, Data = AnyEventData> {
  /** The conversation goes on, and the agent is told the result when it comes. The default is to wait. */
  readonly background?: boolean;
  /** Needed before the child starts. */
  readonly approval?: ApprovalRule<Readonly<Record<string, unknown>>, Role, Event, Data>;
  /** What the model reads about it. The default is the child's own description. */
  readonly description?: string;
}

export type Delegate<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> = SessionDefinition | string | ({ readonly agent: SessionDefinition | string } & DelegateOptions<Role, Event, Data>);

/** What delegation reads of an agent's or a workflow's config. */
export interface Party {
  readonly name: string;
  readonly description?: string;
  readonly input?: z.ZodType;
  readonly events?: Readonly<Record<string, unknown>>;
  readonly tools?: Tools;
  readonly mcp?: Readonly<
    Record<string, { readonly tools: Readonly<Record<string, Pick<DelegateOptions, "approval">>> }>
  >;
  readonly remoteAgents?: Readonly<Record<string, { readonly approval?: ApprovalRule }>>;
  readonly schedules?: boolean | { readonly approval?: ApprovalRule };
  readonly items?: readonly AnyItemKind[];
  readonly policy?: unknown;
  readonly subagents?: readonly Delegate[];
  readonly workflows?: readonly Delegate[];
}

export interface Child extends DelegateOptions {
  readonly party: Party;
  /** Left out for one that was given by name. */
  readonly definition?: SessionDefinition;
}

export const TASK_INPUT = z.object({
  task: z.string().min(1).describe("What to do, with all that is needed for it. It sees nothing else."),
});

export function partyOf(definition: SessionDefinition, owner: string): Party {
  if (definition?.kinds && "config" in definition) return definition.config as Party;
  throw new DefinitionError(`"${owner}" can delegate only to what defineAgent or defineWorkflow return, or to a name.`);
}

type Entry = Exclude<Delegate, SessionDefinition | string>;

const ENTRY_OPTIONS = optionsOf<Entry>({ agent: true, background: true, approval: true, description: true });

function entriesOf({ name, subagents = [], workflows = [] }: Party): Entry[] {
  if (!Array.isArray(subagents) || !Array.isArray(workflows))
    throw new DefinitionError(`"${name}": \`subagents\` and \`workflows\` are lists.`);
  return [...subagents, ...workflows].map((entry: Delegate) => {
    if (typeof entry !== "object" || entry === null) return { agent: entry };
    if ("kinds" in entry) {
      // `{ ...payer, approval }` looks like an entry, and would start the child with no approval.
      const misplaced = ["approval", "background"].find((option) => option in entry);
      if (misplaced) throw new DefinitionError(`"${name}": write \`{ agent: ${entry.name}, ${misplaced} }\`.`);
      return { agent: entry };
    }
    checkOptions(`An entry of the \`subagents\` or \`workflows\` of "${name}"`, entry, ENTRY_OPTIONS);
    return entry;
  });
}

/** Every party that can be reached from these by reference, by name. */
export function partiesFrom(roots: readonly Party[]): Map<string, Party> {
  const found = new Map(roots.map((party) => [party.name, party]));
  for (const party of found.values()) {
    for (const { agent } of entriesOf(party)) {
      const child = typeof agent === "string" ? undefined : partyOf(agent, party.name);
      if (child && !found.has(child.name)) found.set(child.name, child);
    }
  }
  return found;
}

/** Until the app is known, `strict` is false and a name that cannot be found yet is passed over. */
export function childrenOf(party: Party, known: ReadonlyMap<string, Party>, strict: boolean): Child[] {
  return entriesOf(party).flatMap(({ agent, ...options }): Child[] => {
    if (typeof agent !== "string") return [{ ...options, party: partyOf(agent, party.name), definition: agent }];
    const named = known.get(agent);
    if (!named && strict)
      throw new DefinitionError(`"${party.name}" delegates to "${agent}", which is not in the app.`);
    return named ? [{ ...options, party: named }] : [];
  });
}

/** The events that its capabilities list under `invalidatedBy`. */
export function namedInvalidators(party: Party): string[] {
  const { tools = {}, mcp = {}, remoteAgents = {}, schedules } = party;
  const remote = Object.values(mcp).flatMap((server) => Object.values(server?.tools ?? {}));
  const scheduling = typeof schedules === "object" ? [schedules] : [];
  return [
    ...Object.values(tools),
    ...remote,
    ...Object.values(remoteAgents),
    ...entriesOf(party),
    ...scheduling,
  ].flatMap((capability) => capability?.approval?.invalidatedBy?.map(eventName) ?? []);
}

/** The events that its approvals, or items of its own kinds, answer to. A policy may name any. */
export function invalidatorsOf(party: Party, appPolicy: unknown): string[] {
  const { items = [], events = {}, policy } = party;
  if (policy || appPolicy) return Object.keys(events);
  return [...namedInvalidators(party), ...items.flatMap((kind) => [...kind.listens.keys()])].filter((type) =>
    Object.hasOwn(events, type),
  );
}

/** Every party that work can be handed to from this one, directly or not. */
export function descendantsOf(party: Party, known: ReadonlyMap<string, Party>): Party[] {
  const below = new Set(childrenOf(party, known, false).map((child) => child.party));
  for (const descendant of below) for (const child of childrenOf(descendant, known, false)) below.add(child.party);
  return [...below];
}
