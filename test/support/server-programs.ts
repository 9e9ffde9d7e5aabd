import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../.cache/servers", import.meta.url));

const DEBIAN_PACKAGES = {
  "redis-server": ["redis-server", "redis-tools", "libjemalloc2", "liblzf1", "libatomic1"],
  "nats-server": ["nats-server"],
  bwrap: ["bubblewrap"],
  promtool: ["prometheus"],
};

export type ProgramName = keyof typeof DEBIAN_PACKAGES;

export interface Program {
  readonly command: string;
  readonly env: NodeJS.ProcessEnv;
}

/** Finds a program on PATH, or unpacks Debian's packages into `.cache/`, which needs no root. */
export function findProgram(name: ProgramName): Program {
  const installed = firstWith(name, pathFolders());
  if (installed) return { command: installed, env: process.env };
  const root = join(CACHE, name);
  if (!existsSync(root)) unpack(name, root, () => DEBIAN_PACKAGES[name]);
  const command = firstWith(name, [join(root, "usr/bin"), join(root, "usr/sbin")]);
  if (!command) throw new Error(`${root} holds no ${name}. Delete that folder and try again.`);
  return { command, env: withLibraries(root) };
}

/** The folder of PostgreSQL's programs: on PATH, where Debian installs them, or else unpacked from Debian's packages. */
export function findPostgres(): { readonly bin: string; readonly env: NodeJS.ProcessEnv } {
  const installed = firstWith("initdb", [...pathFolders(), ...postgresFolders("/")]);
  if (installed) return { bin: dirname(realpathSync(installed)), env: process.env };
  // For root the server runs as another user, who may not be able to enter the checkout.
  const root = process.getuid?.() === 0 ? join(tmpdir(), "troupe-postgres-packages") : join(CACHE, "postgres");
  if (!existsSync(root)) unpack("initdb", root, postgresPackages);
  const [bin] = postgresFolders(root);
  if (!bin || statSync(root).uid !== process.getuid?.())
    throw new Error(`${root} holds no PostgreSQL of this user's. Delete that folder and try again.`);
  return { bin, env: withLibraries(root) };
}

const pathFolders = (): string[] => (process.env.PATH ?? "").split(delimiter);

function subfolders(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

/** The newest version first. */
function postgresFolders(root: string): string[] {
  return subfolders(join(root, "usr/lib/postgresql"))
    .reverse()
    .map((version) => join(version, "bin"));
}

/** The server and its client programs, with whatever they need that this machine lacks. */
function postgresPackages(): string[] {
  const apt = (program: string, ...args: string[]): string =>
    execFileSync(program, args, { encoding: "utf8", stdio: "pipe", env: { ...process.env, LC_ALL: "C" } });
  const version = /Depends: postgresql-(\d+)/.exec(apt("apt-cache", "depends", "postgresql"))?.[1];
  const plan = apt("apt-get", "install", "--simulate", "--no-install-recommends", "postgresql");
  // The compiler for queries is a third of the download, and the server runs without it.
  const libraries = [...plan.matchAll(/^Inst (lib(?!llvm|z3)\S+)/gm)].map(([, name]) => name as string);
  return [`postgresql-${version}`, `postgresql-client-${version}`, ...libraries];
}

function withLibraries(root: string): NodeJS.ProcessEnv {
  const folders = [...subfolders(join(root, "usr/lib")), ...subfolders(join(root, "lib"))];
  return { ...process.env, LD_LIBRARY_PATH: folders.join(delimiter) };
}

function firstWith(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Unpacks aside and renames, so that test files running in parallel never see half a folder. */
function unpack(name: string, root: string, packages: () => readonly string[]): void {
  mkdirSync(dirname(root), { recursive: true });
  const work = mkdtempSync(`${root}-`);
  try {
    execFileSync("apt-get", ["download", ...packages()], { cwd: work, stdio: "pipe" });
    for (const archive of readdirSync(work)) execFileSync("dpkg", ["-x", archive, "root"], { cwd: work });
    renameSync(join(work, "root"), root);
  } catch (cause) {
    if (existsSync(root)) return;
    throw new Error(
      `${name} is not on PATH, and Debian's package could not be unpacked. ` +
        "Tests need Redis 7, NATS 2.9, PostgreSQL 15 or later, and on Linux bubblewrap: " +
        "`apt-get install redis-server nats-server postgresql bubblewrap`, " +
        "or `brew install redis nats-server postgresql`.",
      { cause },
    );
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
