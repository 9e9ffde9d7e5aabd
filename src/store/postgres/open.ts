import type { Logger } from "pino";
import { PostgresLink } from "./connection.ts";
import { DurabilityWatch, type PostgresDurability, SYNCHRONOUS_COMMIT } from "./durability.ts";
import type { PrimaryLocator } from "./primary.ts";
import { migrate, readLayout, withConnection } from "./schema.ts";
import { PostgresStore } from "./store.ts";

/** Large records are compressed, and the default method takes several times as long. Not every build has lz4. */
const FASTEST_COMPRESSION = `(select case when 'lz4' = any (enumvals) then 'lz4' else setting end
  from pg_settings where name = 'default_toast_compression')`;

export interface PostgresStoreOptions {
  readonly primary: PrimaryLocator;
  readonly schema: string;
  readonly durability?: PostgresDurability;
  /** The number of shards that the store must have. The first node to start fixes it. */
  readonly shards?: number;
  /** How large the database may grow. */
  readonly diskBytes?: number;
  /** Opens the tables as they are, and refuses a database that has none. */
  readonly existing?: boolean;
  readonly logger: Logger;
}

/** Connects, refuses a server that could lose acknowledged writes, and makes or migrates the tables. */
export async function openPostgresStore(options: PostgresStoreOptions): Promise<PostgresStore> {
  const { primary, schema, logger } = options;
  const reads = await PostgresLink.open({ primary, schema, purpose: "reads", logger });
  let durability: DurabilityWatch | undefined;
  try {
    durability = await DurabilityWatch.open({
      link: reads,
      primary,
      durability: options.durability ?? "strict",
      logger,
    });
    const shards = await withConnection(primary, async (client) =>
      options.existing ? (await readLayout(client, schema))?.shards : migrate(client, schema, options.shards),
    );
    if (shards === undefined) throw new Error(`PostgreSQL holds no Troupe data in the schema "${schema}".`);
    const settings = {
      default_toast_compression: FASTEST_COMPRESSION,
      ...(options.durability !== "unchecked" && { synchronous_commit: SYNCHRONOUS_COMMIT }),
    };
    const commits = await PostgresLink.open({ primary, schema, purpose: "commits", settings, logger });
    return new PostgresStore({ shards, diskBytes: options.diskBytes, reads, commits, durability, logger });
  } catch (error) {
    durability?.close();
    reads.close();
    throw error;
  }
}
