import type { NatsConnection } from "@nats-io/transport-node";
import { connectNats } from "../../bus/nats-connection.ts";
import { messageOf } from "../../machines/problem.ts";
import { examinePostgres } from "./doctor-postgres.ts";
import { examineRedis } from "./doctor-redis.ts";
import type { Finding, ReportFinding } from "./finding.ts";
import { type ClusterSettings, clusterSettings, DEFAULT_NAMESPACE } from "./settings.ts";
import { Streams, streamName } from "./streams.ts";

const MONITOR_TIMEOUT_MS = 5000;

export type { Finding };

/** Checks a cluster's settings and both of its servers. It changes nothing on them. */
export async function diagnoseCluster(env: Readonly<Record<string, string | undefined>>): Promise<Finding[]> {
  const findings: Finding[] = [];
  const examine = async (check: string, body: (report: ReportFinding) => Promise<void>): Promise<void> => {
    const report: ReportFinding = (level, message) => void findings.push({ check, level, message });
    await body(report).catch((error) => report("fail", messageOf(error)));
  };
  await examine("settings", async (report) => {
    const settings = clusterSettings(env);
    report("ok", `The namespace is ${settings.namespace ?? DEFAULT_NAMESPACE}.`);
    const { redisUrl, postgresUrl } = settings;
    if (redisUrl) await examine("redis", (report) => examineRedis(redisUrl, settings, report));
    if (postgresUrl) await examine("postgres", (report) => examinePostgres(postgresUrl, settings, report));
    await examine("nats", (report) => examineNats(settings, env.NATS_MONITOR_URL, report));
  });
  return findings;
}

async function examineNats(
  settings: ClusterSettings,
  monitorUrl: string | undefined,
  report: ReportFinding,
): Promise<void> {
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
async function examineFsync(
  nats: NatsConnection,
  monitorUrl: string | undefined,
  report: ReportFinding,
): Promise<void> {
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
