/** When a schedule's occurrences fall. Everything here is pure. */
import { Cron } from "croner";
import { z } from "zod";
import { type Duration, describeIssues, messageOf, Problem, toMs } from "../agent/engine.ts";

const MIN_INTERVAL_MS = 100;
/** How many missed occurrences are made up for at most. */
export const MAX_CATCH_UP = 100;
/** An occurrence that is found later than this counts as missed. */
const GRACE_MS = 60_000;

export interface TimingOptions {
  /** Five fields, or six with seconds first. */
  readonly cron?: string;
  /** An IANA name. The default is UTC. */
  readonly timeZone?: string;
  readonly every?: Duration;
  /** A date, or ISO 8601 text with an offset. */
  readonly at?: string | Date;
}

export type Timing =
  { readonly cron: string; readonly timeZone: string } | { readonly everyMs: number } | { readonly at: number };

export const policies = z.object({
  missed: z.enum(["latest", "skip", "all"]).default("latest"),
  overlap: z.enum(["skip", "queue", "allow", "replace"]).default("skip"),
});

export type SchedulePolicies = z.output<typeof policies>;

export const invalid = (message: string): Problem => new Problem("invalid_request", message);

export function schedulePolicies(given: Partial<SchedulePolicies>): SchedulePolicies {
  const parsed = policies.safeParse(given);
  if (!parsed.success) throw invalid(describeIssues(parsed.error));
  return parsed.data;
}

export function parseTiming({ cron, timeZone, every, at }: TimingOptions): Timing {
  if ([cron, every, at].filter((given) => given !== undefined).length !== 1)
    throw invalid("Give exactly one of `cron`, `every` and `at`.");
  if (at !== undefined) {
    const time =
      at instanceof Date || z.iso.datetime({ offset: true }).safeParse(at).success ? +new Date(at) : Number.NaN;
    if (Number.isNaN(time)) throw invalid('`at` must be a time with its offset, such as "2030-05-01T09:00:00+02:00".');
    return { at: time };
  }
  try {
    if (every !== undefined) {
      const everyMs = Math.round(toMs(every, "`every`"));
      if (everyMs < MIN_INTERVAL_MS || everyMs > 1e13)
        throw new Error(`\`every\` is from ${MIN_INTERVAL_MS} ms to 300 years.`);
      return { everyMs };
    }
    const timing = { cron: (cron as string).trim(), timeZone: timeZone ?? "UTC" };
    // The library would take a date for a pattern.
    if (timing.cron.includes(":")) throw new Error("`cron` is not a pattern. For one time, use `at`.");
    Intl.DateTimeFormat("en", { timeZone: timing.timeZone });
    if (nextAfter(timing, 0, 0) === undefined) throw new Error(`The pattern "${timing.cron}" never matches.`);
    return timing;
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

function cronOf({ cron, timeZone }: { cron: string; timeZone: string }): Cron {
  return new Cron(cron, { timezone: timeZone });
}

/** The first occurrence later than `after`. Intervals count from `anchor`. */
export function nextAfter(timing: Timing, anchor: number, after: number): number | undefined {
  if ("at" in timing) return timing.at > after ? timing.at : undefined;
  if ("cron" in timing) return cronOf(timing).nextRun(new Date(after))?.getTime();
  return anchor + (Math.floor((after - anchor) / timing.everyMs) + 1) * timing.everyMs;
}

/** Up to `count` occurrences from `first` on, and none later than `until`. */
export function occurrences(
  timing: Timing,
  anchor: number,
  first: number | undefined,
  count: number,
  until = Number.POSITIVE_INFINITY,
): number[] {
  const found: number[] = [];
  for (let at = first; at !== undefined && at <= until && found.length < count; at = nextAfter(timing, anchor, at))
    found.push(at);
  return found;
}

/** The occurrences from `first` up to `now` that the policy runs. Its cost does not grow with the time lost. */
export function dueAt(
  timing: Timing,
  anchor: number,
  first: number,
  now: number,
  missed: SchedulePolicies["missed"],
): number[] {
  const kept = missed === "all" ? MAX_CATCH_UP : 1;
  let due = occurrences(timing, anchor, first, kept + 1, now);
  if (due.length > kept && !("at" in timing)) {
    const back =
      "cron" in timing
        ? cronOf(timing)
            .previousRuns(kept + 1, new Date(now))
            .at(-1)
            ?.getTime()
        : now - kept * timing.everyMs;
    const from = nextAfter(timing, anchor, Math.max(first, back ?? first) - 1);
    due = occurrences(timing, anchor, from, 2 * MAX_CATCH_UP, now).slice(-kept);
  }
  return missed === "skip" ? due.filter((at) => now - at <= GRACE_MS) : due;
}
