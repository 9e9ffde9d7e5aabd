/**
 * The arithmetic of a budget. A node does not ask for each model call: it draws an allotment, serves calls from that,
 * and reports what they used. What is spent and what all nodes hold never exceeds the limit, so the limit is hard.
 */
import { z } from "zod";
import { type Amounts, combine, fits, type Limits, limits, MEASURES, NOTHING, sum } from "./limits.ts";

/** An allotment that its node has not renewed for this long counts as spent. */
export const HOLD_MS = 60_000;
/** The largest part of what is free that one node gets for calls that have not asked yet. */
const SPARE_SHARE = 1 / 16;

export const amounts = z.custom<Amounts>();

/** What a budget is. Every request carries it, so that the first can start the budget and a deploy can change it. */
export const terms = z.object({ of: z.string(), limits, resetsAt: z.number().optional() });
export type Terms = z.output<typeof terms>;

export const draw = terms.extend({
  /** The process, a dot, and its account. */
  holder: z.string(),
  /** No other process uses this store, so any other process that holds something has stopped. */
  sole: z.literal(true).optional(),
  /** What was spent before the budget had a session. It counts only in the request that starts the session. */
  opening: amounts.optional(),
  /** What the holder was granted last time, and what its calls have used since. */
  had: amounts.optional(),
  used: amounts.optional(),
  /** The worst case of its calls that are under way, which it keeps whatever is left. */
  keep: amounts.optional(),
  /** The worst case of its next call. It is granted nothing new unless that much is free. */
  next: amounts.optional(),
  /** What its waiting calls need, and what it would like for later ones. */
  need: amounts.optional(),
  spare: amounts.optional(),
});
export type Draw = z.output<typeof draw>;

export interface Drawn {
  readonly held?: Amounts;
  /** Part of `held` is for later calls. */
  readonly spare?: true;
  /** The limit less what is spent. A call that needs more has to wait for a top-up. */
  readonly left: Limits;
  /** How often the budget has woken its waiters. */
  readonly round: number;
}

export const ledger = z.object({
  limits: limits.default({}),
  added: amounts.default(NOTHING),
  spent: amounts.default(NOTHING),
  held: z.record(z.string(), z.object({ amount: amounts, until: z.number() })).default({}),
  /** The part of `spent` that came from allotments which ran out. A holder that turns out to be alive gets it back. */
  lapsed: amounts.optional(),
});
export type Ledger = z.output<typeof ledger>;

export function leftIn({ limits: given, added, spent }: Ledger): Limits {
  const limited = MEASURES.filter((measure) => given[measure] !== undefined);
  return Object.fromEntries(
    limited.map((measure) => [measure, (given[measure] ?? 0) + added[measure] - spent[measure]]),
  );
}

export function applyDraw(before: Ledger, request: Draw, now: number): { ledger: Ledger; drawn: Omit<Drawn, "round"> } {
  const { holder, had = NOTHING, used = NOTHING, keep = NOTHING, next, need = NOTHING } = request;
  const process = holder.slice(0, holder.indexOf(".") + 1);
  const held: Ledger["held"] = {};
  let lost = NOTHING;
  for (const [other, hold] of Object.entries(before.held)) {
    if (other === holder) continue;
    if (hold.until > now && (!request.sole || other.startsWith(process))) held[other] = hold;
    else lost = sum(lost, hold.amount);
  }
  const refund = before.held[holder] ? NOTHING : combine(had, before.lapsed ?? NOTHING, Math.min);
  const change = combine(lost, refund, minus);
  const lapsed = sum(before.lapsed ?? NOTHING, change);
  const ledger = {
    limits: request.limits,
    added: before.added,
    spent: sum(before.spent, used, change),
    held,
    lapsed: fits(lapsed, NOTHING) ? undefined : lapsed,
  };

  const left = leftIn(ledger);
  const taken = sum(keep, ...Object.values(held).map(({ amount }) => amount));
  const free = combine({ ...UNLIMITED, ...left }, taken, minus);
  const granted = next && fits(next, free) ? combine(need, free, Math.min) : undefined;
  const spare = granted && spareOf(request, combine(free, granted, minus));
  const amount = sum(keep, granted ?? NOTHING, spare ?? NOTHING);
  if (fits(amount, NOTHING)) return { ledger, drawn: { left } };
  held[holder] = { amount, until: now + HOLD_MS };
  return { ledger, drawn: { held: amount, spare: spare && true, left } };
}

const UNLIMITED: Amounts = { tokens: Infinity, money: Infinity, turns: Infinity };

function minus(from: number, amount: number): number {
  return from - amount;
}

/** Nothing, unless it is enough for a whole call. So the last calls that a budget allows are counted one by one. */
function spareOf({ spare, next }: Draw, free: Amounts): Amounts | undefined {
  if (!spare || !next) return undefined;
  const most = combine(spare, free, (wanted, available) => Math.min(wanted, available * SPARE_SHARE));
  const whole = { tokens: Math.floor(most.tokens), money: most.money, turns: Math.floor(most.turns) };
  return fits(next, whole) ? whole : undefined;
}
