/** Making and steering schedules while the app runs. The HTTP routes and an agent's own tools both come here. */

import { z } from "zod";
import { idOf, relayed } from "../agent/assignments/assignment.ts";
import {
  adminService,
  type Caller,
  type Duration,
  describeIssues,
  type Gateway,
  type ListOptions,
  Problem,
  parseValue,
  type Runtime,
  sameValue,
  seal,
  stateName,
  systemCaller,
  toMs,
} from "../agent/engine.ts";
import type { AnyEventData, ApprovalRule } from "../agent/tool.ts";
import { checkMayRun } from "./identity.ts";
import { addWithin } from "./quota.ts";
import { ownedBy } from "./schedule-session.ts";
import {
  detailsOf,
  type outlineOf,
  SCHEDULE,
  SCHEDULES,
  type ScheduleState,
  type ScheduleTerms,
} from "./schedule-state.ts";
import { invalid, nextAfter, occurrences, parseTiming, policies } from "./timing.ts";
import type { ScheduleTrigger } from "./trigger.ts";

const MAX_PER_PERSON = 100;

/** Rules for the schedules that are made at run time. */
export interface ScheduleRules<Role extends string = string, Event extends string = string, Data = AnyEventData> {
  /** The shortest time between two occurrences. The default is a minute. */
  readonly minInterval?: Duration;
  /** Needed before the agent makes one. With it, they cannot be made through the API. */
  readonly approval?: ApprovalRule<ScheduleProposal, Role, Event, Data>;
}

type ScheduleProposal = Readonly<Pick<NewSchedule, "name" | keyof typeof timingFields> & { instruction: string }>;

export const scheduleName = z.string().regex(/^[A-Za-z][\w-]{0,62}$/, "Use a letter, then letters, digits, _ and -.");

export const timingFields = {
  cron: z.string().max(200).optional().describe('Five fields, such as "0 9 * * 1-5".'),
  timeZone: z
    .string()
    .max(64)
    .optional()
    .describe('For cron: an IANA name, such as "Europe/Paris". The default is UTC.'),
  every: z.string().max(32).optional().describe('An interval, such as "2h".'),
  at: z.string().max(64).optional().describe("One time, in ISO 8601 with an offset."),
};

export const newSchedule = z.strictObject({
  agent: z.string().min(1).max(64),
  name: scheduleName,
  instruction: z.string().min(1).max(16_000).optional(),
  input: z.unknown().optional(),
  whenUnsure: z.enum(["ask", "decline", "proceed"]).optional(),
  ...timingFields,
  ...policies.shape,
});

export type NewSchedule = z.input<typeof newSchedule>;
export type ScheduleSummary = ReturnType<typeof outlineOf> & { readonly id: string };
export type ScheduleDetails = ReturnType<typeof detailsOf> & { readonly id: string; readonly instruction?: string };
export type ScheduleAction = "pause" | "resume" | "runNow" | "renew" | "delete";

export const scheduleId = (agent: string, name: string, owner?: string): string =>
  owner === undefined ? `${agent}.${name}` : `${agent}.${name}.${idOf(owner).slice(0, 16)}`;

/** What one caller can do with schedules: their own, or as an operator, all of their tenant's. */
export class Schedules {
  readonly #gateway: Gateway;
  readonly #caller: Caller;

  constructor(gateway: Gateway, caller: Caller) {
    this.#gateway = gateway;
    this.#caller = caller;
  }

