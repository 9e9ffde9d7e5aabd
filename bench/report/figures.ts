import { systemTotal } from "../machine/usage.ts";
import type { Result } from "../results.ts";
import { BUSY, type Findings, LABELS, MODES, SYSTEMS } from "./findings.ts";
import { bytes, type Format, microseconds, milliseconds, percent, plain, table, times } from "./markdown.ts";

export const cpuOf = (result: Result | undefined): number | undefined => result?.cpuUs && systemTotal(result.cpuUs);

export function hardwareText({ invocations }: Findings): string {
  return invocations
    .map(({ hardware, command }) => {
      const { date, cores, cpu, memoryGiB, linux, node, fsyncMs, load } = hardware;
      const machine = `${cores} cores of ${cpu}, ${Math.round(memoryGiB)} GiB, Linux ${linux}, Node ${node}`;
      const run = `\`npm run bench${command && ` -- ${command}`}\``;
      return `- ${run} on ${date}: ${machine}. An fsync took ${milliseconds(fsyncMs)}, and the load average beforehand was ${load.toFixed(1)}.`;
    })
    .join("\n");
}

export const setupsTable = ({ setups }: Findings): string =>
  table(
    ["System", "What ran"],
    SYSTEMS.flatMap((system) => (setups.has(system) ? [[LABELS[system], setups.get(system) ?? ""]] : [])),
  );

export const throughputTable = (findings: Findings, work: string): string =>
  table(
    ["System", "Callers", "Per second", "Slowest and fastest run", "p50", "p99", "CPU each"],
    SYSTEMS.flatMap((system) => findings.all(system, work).sort((a, b) => b.callers - a.callers)).map((result) => [
      LABELS[result.system],
      plain(result.callers),
      plain(result.perSecond),
      `${plain(Math.min(...(result.runs ?? [])))} to ${plain(Math.max(...(result.runs ?? [])))}`,
      milliseconds(result.p50Ms),
      milliseconds(result.p99Ms),
      microseconds(cpuOf(result)),
    ]),
  );

export const chatTable = (findings: Findings): string =>
  table(
    ["System", "Interface", "CPU per turn", "Delay added to a token, p50", "p99", "Memory of a process"],
    SYSTEMS.flatMap((system) => findings.all(system, "chat")).map(({ system, variant, facts }) => [
      LABELS[system],
      variant ?? "",
      milliseconds(facts?.turnCpuMs),
      milliseconds(facts?.tokenP50Ms),
      milliseconds(facts?.tokenP99Ms),
      bytes(facts?.peakBytes),
    ]),
  );

/** Where the CPU goes, by process. */
export function costTable(findings: Findings): string {
  const rows = SYSTEMS.flatMap((system) => {
    const [events, turns] = ["events", "turns"].map((work) => findings.one(system, work, BUSY));
    const roles = Object.keys({ ...events?.cpuUs, ...turns?.cpuUs }).filter((role) => role !== "callers");
    return roles.map((role) => [
      LABELS[system],
      role,
      ...[events, turns].flatMap((result) => [
        microseconds(result?.cpuUs?.[role]),
        // The peers' servers write through calls that Linux does not count.
        bytes(system.startsWith("troupe") ? result?.writtenBytes?.[role] : undefined),
      ]),
    ]);
  });
  return table(["System", "Process", "CPU per event", "Written per event", "CPU per turn", "Written per turn"], rows);
}

export const scaleOutTable = (findings: Findings): string =>
  table(
    ["Clusters", "Nodes in each", "Callers", "CPU per event: nodes", "Redis", "NATS", "All", "Written per event"],
    findings
      .all("troupe-cluster", "scale-out")
      .map((result) => [
        plain(result.facts?.clusters),
        plain(result.facts?.nodes),
        plain(result.callers),
        ...["node", "redis", "nats"].map((role) => microseconds(result.cpuUs?.[role])),
        microseconds(cpuOf(result)),
        bytes(result.writtenBytes && systemTotal(result.writtenBytes)),
      ]),
  );

/** A label, in which `{name}` stands for one of the result's figures; the figure to show; its format; a variant. */
type Row = readonly [label: string, figure: string, show: Format, variant?: string];

