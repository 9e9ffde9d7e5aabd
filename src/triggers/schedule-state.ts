import { z } from "zod";
import type { WhenUnsure } from "../agent/assignments/assignment.ts";
import type { Caller, Step } from "../agent/engine.ts";
import { occurrences, type SchedulePolicies, type Timing } from "./timing.ts";

export const SCHEDULE = "_schedule";
/** The list of all schedules, which operators read. */
export const SCHEDULES = "schedules";

export interface ScheduleTerms extends SchedulePolicies {
  readonly agent: string;
  readonly name: string;
  readonly timing: Timing;
  readonly instruction?: string;
  readonly input?: unknown;
  /** The agent's schema has run on `input`, so every occurrence takes it as it is. */
  readonly parsed?: boolean;
  readonly session?: string;
  readonly join?: boolean;
  readonly whenUnsure?: WhenUnsure;
  /** Left out for a trigger in code that names nobody. */
  readonly runAs?: Caller;
  /** The version of the agent whose code declares it; left out for one that was made at run time. */
  readonly declaredIn?: number;
}

export interface Occurrence {
  readonly id: string;
  readonly scheduledFor: number;
  /** Set once it is assigned. */
  readonly session?: string;
}

export interface PastOccurrence {
  readonly scheduledFor: number;
  readonly session?: string;
  readonly outcome: "completed" | "failed" | "declined" | "cancelled" | "skipped" | "missed" | "refused";
  /** Why the schedule did not start it. */
  readonly reason?: string;
}

export const scheduleState = z.object({
  terms: z.custom<ScheduleTerms>().optional(),
  anchor: z.number().default(0),
  nextAt: z.number().optional(),
  waitMs: z.number().optional(),
  /** The latest time that has been dealt with, so that no change of terms or of the clock repeats one. */
  firedUpTo: z.number().default(0),
  /** Each has the time at which it was `assigned` to its session, once it was. */
  running: z.array(z.custom<Occurrence & { readonly assigned?: number }>()).default([]),
  queued: z.array(z.custom<Occurrence>()).default([]),
  recent: z.array(z.custom<PastOccurrence>()).default([]),
  lastSuccess: z.number().optional(),
  /** The run that has kept later occurrences from starting for a long time. */
  heldUpBy: z.string().optional(),
  /** Why the latest occurrence was refused, until another starts. */
  refusal: z.string().optional(),
  undeclaredSince: z.number().optional(),
  /** When its owner last showed their roles, and until when those count if nobody can re-check them. */
  confirmedAt: z.number().optional(),
  lapsesAt: z.number().optional(),
  reminded: z.boolean().optional(),
});

export type ScheduleState = z.output<typeof scheduleState>;
export type ScheduleStep = Step<ScheduleState>;

export const termsOf = (step: ScheduleStep): ScheduleTerms => step.state.terms as ScheduleTerms;
export const iso = (at: number): string => new Date(at).toISOString();

/** What operators and the schedule's owner see alike. It holds no content. */
export function outlineOf(state: string, { terms, nextAt, lastSuccess, lapsesAt }: ScheduleState) {
  const { agent, name, timing, missed, overlap, runAs, declaredIn } = terms as ScheduleTerms;
  return {
    agent,
    name,
    state,
    ...("at" in timing ? { at: iso(timing.at) } : timing),
    missed,
    overlap,
    runAs: runAs?.sub,
    declared: declaredIn !== undefined,
    nextAt: state === "active" && nextAt !== undefined ? iso(nextAt) : undefined,
    lastSuccess: lastSuccess === undefined ? undefined : iso(lastSuccess),
    lapsesAt: lapsesAt === undefined ? undefined : iso(lapsesAt),
  };
}

export function detailsOf(state: string, data: ScheduleState, count = 5) {
  const { terms, anchor, nextAt, running, queued, recent } = data;
  const dated = <T extends { scheduledFor: number }>(entry: T) => ({ ...entry, scheduledFor: iso(entry.scheduledFor) });
  return {
    ...outlineOf(state, data),
    next: state === "active" ? occurrences((terms as ScheduleTerms).timing, anchor, nextAt, count).map(iso) : [],
    running: running.map(({ scheduledFor, session }) => dated({ scheduledFor, session })),
    queued: queued.length,
    recent: recent.map(dated),
  };
}
