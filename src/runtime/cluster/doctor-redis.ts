import type { Redis } from "ioredis";
import { pino } from "pino";
import { addressOf, RedisLink } from "../../store/redis/connection.ts";
import { checkVersion, onlineReplicas, weakSettings } from "../../store/redis/durability.ts";
import { RedisKeys } from "../../store/redis/keys.ts";
import { memoryUsage, readLayout } from "../../store/redis/store.ts";
import { type ReportFinding, reportNodes, reportUsage } from "./finding.ts";
import { type ClusterSettings, DEFAULT_NAMESPACE } from "./settings.ts";

export async function examineRedis(redisUrl: string, settings: ClusterSettings, report: ReportFinding): Promise<void> {
  const link = await RedisLink.open(redisUrl, pino({ enabled: false }));
  try {
    for (const master of link.masters()) await examineMaster(master, settings, report);
    const keys = new RedisKeys(settings.namespace ?? DEFAULT_NAMESPACE);
    const layout = await readLayout(link, keys, settings.shards);
    if (!layout) return report("ok", "No node has started on this Redis yet.");
    reportNodes(await link.master(keys.tag).hgetall(keys.leases), layout.shards, report);
  } finally {
    link.close();
  }
}

async function examineMaster(master: Redis, settings: ClusterSettings, report: ReportFinding): Promise<void> {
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

  reportUsage(await memoryUsage(master), name, "its maxmemory, or of its machine's memory", report);
}