const CASES: Readonly<Record<string, readonly Row[]>> = {
  governed: [
    ["CPU per plain turn", "cpuUs", microseconds, "plain"],
    ["CPU per governed turn", "cpuUs", microseconds, "governed"],
    ["Stored per plain turn", "storedBytesEach", bytes, "plain"],
    ["Stored per governed turn", "storedBytesEach", bytes, "governed"],
  ],
  "long-session": [
    ["Event at 10 items", "shortMs", milliseconds],
    ["Event at {items} items", "longMs", milliseconds],
    ["First event after a restart", "wakeMs", milliseconds],
    ["Payload", "payloadBytes", bytes],
    ["Stored", "storedBytes", bytes],
  ],
  waiting: [
    ["Memory of all nodes at {sessions} sessions", "residentBytes", bytes, "small"],
    ["Memory of all nodes at {sessions} sessions", "residentBytes", bytes, "large"],
    ["Store at {sessions} sessions", "storedBytes", bytes, "large"],
    ["Answering one of {sessions}, p50", "p50Ms", milliseconds, "small"],
    ["Answering one of {sessions}, p50", "p50Ms", milliseconds, "large"],
    ["Store for each agent that waits on a tool's approval", "storedBytesEach", bytes, "agent"],
  ],
  "slow-model": [
    ["Delay added to a token with {callers} streams, p50", "tokenP50Ms", milliseconds],
    ["The same, p99", "tokenP99Ms", milliseconds],
    ["Tokens that reached their watcher before the commit", "streamedShare", percent],
    ["Whole turn of {tokens} tokens, p50", "p50Ms", milliseconds],
    ["CPU per turn", "cpuUs", microseconds],
  ],
  failover: [
    ["Longest pause of the median run, node killed", "pauseMs", milliseconds, "killed"],
    ["Longest pause of the median run, node drained", "pauseMs", milliseconds, "drained"],
  ],
  "busy-session": [
    ["Events per second into one session", "perSecond", plain],
    ["p99 with {callers} callers", "p99Ms", milliseconds],
  ],
  "cold-sessions": [
    ["Events per second", "perSecond", plain],
    ["CPU per event", "cpuUs", microseconds],
  ],
  "long-turn": [
    ["Turn at 10 messages", "shortMs", milliseconds],
    ["Turn at {messages} messages", "longMs", milliseconds],
  ],
  watchers: [
    ["Until all {watchers} watchers have an event, p50", "p50Ms", milliseconds],
    ["Frames per second", "framesPerSecond", plain],
  ],
  timers: [
    ["From the first deadline until all {timers} are stored", "allFiredMs", milliseconds],
    ["Lateness, p50", "p50Ms", milliseconds],
    ["Lateness, p99", "p99Ms", milliseconds],
  ],
  overload: [
    ["Turns per second beforehand", "capacityPerSecond", plain],
    ["Load that the callers managed to offer", "offeredRatio", times],
    ["Turns per second under it", "perSecond", plain],
    ["A turn that succeeds, p50", "p50Ms", milliseconds],
    ["Refused with 429 or 503", "refusedShare", percent],
    ["Refused with 503", "unavailableShare", percent],
    ["A refusal, p50", "refusalP50Ms", milliseconds],
    ["Neither answered nor refused", "failed", plain],
    ["Memory beforehand", "calmBytes", bytes],
    ["Peak memory in the first half", "halfwayBytes", bytes],
    ["Peak memory", "peakBytes", bytes],
    ["Rate afterwards, against beforehand", "recoveredShare", percent],
  ],
};

function figuresOf(result: Result | undefined): Record<string, number | undefined> {
  if (!result) return {};
  const { callers, perSecond, p50Ms, p99Ms, facts } = result;
  return { callers, perSecond, p50Ms, p99Ms, cpuUs: cpuOf(result), ...facts };
}

export function casesTable(findings: Findings): string {
  const rows = Object.entries(CASES).flatMap(([workload, cases]) =>
    cases.flatMap(([label, name, show, variant], index) => {
      const modes = MODES.map((mode) => figuresOf(findings.one(mode, workload, variant)));
      const known = modes.find((figures) => figures[name] !== undefined);
      if (!known) return [];
      const filled = label.replace(/\{(\w+)\}/g, (_, fact) => plain(known[fact]));
      return [[index === 0 ? `\`${workload}\`` : "", filled, ...modes.map((figures) => show(figures[name]))]];
    }),
  );
  return table(["Workload", "Figure", ...MODES.map((mode) => LABELS[mode])], rows);
}
