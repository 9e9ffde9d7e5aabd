import type { Result } from "../results.ts";
import type { SystemName } from "../systems/system.ts";
import { cpuOf } from "./figures.ts";
import { BUSY, type Findings, LABELS, MODES } from "./findings.ts";
import { type Format, milliseconds, plain, table, times } from "./markdown.ts";

interface Target {
  readonly measure: string;
  readonly bound: "at least" | "at most";
  readonly must: number;
  /** Where a cluster has another. */
  readonly clusterMust?: number;
  readonly goal: number;
  readonly show: Format;
  readonly clusterOnly?: true;
  read(findings: Findings, mode: SystemName): number | undefined;
}

const over = (
  ours: Result | undefined,
  theirs: Result | undefined,
  figure: "perSecond" | "p50Ms",
): number | undefined => ours && theirs && ours[figure] / theirs[figure];

const rate = (work: string, must: number, goal: number): Target => ({
  measure: `\`${work}\` per second, against the fastest peer`,
  bound: "at least",
  must,
  goal,
  show: times,
  read: (findings, mode) => over(findings.one(mode, work, BUSY), findings.fastestPeer(work), "perSecond"),
});

const ceiling = (measure: string, must: number, goal: number, read: Target["read"]): Target => ({
  measure,
  bound: "at most",
  must,
  goal,
  show: times,
  read,
});

const latency = (work: string, must: number, goal: number): Target =>
  ceiling(`\`${work}\` p50 with one caller, against Restate`, must, goal, (findings, mode) =>
    over(findings.one(mode, work, 1), findings.one("restate", work, 1), "p50Ms"),
  );

const fact =
  (workload: string, name: string, variant?: string): Target["read"] =>
  (findings, mode) =>
    findings.one(mode, workload, variant)?.facts?.[name];

const pause = (variant: string, must: number, goal: number): Target => ({
  ...ceiling(`Longest pause, node ${variant}`, must, goal, fact("failover", "worstPauseMs", variant)),
  show: milliseconds,
  clusterOnly: true,
});

function miscounted(findings: Findings, mode: SystemName): number | undefined {
  const counts = findings.all(mode, "failover").flatMap(({ facts }) => [facts?.lost ?? 0, facts?.doubled ?? 0]);
  return counts.length > 0 ? Math.max(...counts) : undefined;
}

/** It is shown in the cluster's column. */
const onPostgres = (peer: SystemName, must: number, goal: number): Target => ({
  ...rate("turns", must, goal),
  measure: `\`turns\` per second on PostgreSQL, against ${LABELS[peer]}`,
  clusterOnly: true,
  read: (findings) =>
    over(findings.one("troupe-postgres", "turns", BUSY), findings.one(peer, "turns", BUSY), "perSecond"),
});

const ratio = (above: number | undefined, below: number | undefined): number | undefined =>
  above === undefined || below === undefined ? undefined : above / below;

const chatCpu = (measure: string, variant: string, must: number, clusterMust: number, goal: number): Target => ({
  measure,
  bound: "at least",
  must,
  clusterMust,
  goal,
  show: times,
  read: (findings, mode) =>
    ratio(fact("chat", "turnCpuMs")(findings, "mastra"), fact("chat", "turnCpuMs", variant)(findings, mode)),
});

const governing = (
  measure: string,
  must: number,
  goal: number,
  figure: (result?: Result) => number | undefined,
): Target =>
  ceiling(`\`governed\` against plain: ${measure}`, must, goal, (findings, mode) =>
    ratio(figure(findings.one(mode, "governed", "governed")), figure(findings.one(mode, "governed", "plain"))),
  );

const TARGETS: readonly Target[] = [
  rate("events", 3, 5),
  rate("turns", 2, 4),
  chatCpu("`chat`: Mastra's CPU per turn, against ours over AG-UI", "AG-UI", 4, 3, 6),
  chatCpu("The same, through an AI SDK provider and the chat route", "chat route, AI SDK provider", 2, 1.5, 3),
  {
    ...ceiling("`chat`: p99 delay of a token, against the relay", 2, 1.2, (findings, mode) =>
      ratio(fact("chat", "tokenP99Ms", "AG-UI")(findings, mode), fact("chat", "tokenP99Ms")(findings, "relay")),
    ),
    clusterMust: 3,
  },
  governing("CPU", 1.4, 1.15, cpuOf),
  governing("bytes stored", 2, 1.3, (result) => result?.facts?.storedBytesEach),
  onPostgres("restate", 1.5, 2.5),
  onPostgres("langgraph", 6, 10),
  latency("events", 0.5, 0.2),
  latency("turns", 0.7, 0.4),
  ceiling("Event latency in the long session, against 10 items", 1.3, 1.05, fact("long-session", "latencyRatio")),
  ceiling("Bytes stored, against payload", 3, 1.5, fact("long-session", "storedRatio")),
  ceiling("Node memory with ten times as many waiting sessions", 1.2, 1, fact("waiting", "memoryRatio", "large")),
  pause("killed", 5000, 2000),
  pause("drained", 1000, 200),
  { ...ceiling("Events lost or doubled in a failover", 0, 0, miscounted), show: plain, clusterOnly: true },
];

function verdict(target: Target, findings: Findings, mode: SystemName): string {
  if (target.clusterOnly && mode !== "troupe-cluster") return "does not apply";
  const value = target.read(findings, mode);
  if (value === undefined || !Number.isFinite(value)) return "not measured";
  const meets = (limit: number): boolean => (target.bound === "at least" ? value >= limit : value <= limit);
  const must = (mode === "troupe-cluster" && target.clusterMust) || target.must;
  return `${target.show(value)}, ${meets(target.goal) ? "goal met" : meets(must) ? "met" : "**missed**"}`;
}

export const targetsTable = (findings: Findings): string =>
  table(
    ["Measure", "Must be", "Goal", ...MODES.map((mode) => LABELS[mode])],
    TARGETS.map((target) => [
      target.measure,
      `${target.bound} ${target.show(target.must)}${target.clusterMust ? `, or ${target.show(target.clusterMust)} in a cluster` : ""}`,
      target.show(target.goal),
      ...MODES.map((mode) => verdict(target, findings, mode)),
    ]),
  );
