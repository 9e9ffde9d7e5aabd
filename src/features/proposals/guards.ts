/**
 * Finds the guards of one path. They say what held in every run that took it, as narrowly as the runs allow: the values
 * that a field had, and for a number that separates paths, the range that it had. So whatever made another run go another
 * way is outside the guards, even if the runs do not show which of several fields it was.
 */
import { type Condition, holds, typeOf } from "../workflows/conditions.ts";
import { type Mapping, type Reference, referencesIn } from "../workflows/mappings.ts";
import { hasSource, type Observable, type Sample, valuesOf } from "./observables.ts";
import { distinct, keyOf } from "./trace.ts";

const MAX_CHOICES = 12;
const MAX_COMPARED = 12;
const MAX_VALUE_CHARS = 200;
/** In fewer runs than this, too much stays the same by chance to say what made another run go another way. */
export const SOLID_RUNS = 8;

/** A reason that fewer runs share may be a coincidence. One such is believed for every `RUNS_PER_THIN_REASON` runs. */
const SHARED_BY = 3;
const RUNS_PER_THIN_REASON = 7;

const ID_NAME =
  /((^|[^a-z])(id|no|ref|key|at|on)|[a-z](Id|ID|No|Ref|Key|At|On))s?$|(uuid|number|name|email|phone|address|url|token|date|time|timestamp)s?$/;
const isIdName = (name: string): boolean => ID_NAME.test(name) || ID_NAME.test(name.toLowerCase());
const isDate = (value: unknown): boolean => typeof value === "string" && /^\d{4}-\d\d-\d\d/.test(value);

interface Candidate {
  readonly condition: Condition;
  /** It is a guard whether or not another run broke it. */
  readonly always?: boolean;
  /** Whether breaking it is enough to explain why a run went another way. The default is yes. */
  explains?(run: Sample, breakers: readonly Sample[]): boolean;
  /** A run that breaks it needs no other explanation. */
  settles?(run: Sample, breakers: readonly Sample[]): boolean;
}

export interface Guards {
  readonly all: readonly Condition[];
  /** Those that some other run broke. */
  readonly separating: readonly Condition[];
  /** Whether the guards account for all these runs going another way. */
  explain(runs: readonly Sample[]): boolean;
}

export function breaks(condition: Condition, run: Sample): boolean {
  return (referencesIn(condition) as Reference[]).every((ref) => hasSource(ref, run)) && !holds(condition, run);
}

/** `members` took the path, and `others` did not. */
export function guardsOf(
  observables: readonly Observable[],
  members: readonly Sample[],
  others: readonly Sample[],
): Guards {
  const fields = observables.filter(({ shape }) => !shape).map((observable) => fieldOf(observable, members, others));
  const ids = new Set(fields.filter(({ isId }) => isId).map(({ signature }) => signature));
  const usable = fields.filter(({ signature, varies, isId }) => !isId && !(varies && ids.has(signature)));
  const shapes = observables.flatMap(({ ref, each, shape }) =>
    shape ? { condition: { value: json(ref), each, ...shape }, always: true } : [],
  );
  const candidates: Candidate[] = [
    ...shapes,
    ...fields.flatMap((field) => (usable.includes(field) ? valueGuards(field) : [typeGuard(field)])),
    ...equalities(fields),
    ...comparisons(usable, members),
  ];
  const judged = candidates.map((candidate) => ({
    ...candidate,
    breakers: others.filter((run) => breaks(candidate.condition, run)),
  }));
  const isSettled = (run: Sample): boolean =>
    members.length >= SOLID_RUNS &&
    judged.some(({ settles, breakers }) => breakers.includes(run) && settles?.(run, breakers));
  const kept = judged.filter(({ always, breakers }) => always || breakers.some((run) => !isSettled(run)));
  return {
    all: kept.map(({ condition }) => condition),
    separating: kept.filter(({ breakers }) => breakers.length > 0).map(({ condition }) => condition),
    explain(runs) {
      const reasons = kept.map(({ breakers, explains }) => breakers.filter((run) => explains?.(run, breakers) ?? true));
      return thinReasonsFor(runs, reasons) <= Math.max(1, (members.length + runs.length) / RUNS_PER_THIN_REASON);
    },
  };
}

/** How many thinly supported reasons it takes to account for these runs. Each reason is the runs that it explains. */
function thinReasonsFor(runs: readonly Sample[], reasons: readonly (readonly Sample[])[]): number {
  if (runs.length === 0) return 0;
  const [best = []] = reasons
    .map((explained) => runs.filter((run) => explained.includes(run)))
    .sort((a, b) => b.length - a.length);
  if (best.length === 0) return Number.POSITIVE_INFINITY;
  return (
    Number(best.length < SHARED_BY) +
    thinReasonsFor(
      runs.filter((run) => !best.includes(run)),
      reasons,
    )
  );
}

const json = (value: unknown): Mapping => value as Mapping;

