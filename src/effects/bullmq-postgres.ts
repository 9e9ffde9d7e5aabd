import {
  assertSchemaCompatibility,
  createPostgresBackend,
  DEFAULT_SCHEMA,
  LATEST_SCHEMA_VERSION,
  type PostgresConnectionOptions,
  runMigrations,
  SchemaMigrationRequiredError,
} from "bullmq";
import pg from "pg";
import type { PostgresLink } from "../store/postgres/connection.ts";
import { disconnect, type PrimaryLocator } from "../store/postgres/primary.ts";
import { withConnection } from "../store/postgres/schema.ts";
import { SILENCE_MS } from "../store/silence.ts";
import type { JobStorage } from "./bullmq.ts";

/** Connections for BullMQ's statements. Each worker keeps one more, on which it listens for jobs. */
const SHARED_CONNECTIONS = 2;

/**
 * A lost job is offered again from the outbox, so a job waits for neither disk nor standby. The job table is mostly
 * empty, and a plan that was made for an empty table must still use its indexes under a backlog.
 */
const SET_UP = `select set_config('search_path', '${DEFAULT_SCHEMA}', false), set_config('synchronous_commit', 'off', false),
  set_config('application_name', 'troupe jobs', false), set_config('enable_seqscan', 'off', false),
  set_config('jit', 'off', false), pg_is_in_recovery() as standby`;

/**
 * BullMQ's jobs in PostgreSQL, in BullMQ's own schema. All of a node's queues and workers share one pool.
 * `permitLink` is closed with the queue.
 */
export async function postgresJobs(
  primary: PrimaryLocator,
  permitLink: PostgresLink,
  namespace: string,
): Promise<JobStorage<PostgresConnectionOptions>> {
  await withConnection(primary, migrateJobs);
  const clients = new Set<pg.Client>();
  const disconnectAll = (): void => clients.forEach(disconnect);

  /** A pool has one fixed address, so each of its connections looks up the primary for itself. */
  class PrimaryClient extends pg.Client {
    constructor() {
      super({ ...primary.current.config, query_timeout: SILENCE_MS });
      clients.add(this);
      // A lost connection also rejects its queries, which is where BullMQ handles the failure.
      this.on("end", () => clients.delete(this)).on("error", () => {});
    }
  }
  const pool = new pg.Pool({
    Client: PrimaryClient,
    max: SHARED_CONNECTIONS,
    connectionTimeoutMillis: SILENCE_MS,
    async onConnect(client) {
      if ((await client.query<{ standby: boolean }>(SET_UP)).rows[0]?.standby) throw new Error("It is a standby.");
    },
  }).on("error", () => {});
  // BullMQ listens to the pool once for each queue and worker.
  pool.setMaxListeners(0);
  primary.onMove(disconnectAll);

  return {
    backend: createPostgresBackend,
    nameOf: (queue) => `${namespace}.${encodeURIComponent(queue)}`,
    producer: pool,
    consumer() {
      pool.options.max++;
      return [pool, () => void pool.options.max--];
    },
    close() {
      if (!pool.ending) void pool.end();
      disconnectAll();
      permitLink.close();
    },
  };
}

/** BullMQ's migration takes locks and needs rights even when there is nothing to do, so it runs only if there is. */
async function migrateJobs(client: pg.Client): Promise<void> {
  const version = await assertSchemaCompatibility(client).catch((error: unknown) => {
    if (error instanceof SchemaMigrationRequiredError) return 0;
    throw error;
  });
  if (version < LATEST_SCHEMA_VERSION) await runMigrations(client);
}