  /** Its runs act for the caller. It replaces one of theirs with the same agent and name. The options are for the agent's own tool. */
  async create(request: NewSchedule, { approved = false, parsed: inputParsed = false } = {}): Promise<ScheduleDetails> {
    const parsed = newSchedule.safeParse(request);
    if (!parsed.success) throw invalid(`The schedule is not valid: ${describeIssues(parsed.error)}`);
    const { cron, timeZone, every, at, ...rest } = parsed.data;
    const { sub, roles, tenant, claims } = this.#caller;
    const timing = parseTiming({ cron, timeZone, every: every as Duration, at });
    const asked = { ...rest, timing, parsed: inputParsed, runAs: { sub, roles, tenant, claims } };
    const terms: ScheduleTerms = { ...asked, input: await this.#check(asked, approved), parsed: true };
    const id = scheduleId(terms.agent, terms.name, sub);
    const existing = async (): Promise<string[]> => {
      const { entries } = await this.#gateway.list(systemCaller(tenant), ownedBy(sub), { limit: MAX_PER_PERSON });
      return entries.map(({ session }) => session);
    };
    const quota = { tenant, key: ownedBy(sub), limit: MAX_PER_PERSON, existing };
    if (!(await addWithin(this.#gateway, quota, id, () => define(this.#gateway, relayed(this.#caller), id, terms))))
      throw new Problem("not_possible", `One person can have ${MAX_PER_PERSON} schedules. Delete one first.`);
    return this.get(id);
  }

  async list(options: ListOptions = {}): Promise<{ schedules: ScheduleSummary[]; next?: string }> {
    const { tenant, sub } = this.#caller;
    const { entries, next } = this.#operates
      ? await this.#gateway.list({ ...this.#caller, roles: ["operator"] }, SCHEDULES, options)
      : await this.#gateway.list(systemCaller(tenant), ownedBy(sub), options);
    return {
      schedules: entries.map(({ session, summary }) => ({ ...(summary as ScheduleSummary), id: session })),
      next,
    };
  }

  /** With its next `count` occurrences. It wakes no session. */
  async get(id: string, count?: number): Promise<ScheduleDetails> {
    const { state, data, owns } = await this.#find(id);
    return { id, ...detailsOf(state, data, count), instruction: owns ? data.terms?.instruction : undefined };
  }

  async act(id: string, action: ScheduleAction, key?: string): Promise<void> {
    const { data, owns } = await this.#find(id);
    if (action === "renew") {
      if (!owns) throw new Problem("forbidden", "Only the person who made a schedule can renew it.");
      const { agent, input, parsed } = data.terms as ScheduleTerms;
      await checkMayRun(this.#gateway, this.#caller, agent, { input, parsed });
    }
    await this.#gateway.send(relayed(this.#caller), { agent: SCHEDULE, session: id }, { type: action }, { key });
  }

  async #find(id: string): Promise<{ state: string; data: ScheduleState; owns: boolean }> {
    const stored = await this.#gateway
      .require(adminService)
      .peek({ tenant: this.#caller.tenant, agent: SCHEDULE, session: id });
    const data = stored?.state as ScheduleState | undefined;
    const owns = data?.terms?.declaredIn === undefined && data?.terms?.runAs?.sub === this.#caller.sub;
    const state = stored && stateName(stored.value);
    if (!data || !state || state === "deleted" || !(owns || this.#operates))
      throw new Problem("not_found", "There is no such schedule, or it is not yours.");
    return { state, data, owns };
  }

  get #operates(): boolean {
    return this.#caller.system === true || this.#caller.roles.includes("operator");
  }

  /** Returns the input as the agent's schema parsed it. */
  async #check(
    { agent, input, parsed, instruction, timing, runAs }: ScheduleTerms,
    approved: boolean,
  ): Promise<unknown> {
    const runtime = this.#gateway;
    const definition = await runtime
      .require(adminService)
      .definitionOf({ tenant: this.#caller.tenant, agent, session: "" });
    const fits = definition.input && (parsed ? { value: input } : parseValue(definition.input, input));
    const value = fits?.error === undefined ? fits?.value : undefined;
    await checkMayRun(runtime, runAs as Caller, agent, { input: value, parsed: true });
    if (!definition.events.has("work.assigned")) throw invalid(`"${agent}" is neither an agent nor a workflow.`);
    if (fits?.error !== undefined) throw invalid(`The input is not valid: ${fits.error}`);
    if (!fits && input !== undefined) throw invalid(`"${agent}" takes no input.`);
    if (!fits && !instruction && definition.events.has("message"))
      throw invalid("The schedule needs an `instruction`.");
    const rules = (definition as { config?: { schedules?: boolean | ScheduleRules } }).config?.schedules;
    const { minInterval = "1m", approval } = typeof rules === "object" ? rules : ({} as ScheduleRules);
    if (rules === false || (approval && !approved))
      throw new Problem("forbidden", `Schedules for "${agent}" cannot be made this way.`);
    const now = runtime.clock.now();
    const times = occurrences(timing, now, nextAfter(timing, now, now), 100);
    if (times.length === 0) throw invalid(`That time has passed. It is now ${new Date(now).toISOString()}.`);
    const minMs = toMs(minInterval, "`minInterval`");
    if (times.some((time, at) => time - (times[at - 1] ?? Number.NEGATIVE_INFINITY) < minMs))
      throw invalid(`Occurrences must be at least ${minMs / 1000} seconds apart.`);
    return value;
  }
}

async function define(gateway: Gateway, caller: Caller, session: string, terms: ScheduleTerms): Promise<void> {
  const start = { input: {} };
  await gateway.send(caller, { agent: SCHEDULE, session }, { type: "define", data: terms }, { start });
}

/** Brings the stored schedule into line with the code. Any number of nodes may do so, any number of times. */
export async function declare(runtime: Runtime, agent: string, name: string, trigger: ScheduleTrigger): Promise<void> {
  const { timing, instruction, input, session, join, whenUnsure, missed, overlap, tenant = "default" } = trigger;
  const runAs = trigger.runAs && { ...trigger.runAs, tenant };
  const declaredIn = runtime.definitions.get(agent)?.root.version ?? 1;
  const terms = {
    agent,
    name,
    timing,
    instruction,
    input,
    session,
    join,
    whenUnsure,
    missed,
    overlap,
    runAs,
    declaredIn,
  };
  const id = scheduleId(agent, name);
  const stored = await runtime.admin.peek({ tenant, agent: SCHEDULE, session: id });
  const same = sameValue((stored?.state as ScheduleState | undefined)?.terms, seal(terms));
  if (!same || stored?.value === "deleted") await define(runtime, systemCaller(tenant), id, terms);
}