interface Field extends Observable {
  /** In the runs that took the path, and in the others that have it. */
  readonly own: readonly unknown[];
  readonly foreign: readonly unknown[];
  /** Equal for fields that had the same value in each run. */
  readonly signature: string;
  readonly varies: boolean;
  /** It takes few values, as a status does. */
  readonly isChoice: boolean;
  readonly isId: boolean;
}

function fieldOf(observable: Observable, members: readonly Sample[], others: readonly Sample[]): Field {
  const { ref, name } = observable;
  const own = members.flatMap((run) => valuesOf(observable, run));
  const foreign = others.flatMap((run) => valuesOf(observable, run)).filter((value) => value !== null);
  const all = [...own, ...foreign];
  const [kinds, varies] = [distinct(all).length, distinct(own).length > 1];
  const few =
    kinds <= Math.min(MAX_CHOICES, all.length / 2) || (!varies && own.length > 1 && kinds <= all.length / 2 + 1);
  const isChoice =
    own.every((value) => typeof value === "boolean") ||
    (few && own.every((value) => keyOf(value).length <= MAX_VALUE_CHARS));
  // What stays the same for one person may be their own, such as their account.
  const people = new Set([...members, ...others].map(({ trace }) => trace.by)).size;
  const looksLikeId = isIdName(name) || own.some((value) => typeof value === "string" && /^\S*[\d@]\S*$/.test(value));
  const personal = people <= 2 && (looksLikeId || (ref.$.startsWith("input") && !varies));
  const isId = own.some(isDate) || (isChoice ? personal : looksLikeId);
  return {
    ...observable,
    own,
    foreign,
    signature: keyOf(own.map(String)),
    varies,
    isChoice,
    isId: isId && !own.every((value) => typeof value === "boolean"),
  };
}

function typeGuard({ ref, each, own }: Field): Candidate {
  return { condition: { value: json(ref), each, type: distinct(own.map(typeOf)) }, always: true };
}

function valueGuards(field: Field): Candidate[] {
  const { ref, each, own, foreign, varies, isChoice } = field;
  const about = { value: json(ref), each };
  const seen = distinct(own);
  const repeats = (run: Sample, breakers: readonly Sample[]): boolean =>
    breakers.some((other) => other !== run && keyOf(valuesOf(field, other)) === keyOf(valuesOf(field, run)));
  const settles = (run: Sample, breakers: readonly Sample[]): boolean =>
    !varies && (typeof own[0] === "boolean" || repeats(run, breakers));
  const oneOf = { condition: { ...about, oneOf: seen.map(json) }, always: true, settles };
  const numbers = own.filter((value) => typeof value === "number");
  if (numbers.length < own.length || !varies) {
    if (isChoice) return [oneOf];
    // A status or a code, and not a name.
    const isCode = (value: unknown): boolean =>
      typeof value === "string" && /^([\p{Ll}_-]{1,32}|[\p{Lu}_-]{1,32})$/u.test(value);
    const unseen = distinct(foreign).filter((value) => isCode(value) && !seen.includes(value));
    const noneOf = { condition: { ...about, noneOf: unseen.map(json) }, explains: repeats };
    if (numbers.length < own.length) return [typeGuard(field), noneOf];
  }
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const margin = (most - least) / 4;
  // One run a little outside a range is as likely to be there by chance.
  const explains = (run: Sample, breakers: readonly Sample[]): boolean =>
    breakers.length > 1 ||
    valuesOf(field, run).some((value) => Number(value) < least - margin || Number(value) > most + margin);
  const code =
    isChoice && foreign.some((value) => Number(value) > least && Number(value) < most && !seen.includes(value));
  return [
    code ? oneOf : typeGuard(field),
    { condition: { ...about, atLeast: least }, explains },
    { condition: { ...about, atMost: most }, explains },
  ];
}

/** Where two fields were always equal, the runs do not show which of them the agent went by. */
function equalities(fields: readonly Field[]): Candidate[] {
  const first = new Map<string, Field>();
  return fields.flatMap((field) => {
    if (!field.varies || field.each || (field.ref.as && !field.ref.pattern)) return [];
    const twin = first.get(field.signature);
    first.set(field.signature, twin ?? field);
    if (!twin) return [];
    const as = typeof twin.own[0] === typeof field.own[0] ? {} : { as: "text" };
    const condition = { value: json({ ...field.ref, ...as }), equals: json({ ...twin.ref, ...as }) };
    return { condition, always: typeof field.own[0] !== "boolean" };
  });
}

/** Such as an amount that was never more than what had been paid. */
function comparisons(fields: readonly Field[], members: readonly Sample[]): Candidate[] {
  const numeric = fields
    .filter(({ each, varies, own }) => !each && varies && own.every((value) => typeof value === "number"))
    .slice(0, MAX_COMPARED);
  return numeric.flatMap((low) =>
    numeric.flatMap((high) => {
      const gaps = members.map((_, at) => Number(high.own[at]) - Number(low.own[at]));
      if (low.signature === high.signature || gaps.some((gap) => gap < 0)) return [];
      return { condition: { value: json(low.ref), [gaps.includes(0) ? "atMost" : "below"]: json(high.ref) } };
    }),
  );
}
