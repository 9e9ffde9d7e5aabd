import type { NatsConnection } from "@nats-io/transport-node";
import type { Redis } from "ioredis";
import { pino } from "pino";
import { connectNats } from "../../bus/nats-connection.ts";
import { messageOf } from "../../machines/problem.ts";
import { addressOf, RedisLink } from "../../store/redis/connection.ts";
import { checkVersion, onlineReplicas, weakSettings } from "../../store/redis/durability.ts";
import { RedisKeys } from "../../store/redis/keys.ts";
import { readLayout } from "../../store/redis/store.ts";
import { Roster } from "./roster.ts";
import { type ClusterSettings, clusterSettings, DEFAULT_NAMESPACE } from "./settings.ts";
import { Streams, streamName } from "./streams.ts";

const NEARLY_FULL = 0.8;
const MONITOR_TIMEOUT_MS = 5000;

export interface Finding {
  readonly check: string;
  /** `fail` means that `troupe serve` cannot work; `warn` that it can, at a risk. */
  readonly level: "ok" | "warn" | "fail";
  readonly message: string;
}

type Report = (level: Finding["level"], message: string) => void;

/** Checks a cluster's settings and both of its servers. It changes nothing on them. */
export async function diagnoseCluster(env: Readonly<Record<string, string | undefined>>): Promise<Finding[]> {
  const findings: Finding[] = [];
  const examine = async (check: string, body: (report: Report) => Promise<void>): Promise<void> => {
    const report: Report = (level, message) => void findings.push({ check, level, message });
    await body(report).catch((error) => report("fail", messageOf(error)));
  };
  await examine("settings", async (report) => {
    const settings = clusterSettings(env);
    report("ok", `The namespace is ${settings.namespace ?? DEFAULT_NAMESPACE}.`);
    await examine("redis", (report) => examineRedis(settings, report));
    await examine("nats", (report) => examineNats(settings, env.NATS_MONITOR_URL, report));
  });
  return findings;
}

async function examineRedis(settings: ClusterSettings, report: Report): Promise<void> {
  const link = await RedisLink.open(settings.redisUrl, pino({ enabled: false }));
  try {
    for (const master of link.masters()) await examineMaster(master, settings, report);
    const keys = new RedisKeys(settings.namespace ?? DEFAULT_NAMESPACE);
    const shards = await readLayout(link, keys, settings.shards);
    if (shards === undefined) return report("ok", "No node has started on this Redis yet.");
    const roster = new Roster(new Map(Object.entries(await link.master(keys.tag).hgetall(keys.leases))), shards);
    for (const { node, roles, version, shards } of roster.nodes()) {
      report("ok", `Node ${node} (${roles.join(", ")}; app version ${version}) last held ${shards.length} shards.`);
    }
    const free = roster.owners.filter((owner) => owner === undefined).length;
    if (free > 0) report("warn", `${free} of ${shards} shards have no owner. Start a node with the actors role.`);
  } finally {
    link.close();
  }
}

async function examineMaster(master: Redis, settings: ClusterSettings, report: Report): Promise<void> {
  const name = `Redis at ${addressOf(master)}`;
  const version = await checkVersion(master);
  const weakness = await weakSettings(master);
  if (weakness) report(settings.durability === "unchecked" ? "warn" : "fail", weakness);
  else report("ok", `${name} is version ${version}, fsyncs every write and evicts nothing.`);

  const replicas = await onlineReplicas(master);
  const needed = settings.replicas ?? (master.options.sentinels ? 1 : 0);
  if (replicas < needed) report("fail", `${name} has ${replicas} replicas in step, and a write needs ${needed}.`);
  else if (replicas === 0) report("warn", `${name} has no replica. Losing its disk loses every session.`);
  else if (settings.replicas === 0) report("warn", "TROUPE_REDIS_REPLICAS is 0, so a failover can lose writes.");
  else report("ok", `${name} has ${replicas} replicas in step.`);

  const memory = await master.info("memory");
  const bytes = (field: string): number => Number(new RegExp(`^${field}:(\\d+)`, "m").exec(memory)?.[1] ?? 0);
  const used = bytes("used_memory") / (bytes("maxmemory") || Number.POSITIVE_INFINITY);
  if (used > NEARLY_FULL)
    report(used < 1 ? "warn" : "fail", `${name} uses ${Math.round(used * 100)}% of its maxmemory.`);
}

async function examineNats(settings: ClusterSettings, monitorUrl: string | undefined, report: Report): Promise<void> {
  const nats = await connectNats(settings.natsUrl, "troupe-doctor", settings.natsCredentials);
  try {
    if (!nats.info?.jetstream) return report("fail", "NATS runs without JetStream. Start it with --jetstream.");
    report("ok", `NATS is version ${nats.info.version}, with JetStream.`);
    const streams = new Streams(nats, settings.namespace ?? DEFAULT_NAMESPACE);
    const name = streamName(streams.namespace, "in");
    const config = await streams.find("in");
    if (!config) report("ok", `The stream ${name} does not exist yet. The first node creates it.`);
    else if (config.retention !== "workqueue") report("fail", `The stream ${name} must have work-queue retention.`);
    else if (config.storage !== "file")
      report("warn", `The stream ${name} is in memory: a restart of NATS empties it.`);
    else if (config.discard !== "new" || config.max_age > 0)
      report("warn", `The stream ${name} may drop unread messages.`);
    else
      report(
        config.num_replicas < 3 ? "warn" : "ok",
        `The stream ${name} is on the disks of ${config.num_replicas} of the advised 3 servers.`,
      );
    await examineFsync(nats, monitorUrl, report);
  } finally {
    await nats.close();
  }
}

/** Of what a client can reach, only the server's monitoring port tells when JetStream fsyncs. */
async function examineFsync(nats: NatsConnection, monitorUrl: string | undefined, report: Report): Promise<void> {
  const risk = "a power cut can lose messages that JetStream acknowledged and Troupe has not yet stored";
  if (monitorUrl) {
    const response = await fetch(new URL("/jsz", monitorUrl), { signal: AbortSignal.timeout(MONITOR_TIMEOUT_MS) });
    const { config } = (await response.json()) as { config?: { sync_always?: boolean } };
    if (config?.sync_always) report("ok", "JetStream fsyncs every message.");
    else report("warn", `JetStream's sync_interval (NATS 2.10 and later) is not "always", so ${risk}.`);
  } else if (/^2\.\d\./.test(nats.info?.version ?? "")) {
    report("warn", `NATS before 2.10 has no sync_interval, so ${risk}.`);
  } else {
    report("warn", `Set NATS_MONITOR_URL to check JetStream's sync_interval. Unless it is "always", ${risk}.`);
  }
}
