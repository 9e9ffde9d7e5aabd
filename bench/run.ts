import { join, resolve } from "node:path";
import { findPostgres, findProgram } from "../test/support/server-programs.ts";
import { inTurn } from "./machine/floor.ts";
import { describeHardware } from "./machine/hardware.ts";
import { endPrograms } from "./machine/programs.ts";
import { type Options, WORKLOADS, type Workload } from "./options.ts";
import { Findings } from "./report/findings.ts";
import { targetsTable } from "./report/targets.ts";
import { describe, type Measurement, openResults, readEntries, toLine } from "./results.ts";
import { CHAT_VARIANTS, startChatPeer } from "./systems/chat.ts";
import { startOnPostgres, startRestate } from "./systems/peers.ts";
import {
  CHAT_PEERS,
  type ChatPeer,
  type System,
  type SystemName,
  type TroupeMode,
  type Work,
} from "./systems/system.ts";
import { Troupe, type TroupeOptions } from "./systems/troupe.ts";
import { chat } from "./workloads/chat.ts";
import { failover } from "./workloads/failover.ts";
import { governed } from "./workloads/governed.ts";
import { longSession, longTurn } from "./workloads/length.ts";
import { overload } from "./workloads/overload.ts";
import { slowModel, watchers } from "./workloads/streaming.ts";
import { busySession, coldSessions, scaleOut, throughput } from "./workloads/throughput.ts";
import { timers } from "./workloads/timers.ts";
import { waiting } from "./workloads/waiting.ts";

type TroupeWorkload = (troupe: Troupe, options: Options, variant?: string) => AsyncGenerator<Measurement>;

const TROUPE_ONLY: Record<Exclude<Workload, Work>, TroupeWorkload> = {
  chat,
  governed,
  "long-session": longSession,
  failover,
  waiting,
  "slow-model": slowModel,
  "busy-session": busySession,
  "cold-sessions": coldSessions,
  "long-turn": longTurn,
  watchers,
  timers,
  overload,
  "scale-out": scaleOut,
};

/** One workload on one freshly started system. */
interface Job {
  readonly workload: Workload;
  readonly system: SystemName;
  readonly variant?: string;
  readonly nodes?: number;
  readonly clusterSize?: number;
}

const isTroupe = (system: SystemName): system is TroupeMode => system.startsWith("troupe");

const isChatPeer = (system: SystemName): system is ChatPeer => CHAT_PEERS.some((peer) => peer === system);

/** Mastra and the AI SDK need Node 22. */
const HAS_AI_SDK = Number.parseInt(process.versions.node, 10) >= 22;
const AI_SDK_VARIANT = "chat route, AI SDK provider";

function chatJobs(system: SystemName, { quick }: Options): Job[] {
  const job = { workload: "chat", system } as const;
  if (isChatPeer(system)) return HAS_AI_SDK || system === "relay" ? [job] : [];
  if (!isTroupe(system)) return [];
  const everyInterface = !quick && (system === "troupe-embedded" || system === "troupe-cluster");
  const variants = everyInterface ? CHAT_VARIANTS : ["AG-UI"];
  return variants.filter((variant) => HAS_AI_SDK || variant !== AI_SDK_VARIANT).map((variant) => ({ ...job, variant }));
}

/** `chat` and `governed` have apps of their own: a tenant's budget, for one, would apply to every agent. */
function appOf({ workload, variant }: Job): Pick<TroupeOptions, "app" | "env"> {
  if (workload === "chat") return { app: "chat-app", env: variant === AI_SDK_VARIANT ? { AI_SDK_PROVIDER: "1" } : {} };
  return workload === "governed" ? { app: "governed-app", env: variant === "governed" ? { GOVERNED: "1" } : {} } : {};
}

function jobsOf(workload: Workload, system: SystemName, options: Options): Job[] {
  const { sizes } = options;
  const job = { workload, system };
  if (workload === "chat") return chatJobs(system, options);
  if (isChatPeer(system)) return [];
  if (workload === "turns") return [job];
  // Only effects reach a worker, so splitting the roles changes nothing for the other workloads.
  if (system === "troupe-cluster-split") return [];
  if (workload === "events") return [job];
  if (workload === "governed")
    return isTroupe(system) ? ["plain", "governed"].map((variant) => ({ ...job, variant })) : [];
  if (workload !== "failover" && workload !== "scale-out") return isTroupe(system) ? [job] : [];
  if (workload === "failover") return isTroupe(system) && system !== "troupe-embedded" ? [{ ...job, nodes: 3 }] : [];
  if (system !== "troupe-cluster") return [];
  return [2, sizes.nodes].map((clusterSize) => ({ ...job, nodes: sizes.nodes, clusterSize }));
}

