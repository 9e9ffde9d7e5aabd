import { Command, InvalidArgumentError } from "commander";
import { benchPath } from "./machine/programs.ts";
import { CHAT_PEERS, PEERS, type SystemName, TROUPE_MODES } from "./systems/system.ts";

/** In the order in which they run: those with a target come first. */
export const WORKLOADS = [
  "events",
  "turns",
  "chat",
  "governed",
  "long-session",
  "failover",
  "waiting",
  "slow-model",
  "busy-session",
  "cold-sessions",
  "long-turn",
  "watchers",
  "timers",
  "overload",
  "scale-out",
] as const;
export type Workload = (typeof WORKLOADS)[number];

const SIZES = {
  sessions: 1000,
  people: 400,
  chatTokens: 200,
  chatTurns: 2,
  items: 10_000,
  waiting: 1_000_000,
  streams: 2000,
  tokens: 20,
  cold: 10_000,
  messages: 1000,
  watchers: 1000,
  timers: 100_000,
  overload: 10,
  connections: 9000,
  nodes: 8,
};
type Sizes = typeof SIZES;

export interface Options {
  readonly systems: readonly SystemName[];
  readonly workloads: readonly Workload[];
  readonly callers: readonly number[];
  readonly seconds: number;
  readonly warmUpSeconds: number;
  readonly runs: number;
  readonly sizes: Sizes;
  readonly quick: boolean;
  readonly json: boolean;
  readonly profile: string | undefined;
  readonly data: string;
  readonly sharedNetwork: boolean;
  readonly results: string;
  readonly append: boolean;
  readonly report: boolean;
}

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text))))
    throw new InvalidArgumentError(`"${text}" is not a positive number.`);
  return Number(text);
}

function whole(text: string): number {
  if (!Number.isInteger(positive(text))) throw new InvalidArgumentError(`"${text}" is not a whole number.`);
  return Number(text);
}

function oneOf<T extends string>(known: readonly T[], text: string): T {
  const found = known.find((name) => name === text);
  if (!found) throw new InvalidArgumentError(`"${text}" is not one of ${known.join(", ")}.`);
  return found;
}

const listOf =
  <T>(parse: (text: string) => T) =>
  (text: string): T[] =>
    text.split(",").map(parse);

function size(text: string): [string, number] {
  const [name = "", value = ""] = text.split("=");
  if (name === "nodes" && whole(value) % 2 !== 0) throw new InvalidArgumentError("The nodes must be an even number.");
  return [oneOf(Object.keys(SIZES), name), whole(value)];
}

export function parseOptions(): Options {
  const systems = [...TROUPE_MODES, ...PEERS, ...CHAT_PEERS];
  const sizes = Object.entries(SIZES).map((pair) => pair.join("="));
  const given = new Command("npm run bench --")
    .description("Measures Troupe and its peers side by side, on loopback.")
    .option(
      "--quick",
      "both Troupe modes: events and turns beside Restate, and one run of chat beside Mastra and the relay",
    )
    .option("--json", "print each result as a line of JSON")
    .option(
      "--systems <names>",
      systems.join(", "),
      listOf((text) => oneOf(systems, text)),
    )
    .option(
      "--workloads <names>",
      WORKLOADS.join(", "),
      listOf((text) => oneOf(WORKLOADS, text)),
    )
    .option("--callers <counts>", "for events and turns (default: 1,64,256)", listOf(whole))
    .option("--seconds <n>", "the length of one run (default: 3, or 2 with --quick)", positive)
    .option("--warm-up <n>", "seconds of load before the first run", positive, 5)
    .option("--runs <n>", "the median of this many runs is reported", whole, 3)
    .option("--sizes <pairs>", `any of ${sizes.join(", ")}`, listOf(size))
    .option("--profile [folder]", "write CPU profiles of Troupe's processes (default: bench/results/profiles)")
    .option("--data <folder>", "where the stores live during the run; it must be on a disk", "/var/tmp")
    .option("--shared-network", "do without a private network namespace; servers still listen on loopback only")
    .option("--results <file>", "where results are saved (default: bench/results/latest.jsonl)")
    .option("--append", "add to the saved results; a later result replaces an earlier one")
    .option("--report", "measure nothing: print the targets and rewrite docs/performance.md from the saved results")
    .parse()
    .opts();
  return {
    systems:
      given.systems ?? (given.quick ? ["troupe-embedded", "troupe-cluster", "restate", "relay", "mastra"] : systems),
    workloads: given.workloads ?? (given.quick ? ["events", "turns", "chat"] : WORKLOADS),
    callers: given.callers ?? (given.quick ? [1, 256] : [1, 64, 256]),
    seconds: given.seconds ?? (given.quick ? 2 : 3),
    warmUpSeconds: given.warmUp,
    runs: given.runs,
    sizes: { ...SIZES, ...(given.quick && { chatTurns: 1 }), ...Object.fromEntries(given.sizes ?? []) },
    quick: given.quick === true,
    json: given.json === true,
    profile: given.profile === true ? benchPath("results/profiles") : given.profile,
    data: given.data,
    sharedNetwork: given.sharedNetwork === true,
    results: given.results ?? benchPath("results/latest.jsonl"),
    append: given.append === true,
    report: given.report === true,
  };
}
