import pg from "pg";
import { pino } from "pino";
import { PostgresLink } from "../../store/postgres/connection.ts";
import {
  cannotCommit,
  checkServer,
  inspectServer,
  laggingStandbys,
  type ServerState,
  weakSettings,
} from "../../store/postgres/durability.ts";
import { PrimaryLocator } from "../../store/postgres/primary.ts";
import { readLayout, schemaOf, withConnection } from "../../store/postgres/schema.ts";
import { diskUsage } from "../../store/postgres/store.ts";
import { type ReportFinding, reportNodes, reportUsage } from "./finding.ts";
import { type ClusterSettings, DEFAULT_NAMESPACE } from "./settings.ts";

const LONG_TRANSACTION_MINUTES = 10;
const CROWDED = 0.8;

interface Upkeep {
  readonly autovacuum: boolean;
  readonly mayCreate: boolean;
  readonly connections: number;
  readonly maxConnections: number;
  readonly oldestTransactionMinutes: number;
}

const UPKEEP = `select
  current_setting('autovacuum')::boolean and current_setting('track_counts')::boolean as autovacuum,
  has_database_privilege(current_database(), 'create') as "mayCreate",
  count(datid)::int as connections,
  current_setting('max_connections')::int as "maxConnections",
  coalesce(extract(epoch from now() - min(xact_start) filter (where backend_type = 'client backend')) / 60, 0)::int
    as "oldestTransactionMinutes"
  from pg_stat_activity`;

export async function examinePostgres(url: string, settings: ClusterSettings, report: ReportFinding): Promise<void> {
  const primary = new PrimaryLocator(url);
  const schema = schemaOf(settings.namespace ?? DEFAULT_NAMESPACE);
  const link = await PostgresLink.open({ primary, schema, purpose: "doctor", logger: pino({ enabled: false }) });
  const { postgresDiskBytes: diskBytes } = settings;
  const [state, usage] = await Promise.all([inspectServer(link), diskUsage(link, diskBytes)]).finally(() =>
    link.close(),
  );
  const name = `PostgreSQL at ${primary.current.address}`;
  checkServer(state, name);
  reportDurability(state, name, settings, report);
  if (diskBytes !== undefined) reportUsage(usage, name, "TROUPE_POSTGRES_DISK_GB", report);
  else
    report(
      "warn",
      "Set TROUPE_POSTGRES_DISK_GB to be told before the disk is full. PostgreSQL cannot report its size.",
    );
  await withConnection(primary, async (client) => {
    const [upkeep] = (await client.query<Upkeep>(UPKEEP)).rows as [Upkeep];
    reportUpkeep(upkeep, name, report);
    const layout = await readLayout(client, schema, settings.shards);
    if (!layout && upkeep.mayCreate) return report("ok", "No node has started on this database yet.");
    if (!layout) return report("fail", "The role cannot make Troupe's tables. Grant it CREATE on the database.");
    const text = `select field, value from ${pg.escapeIdentifier(schema)}.leases`;
    const { rows } = await client.query<[string, string]>({ text, rowMode: "array" });
    reportNodes(Object.fromEntries(rows), layout.shards, report);
  });
}

function reportDurability(state: ServerState, name: string, settings: ClusterSettings, report: ReportFinding): void {
  const { postgresDurability: durability = "strict" } = settings;
  const weakness = weakSettings(state, name);
  if (weakness) report(durability === "unchecked" ? "warn" : "fail", weakness);
  else report("ok", `${name} is version ${state.version}, and flushes every commit to disk.`);

  const stuck = cannotCommit(state, name);
  const lagging = laggingStandbys(state, name);
  if (stuck) report(durability === "unchecked" ? "warn" : "fail", stuck);
  else if (lagging) report(durability === "strict" ? "fail" : "warn", lagging);
  else if (state.synchronousStandbyNames !== "") report("ok", `${name} waits for a standby at every commit.`);
  else report("warn", `${name} has no standby. Unless its storage is replicated, losing its disk loses every session.`);
}

function reportUpkeep(upkeep: Upkeep, name: string, report: ReportFinding): void {
  const { autovacuum, connections, maxConnections, oldestTransactionMinutes: minutes } = upkeep;
  if (!autovacuum) report("warn", `${name} does not run autovacuum, so Troupe's tables will grow without end.`);
  if (minutes >= LONG_TRANSACTION_MINUTES)
    report("warn", `A transaction has been open for ${minutes} minutes. Until it ends, no dead row is reclaimed.`);
  if (connections > maxConnections * CROWDED)
    report("warn", `${name} has ${connections} of its ${maxConnections} connections in use.`);
}
