import { LRUCache } from "lru-cache";
import { z } from "zod";
import { type Clock, monotonicMs } from "../../actors/clock.ts";
import { DefinitionError, Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import { describeIssues } from "../../machines/schemas.ts";

const REMEMBERED = 100_000;

const rate = z.strictObject({ perSecond: z.number().positive(), burst: z.number().min(1).optional() });

/** `burst` is how many events may come at once. The default is one second's worth. */
export type RateLimit = z.output<typeof rate>;

/** How many events one node takes. Past a limit the answer is 429. The app's own events are not counted. */
export interface RateLimits {
  readonly perTenant?: RateLimit | ((tenant: string) => RateLimit | undefined);
  readonly perCaller?: RateLimit | ((caller: Caller) => RateLimit | undefined);
}

const limit = z.union([rate, z.custom((value) => typeof value === "function")]).optional();
const rateLimits = z.strictObject({ perTenant: limit, perCaller: limit });

const UNIT_SECONDS = { s: 1, m: 60, h: 3_600 } as const;

/** Reads `TROUPE_TENANT_RATE` and `TROUPE_CALLER_RATE`. With "600/m", all 600 may come at once. */
export function rateLimitsFrom(env: NodeJS.ProcessEnv): RateLimits {
  const read = (name: string): RateLimit | undefined => {
    const setting = env[name]?.trim();
    if (!setting) return undefined;
    const [, count, unit] = /^([1-9]\d*)\/([smh])$/.exec(setting) ?? [];
    if (!count)
      throw new Error(`${name} is "${setting}". Give a number of events and a unit, such as 20/s, 600/m or 5000/h.`);
    return { perSecond: Number(count) / UNIT_SECONDS[unit as keyof typeof UNIT_SECONDS], burst: Number(count) };
  };
  return { perTenant: read("TROUPE_TENANT_RATE"), perCaller: read("TROUPE_CALLER_RATE") };
}

/** Keeps, for each tenant and caller, the time by which its events so far would have been spread at its rate. */
export class RateLimiter {
  readonly #limits: RateLimits;
  readonly #clock: Clock;
  #busyUntil: LRUCache<string, number> | undefined;

  constructor(limits: RateLimits, clock: Clock) {
    const parsed = rateLimits.safeParse(limits);
    if (!parsed.success) throw new DefinitionError(`\`rateLimits\` is not valid: ${describeIssues(parsed.error)}`);
    this.#limits = limits;
    this.#clock = clock;
  }

  /** Counts one event, unless it is refused. A caller's refused events do not use up their tenant's rate. */
  take(caller: Caller): Problem | undefined {
    const { perTenant, perCaller } = this.#limits;
    if (!perTenant && !perCaller) return undefined;
    const { tenant, sub } = caller;
    const applying = [
      ["You have", JSON.stringify([tenant, sub]), typeof perCaller === "function" ? perCaller(caller) : perCaller],
      ["Your tenant has", JSON.stringify(tenant), typeof perTenant === "function" ? perTenant(tenant) : perTenant],
    ] as const;
    this.#busyUntil ??= new LRUCache({ max: REMEMBERED });
    const nowMs = monotonicMs(this.#clock);
    const counted: [string, number][] = [];
    for (const [who, key, given] of applying) {
      if (!given) continue;
      const { perSecond, burst = Math.max(1, perSecond) } = given;
      const fromMs = Math.max(nowMs, this.#busyUntil.get(key) ?? nowMs);
      const retryAfterMs = Math.round(fromMs - nowMs - ((burst - 1) * 1_000) / perSecond);
      if (retryAfterMs > 0)
        return new Problem("overloaded", `${who} sent too many events. Slow down.`, { retryAfterMs });
      counted.push([key, fromMs + 1_000 / perSecond]);
    }
    for (const [key, untilMs] of counted) this.#busyUntil.set(key, untilMs);
    return undefined;
  }
}
