import { execFileSync } from "node:child_process";
import { chownSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { findPostgres } from "../../test/support/server-programs.ts";
import { freePort } from "../../test/support/servers.ts";
import { Program, scratchFolder } from "../machine/programs.ts";

const NOBODY = 65_534;
const SETTINGS = [
  "listen_addresses=127.0.0.1",
  "unix_socket_directories=",
  "fsync=on",
  "synchronous_commit=on",
  "shared_buffers=1GB",
  "max_wal_size=8GB",
  "checkpoint_timeout=30min",
  "random_page_cost=1.1",
  "jit=off",
];

export async function startPostgres(): Promise<{ program: Program; url: string; version: string }> {
  const { bin, env: found } = findPostgres();
  const env = { LD_LIBRARY_PATH: found.LD_LIBRARY_PATH };
  const data = scratchFolder("postgres-data");
  // Postgres refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(data, user.uid, user.gid);
  const options = { ...user, env, cwd: data };
  const init = ["-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"];
  execFileSync(join(bin, "initdb"), init, { ...options, stdio: "pipe" });
  const port = await freePort();
  const args = ["-D", data, "-p", String(port), ...SETTINGS.flatMap((setting) => ["-c", setting])];
  const program = new Program("postgres", join(bin, "postgres"), args, options);
  const url = `postgresql://bench:bench@127.0.0.1:${port}/postgres?sslmode=disable`;
  let version = "";
  await program.ready(async () => {
    const client = new pg.Client(url);
    await client.connect();
    version = (await client.query("show server_version")).rows[0].server_version.split(" ")[0];
    await client.end();
  });
  return { program, url, version };
}

/** The size of Troupe's tables with their indexes. */
export async function troupeBytesIn(url: string): Promise<number> {
  const client = new pg.Client(url);
  await client.connect();
  const sizes =
    "select sum(pg_total_relation_size(relid)) as bytes from pg_stat_user_tables where schemaname = 'troupe'";
  const { rows } = await client.query(sizes).finally(() => client.end());
  return Number(rows[0].bytes);
}
