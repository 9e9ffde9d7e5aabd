import pg from "pg";
import { checkLayout, DEFAULT_SHARDS, type StoreLayout } from "../layout.ts";
import { STORAGE_FORMAT } from "../store.ts";
import { type PrimaryLocator, reasonOf } from "./primary.ts";
import { MIGRATIONS } from "./tables.ts";

const INSUFFICIENT_PRIVILEGE = "42501";

interface Layout extends StoreLayout {
  /** How many of `MIGRATIONS` have been applied. */
  readonly migrations: number;
}

/** Each namespace has a schema of its own, which no namespace's name can make one of PostgreSQL's or the user's. */
export function schemaOf(namespace: string): string {
  return namespace === "troupe" ? namespace : `troupe_${namespace}`;
}

/** Runs `work` on a connection of its own, which is closed afterwards. Closing rolls back what `work` left open. */
export async function withConnection<T>(primary: PrimaryLocator, work: (client: pg.Client) => Promise<T>): Promise<T> {
  const client = await primary.connect().catch((error: unknown) => {
    throw new Error(`Cannot reach the PostgreSQL in TROUPE_POSTGRES_URL: ${reasonOf(error)}`);
  });
  try {
    return await work(client);
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) || error.code !== INSUFFICIENT_PRIVILEGE) throw error;
    throw new Error(
      `The role in TROUPE_POSTGRES_URL cannot make or use Troupe's tables: ${error.message}. ` +
        "Grant it CREATE on the database.",
    );
  } finally {
    await client.end();
  }
}

/** Reads the layout, or says why this version of Troupe cannot use what is there. Undefined before the first start. */
export async function readLayout(
  client: pg.Client,
  schema: string,
  wantedShards?: number,
): Promise<Layout | undefined> {
  const found = await client.query("select from pg_tables where schemaname = $1 and tablename = 'layout'", [schema]);
  if (found.rowCount === 0) return undefined;
  const [layout] = (await client.query<Layout>(`select * from ${pg.escapeIdentifier(schema)}.layout`)).rows as [Layout];
  if (layout.migrations > MIGRATIONS.length) {
    throw new Error(
      `PostgreSQL holds tables of version ${layout.migrations}, and this Troupe knows up to ${MIGRATIONS.length}. Upgrade it.`,
    );
  }
  checkLayout("PostgreSQL", layout, wantedShards);
  return layout;
}

/**
 * Makes the tables or brings them up to date, in one transaction, and returns the number of shards. Of several nodes
 * that start at once, one does the work while the others wait for its lock and then find nothing left to do.
 */
export async function migrate(client: pg.Client, schema: string, wantedShards?: number): Promise<number> {
  const current = await readLayout(client, schema, wantedShards);
  if (current?.migrations === MIGRATIONS.length && current.format === STORAGE_FORMAT) return current.shards;

  const name = pg.escapeIdentifier(schema);
  await client.query("begin isolation level read committed; set local idle_in_transaction_session_timeout = '30s'");
  await client.query("select pg_advisory_xact_lock(hashtext('troupe'), hashtext($1))", [schema]);
  const before = await readLayout(client, schema, wantedShards);
  // An administrator may have made the schema, for a role that may not make one.
  const { rowCount } = await client.query("select from pg_namespace where nspname = $1", [schema]);
  if (rowCount === 0) await client.query(`create schema ${name}`);
  await client.query(`set local search_path = ${name}`);
  const shards = before?.shards ?? wantedShards ?? DEFAULT_SHARDS;
  if (!before) {
    await client.query("create table layout (migrations int not null, format int not null, shards int not null)");
    await client.query("insert into layout values (0, $1, $2)", [STORAGE_FORMAT, shards]);
  }
  for (const step of MIGRATIONS.slice(before?.migrations ?? 0)) await client.query(step);
  await client.query("update layout set migrations = $1, format = $2", [MIGRATIONS.length, STORAGE_FORMAT]);
  await client.query("commit");
  return shards;
}
