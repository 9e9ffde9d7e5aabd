import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { median } from "./load/callers.ts";
import type { Hardware } from "./machine/hardware.ts";
import { type Cost, systemTotal } from "./machine/usage.ts";
import type { SystemName } from "./systems/system.ts";

export interface Measurement extends Partial<Cost> {
  readonly callers: number;
  readonly perSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  /** Tells apart the results of one workload, such as its sizes. */
  readonly variant?: string;
  /** `perSecond` of each run. */
  readonly runs?: readonly number[];
  /** The workload's own figures, with units in their names. */
  readonly facts?: Readonly<Record<string, number>>;
}

export interface Result extends Measurement {
  readonly system: SystemName;
  readonly workload: string;
}

/** The median of each figure. The costs are those of the run with the median rate. */
export function medianOf(runs: readonly Measurement[]): Measurement {
  const middle = (pick: (run: Measurement) => number | undefined): number =>
    median(runs.map((run) => pick(run) ?? Number.NaN));
  const perSecond = middle((run) => run.perSecond);
  const { callers, cpuUs, writtenBytes, facts } = runs.toSorted((a, b) => a.perSecond - b.perSecond)[
    (runs.length - 1) >> 1
  ] as Measurement;
  return {
    callers,
    perSecond,
    p50Ms: middle((run) => run.p50Ms),
    p99Ms: middle((run) => run.p99Ms),
    runs: runs.map((run) => run.perSecond),
    cpuUs,
    writtenBytes,
    facts: facts && Object.fromEntries(Object.keys(facts).map((name) => [name, middle((run) => run.facts?.[name])])),
  };
}

/** A line of a results file. */
export type Entry =
  | { readonly format: 1; readonly hardware: Hardware; readonly command: string }
  | { readonly system: SystemName; readonly setup: string }
  | { readonly system: SystemName; readonly workload: string; readonly failure: string }
  | Result;

const rounded = (_: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value;

export const toLine = (entry: unknown): string => JSON.stringify(entry, rounded);

/** Three significant digits, or a whole number with separators. */
export const figure = (value: number): string =>
  value.toLocaleString(
    "en-US",
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

export function describe(result: Result): string {
  const pairs = (values: Readonly<Record<string, number>>): string =>
    Object.entries(values)
      .map(([name, value]) => `${name} ${figure(value)}`)
      .join(", ");
  return [
    `${result.system} ${result.workload}${result.variant ? ` (${result.variant})` : ""}, ${result.callers} callers:`,
    `${figure(result.perSecond)}/s, p50 ${figure(result.p50Ms)} ms, p99 ${figure(result.p99Ms)} ms`,
    result.cpuUs ? `| CPU ${figure(systemTotal(result.cpuUs))} µs (${pairs(result.cpuUs)})` : "",
    Object.keys(result.facts ?? {}).length > 0 ? `| ${pairs(result.facts ?? {})}` : "",
  ].join(" ");
}

/** Each entry is written as soon as it is known, so a run that is cut short keeps what it has. */
export function openResults(path: string, append: boolean): (entry: Entry) => void {
  mkdirSync(dirname(path), { recursive: true });
  if (!append) writeFileSync(path, "");
  return (entry) => appendFileSync(path, `${toLine(entry)}\n`);
}

export const readEntries = (path: string): Entry[] =>
  readFileSync(path, "utf8")
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => JSON.parse(line));
