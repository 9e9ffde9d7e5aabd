import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import pg from "pg";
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

interface Installation {
  readonly bin: string;
  readonly env: NodeJS.ProcessEnv;
}

const subfolders = (folder: string): string[] =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
const debianBins = (root: string): string[] =>
  subfolders(join(root, "usr/lib/postgresql")).map((version) => join(version, "bin"));

/** Unpacks the distribution's packages, with the libraries that this machine lacks. It needs no root. */
function unpack(root: string): void {
  mkdirSync(root);
  chmodSync(root, 0o755);
  const apt = (...args: string[]): string =>
    execFileSync("apt-get", args, { cwd: root, encoding: "utf8", stdio: "pipe" });
  const plan = apt("install", "--simulate", "--no-install-recommends", "postgresql");
  apt("download", ...Array.from(plan.matchAll(/^Inst (\S+)/gm), (match) => match[1] ?? ""));
  for (const archive of readdirSync(root)) execFileSync("dpkg", ["-x", archive, "."], { cwd: root });
}

/** The machine's own Postgres, or else one unpacked for this run. */
export function findPostgres(): Installation {
  const folders = [...debianBins("/"), ...(process.env.PATH ?? "").split(delimiter)];
  const installed = folders.find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))));
  if (installed) return { bin: installed, env: {} };
  const root = join(tmpdir(), "postgres-packages");
  try {
    if (!existsSync(root)) unpack(root);
  } catch (cause) {
    throw new Error("Put PostgreSQL's initdb on PATH, or leave out langgraph and dbos with --systems.", { cause });
  }
  return {
    bin: debianBins(root)[0] ?? root,
    env: { LD_LIBRARY_PATH: subfolders(join(root, "usr/lib")).join(delimiter) },
  };
}

export async function startPostgres(): Promise<{ program: Program; url: string; version: string }> {
  const { bin, env } = findPostgres();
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
