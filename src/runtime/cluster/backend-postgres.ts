import { BullQueue } from "../../effects/bullmq.ts";
import { postgresJobs } from "../../effects/bullmq-postgres.ts";
import { postgresPermitCounter } from "../../effects/permit-counter-postgres.ts";
import { PostgresLink } from "../../store/postgres/connection.ts";
import { openPostgresStore } from "../../store/postgres/open.ts";
import { PrimaryLocator } from "../../store/postgres/primary.ts";
import { schemaOf } from "../../store/postgres/schema.ts";
import type { Backend, BackendOptions } from "./backend.ts";
import { postgresLeases } from "./leases-postgres.ts";

/** Leases and permits are stated again several times a second, so their writes wait for neither disk nor standby. */
const UNFLUSHED = { synchronous_commit: "'off'" };

export async function openPostgresBackend(postgresUrl: string, options: BackendOptions): Promise<Backend> {
  const {
    namespace,
    node,
    logger,
    keep,
    shards,
    postgresDurability: durability,
    postgresDiskBytes: diskBytes,
  } = options;
  const primary = new PrimaryLocator(postgresUrl);
  const schema = schemaOf(namespace);
  const openLink = async (purpose: string): Promise<PostgresLink> =>
    keep(await PostgresLink.open({ primary, schema, purpose, settings: UNFLUSHED, logger }));

  const store = keep(await openPostgresStore({ primary, schema, shards, durability, diskBytes, logger }));
  const permitLink = await openLink("permits");
  const jobs = await postgresJobs(primary, permitLink, namespace);
  return {
    store,
    queue: keep(new BullQueue(jobs, postgresPermitCounter(permitLink, node), logger)),
    leases: postgresLeases(await openLink("leases"), store),
    problems: () => store.problems(),
  };
}
