/** Opens a store for reading beside whichever nodes are using it. */
import { copyFile, mkdtemp, open, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pino } from "pino";
import { DEFAULT_NAMESPACE, storeProblem } from "../../runtime/cluster/settings.ts";
import { dataFolder } from "../../runtime/embedded.ts";
import type { Store } from "../../store/store.ts";

const COPY_TRIES = 20;
const LOG_HEADER_BYTES = 32;

export interface OpenStore {
  readonly store: Store;
  readonly shards: number;
}

/** Opens the store that the environment names: PostgreSQL, Redis, or else a copy of the embedded store. */
export async function openConfiguredStore(
  env: Readonly<Record<string, string | undefined>>,
): Promise<OpenStore & { readonly name: string }> {
  const redisUrl = env.REDIS_URL?.trim();
  const postgresUrl = env.TROUPE_POSTGRES_URL?.trim();
  const namespace = env.TROUPE_NAMESPACE?.trim() || undefined;
  if (redisUrl && postgresUrl) throw new Error(storeProblem({ redisUrl, postgresUrl }));
  if (postgresUrl) return { name: "PostgreSQL", ...(await openPostgres(postgresUrl, namespace)) };
  if (redisUrl) return { name: "Redis", ...(await openRedis({ redisUrl, namespace })) };
  return { name: dataFolder(), ...(await openCopy(dataFolder())) };
}

export async function openPostgres(postgresUrl: string, namespace = DEFAULT_NAMESPACE): Promise<OpenStore> {
  const [{ openPostgresStore }, { PrimaryLocator }, { schemaOf }] = await Promise.all([
    import("../../store/postgres/open.ts"),
    import("../../store/postgres/primary.ts"),
    import("../../store/postgres/schema.ts"),
  ]);
  const store = await openPostgresStore({
    primary: new PrimaryLocator(postgresUrl),
    schema: schemaOf(namespace),
    durability: "unchecked",
    existing: true,
    logger: pino({ level: "silent" }),
  });
  return { store, shards: store.shards };
}

export async function openRedis({
  redisUrl,
  namespace = DEFAULT_NAMESPACE,
}: {
  readonly redisUrl: string;
  readonly namespace?: string;
}): Promise<OpenStore> {
  const [{ RedisStore, readLayout }, { DurableWrites }, { RedisKeys }, { RedisLink }] = await Promise.all([
    import("../../store/redis/store.ts"),
    import("../../store/redis/durability.ts"),
    import("../../store/redis/keys.ts"),
    import("../../store/redis/connection.ts"),
  ]);
  const logger = pino({ level: "silent" });
  const keys = new RedisKeys(namespace);
  const link = await RedisLink.open(redisUrl, logger);
  try {
    const layout = await readLayout(link, keys);
    if (!layout) throw new Error(`Redis holds no Troupe data in the namespace "${namespace}".`);
    const writes = await DurableWrites.open(link, { durability: "unchecked" }, logger);
    return { store: new RedisStore(writes, keys, layout.shards, logger), shards: layout.shards };
  } catch (error) {
    link.close();
    throw error;
  }
}

/**
 * A running node locks its file, so this reads a private copy. Call it from another process than that node's: closing
 * a file drops the locks that its process holds on it.
 */
export async function openCopy(folder: string): Promise<OpenStore> {
  const file = resolve(folder, "troupe.db");
  await stat(file).catch(() =>
    Promise.reject(
      new Error(`There is no store in ${resolve(folder)}. Set TROUPE_DATA, REDIS_URL or TROUPE_POSTGRES_URL.`),
    ),
  );
  const { SqliteStore } = await import("../../store/sqlite/store.ts");
  const copy = await mkdtemp(join(tmpdir(), "troupe-check-"));
  const removeCopy = (): Promise<void> => rm(copy, { recursive: true, force: true });
  try {
    await copyWhole(file, join(copy, "troupe.db"));
    const store = await SqliteStore.open(copy);
    const close = store.close.bind(store);
    return { store: Object.assign(store, { close: () => close().finally(removeCopy) }), shards: 1 };
  } catch (error) {
    await removeCopy();
    throw error;
  }
}

/** The log only grows until a checkpoint changes the file and then the log's header. Without either, the two agree. */
async function copyWhole(file: string, target: string): Promise<void> {
  for (let tries = 0; tries < COPY_TRIES; tries++) {
    const before = await stampOf(file);
    await copyFile(file, target);
    await copyFile(`${file}-wal`, `${target}-wal`).catch((error: NodeJS.ErrnoException) =>
      error.code === "ENOENT" ? rm(`${target}-wal`, { force: true }) : Promise.reject(error),
    );
    if ((await stampOf(file)) === before) return;
  }
  throw new Error(`${file} changes too fast to be copied. Try again when the node is less busy, or stop it.`);
}

async function stampOf(file: string): Promise<string> {
  const header = Buffer.alloc(LOG_HEADER_BYTES);
  const log = await open(`${file}-wal`).catch(() => undefined);
  await log?.read(header).finally(() => log.close());
  return `${(await stat(file, { bigint: true })).mtimeNs} ${header.toString("hex")}`;
}
