/** How an approval is asked for, in a tool, a workflow's step or a policy's answer. */
import { checkOptions, checkSynchronous, DefinitionError, type Duration, hint, optionsOf, toMs } from "../engine.ts";

/** The data of each event by its name, for a tool that is written apart from any agent. */
export type AnyEventData = Readonly<Record<string, Readonly<Record<string, unknown>>>>;

/** An event that invalidates an approval: always, or when its data and the call's input say so. */
export type Invalidation<Input = never, Event extends string = string, Data = AnyEventData> =
  | Event
  | (Event extends keyof Data ? { readonly event: Event; when(data: Data[Event], input: Input): boolean } : never);

export interface Escalation<Role extends string = string> {
  /** How long the approval waits for the roles in `from` alone. */
  readonly after: Duration;
  /** The roles that can also decide it from then on. */
  readonly to: readonly Role[];
}

export interface ApprovalRule<
  Input = never,
  Role extends string = string,
  Event extends string = string,
  Data = AnyEventData,
> {
  /** The roles that see the approval and may decide it. */
  readonly from: readonly Role[];
  /** How many different people must approve. The default is 1; one rejection is enough. */
  readonly quorum?: number;
  readonly expiresAfter?: Duration;
  readonly escalate?: Escalation<Role>;
  readonly invalidatedBy?: readonly Invalidation<Input, Event, Data>[];
  /** Bars whoever asked for the call, or edited it, from voting. */
  readonly notRequester?: boolean;
  /** Asks for approval only of some inputs. */
  when?(input: Input): boolean;
}

const RULE_OPTIONS = optionsOf<ApprovalRule>({
  from: true,
  quorum: true,
  expiresAfter: true,
  escalate: true,
  invalidatedBy: true,
  notRequester: true,
  when: true,
});

/** Throws a `DefinitionError` for a rule that would not do what it seems to say. */
export function checkApproval(owner: string, rule: ApprovalRule): void {
  checkOptions(`${owner}: \`approval\``, rule, RULE_OPTIONS);
  const { from, quorum = 1, expiresAfter, escalate, invalidatedBy = [], notRequester = false, when } = rule;
  const refuse = (why: string): never => {
    throw new DefinitionError(`${owner}: ${why}`);
  };
  if (!isNames(from)) refuse("an approval needs `from`, a list of roles.");
  if (!Number.isInteger(quorum) || quorum < 1) refuse("a quorum is a whole number from 1.");
  if (typeof notRequester !== "boolean") refuse("`notRequester` is true or false.");
  checkSynchronous(`${owner}: the approval's \`when\``, when);
  const expiresMs = expiresAfter === undefined ? Infinity : toMs(expiresAfter, `${owner}: \`expiresAfter\``);
  if (escalate !== undefined) {
    checkOptions(`${owner}: \`escalate\``, escalate, ["after", "to"]);
    if (!isNames(escalate.to)) refuse("`escalate` needs `to`, a list of roles.");
    if (toMs(escalate.after, `${owner}: \`escalate.after\``) >= expiresMs)
      refuse("the approval would expire before it is escalated.");
  }
  if (!Array.isArray(invalidatedBy)) refuse("`invalidatedBy` is a list of events.");
  for (const entry of invalidatedBy) {
    if (typeof entry === "string") continue;
    checkOptions(`${owner}: an entry of \`invalidatedBy\``, entry, ["event", "when"]);
    if (typeof entry.event !== "string" || !entry.when) refuse("an entry of `invalidatedBy` needs `event` and `when`.");
    checkSynchronous(`${owner}: the \`when\` of "${entry.event}"`, entry.when);
  }
}

/** Throws a `DefinitionError` if the rule names a role or an event that the agent does not have. */
export function checkApprovalNames(
  owner: string,
  rule: ApprovalRule,
  { roles, events }: { readonly roles: readonly string[]; readonly events: readonly string[] },
): void {
  const role = approversOf(rule).find((named) => !roles.includes(named));
  if (role !== undefined)
    throw new DefinitionError(`${owner}: "${role}" is not one of its roles. ${hint(role, roles)}`);
  const event = rule.invalidatedBy?.map(eventName).find((type) => !events.includes(type));
  if (event === undefined) return;
  throw new DefinitionError(
    `${owner} is invalidated by "${event}", which is not among the agent's \`events\`. ${hint(event, events)}`,
  );
}

/** Every role that may come to decide it. */
export function approversOf({ from, escalate }: ApprovalRule): string[] {
  return [...from, ...(escalate?.to ?? [])];
}

export function eventName(invalidation: Invalidation): string {
  return typeof invalidation === "string" ? invalidation : invalidation.event;
}

function isNames(list: unknown): boolean {
  return Array.isArray(list) && list.length > 0 && list.every((name) => typeof name === "string");
}