/** The jobs of a group are up at the same time: those whose results are divided by one another. */
function plan(options: Options): Job[][] {
  return WORKLOADS.filter((workload) => options.workloads.includes(workload)).flatMap((workload) => {
    const jobs = options.systems.flatMap((system) => jobsOf(workload, system, options));
    return ["events", "turns", "governed", "scale-out"].includes(workload) ? [jobs] : jobs.map((job) => [job]);
  });
}

/** Downloads the servers that the run needs and the machine lacks. */
export function fetchServers(options: Options): void {
  const systems = plan(options).flatMap((group) => group.map((job) => job.system));
  if (systems.length === 0) throw new Error("None of these systems runs any of these workloads.");
  if (systems.some((name) => ["langgraph", "dbos", "troupe-postgres"].includes(name))) findPostgres();
  if (systems.some((name) => name.startsWith("troupe-cluster"))) findProgram("redis-server");
  if (systems.some((name) => isTroupe(name) && name !== "troupe-embedded")) findProgram("nats-server");
}

async function* perform(
  job: Job,
  options: Options,
  started: (system: Pick<System, "setup">) => void,
): AsyncGenerator<Measurement> {
  const { workload, system: name, variant, nodes, clusterSize } = job;
  if (isChatPeer(name)) {
    const peer = await startChatPeer(name);
    try {
      started(peer);
      return yield* chat(peer, options);
    } finally {
      await peer.stop();
    }
  }
  const profileFolder =
    options.profile &&
    resolve(join(options.profile, [name, workload, variant ?? []].flat().join("-").replace(/\W+/g, "-")));
  const system = isTroupe(name)
    ? new Troupe(name, { nodes, clusterSize, profileFolder, ...appOf(job) })
    : await inTurn(() => (name === "restate" ? startRestate() : startOnPostgres(name)));
  try {
    if (system instanceof Troupe) await inTurn(() => system.start());
    started(system);
    if (workload === "events" || workload === "turns") yield* throughput(system, workload, options);
    else yield* TROUPE_ONLY[workload](system as Troupe, options, variant);
  } catch (error) {
    if (system instanceof Troupe) console.error(system.output);
    throw error;
  } finally {
    await inTurn(() => system.stop());
  }
}

/** The command is published with the figures, and a machine's paths say nothing to a reader. */
const withoutPaths = (args: readonly string[]): string =>
  args
    .join(" ")
    .replace(/--(results|data)[ =]\S+ ?|(?<=--profile)[ =][^-]\S*/g, "")
    .trim();

/** Whether every job gave its results. One that fails is recorded, and the rest still run. */
export async function runAll(options: Options): Promise<boolean> {
  const save = openResults(options.results, options.append);
  const startedAt = Date.now();
  let complete = true;
  save({ format: 1, hardware: describeHardware(), command: withoutPaths(process.argv.slice(2)) });
  if (!HAS_AI_SDK && options.workloads.includes("chat"))
    console.error("Mastra and the AI SDK need Node 22, so `chat` runs without them.");
  const run = async (job: Job): Promise<void> => {
    const { system, workload } = job;
    console.error(
      `[${Math.round((Date.now() - startedAt) / 1000)} s] ${workload} on ${system}${job.variant ? ` (${job.variant})` : ""}`,
    );
    try {
      for await (const found of perform(job, options, ({ setup }) => job.nodes ?? save({ system, setup }))) {
        const result = { system, workload, ...found };
        save(result);
        console.log(options.json ? toLine(result) : describe(result));
      }
    } catch (error) {
      complete = false;
      save({ system, workload, failure: String(error) });
      console.error(`${workload} on ${system} failed:`, error);
    }
  };
  for (const group of plan(options)) await Promise.all(group.map(run)).finally(endPrograms);
  if (!options.json) console.log(`\n${targetsTable(new Findings(readEntries(options.results)))}`);
  return complete;
}
