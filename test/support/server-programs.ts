import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../.cache/servers", import.meta.url));

const DEBIAN_PACKAGES = {
  "redis-server": ["redis-server", "redis-tools", "libjemalloc2", "liblzf1", "libatomic1"],
  "nats-server": ["nats-server"],
  bwrap: ["bubblewrap"],
};

export type ProgramName = keyof typeof DEBIAN_PACKAGES;

export interface Program {
  readonly command: string;
  readonly env: NodeJS.ProcessEnv;
}

/** Finds a program on PATH, or unpacks Debian's packages into `.cache/`, which needs no root. */
export function findProgram(name: ProgramName): Program {
  const installed = firstWith(name, (process.env.PATH ?? "").split(delimiter));
  if (installed) return { command: installed, env: process.env };
  const root = join(CACHE, name);
  if (!existsSync(root)) unpack(name, root);
  const command = firstWith(name, [join(root, "usr/bin"), join(root, "usr/sbin")]);
  if (!command) throw new Error(`${root} holds no ${name}. Delete that folder and try again.`);
  const libraries = join(root, "usr/lib");
  const folders = existsSync(libraries) ? readdirSync(libraries).map((folder) => join(libraries, folder)) : [];
  return { command, env: { ...process.env, LD_LIBRARY_PATH: folders.join(delimiter) } };
}

function firstWith(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Unpacks aside and renames, so that test files running in parallel never see half a folder. */
function unpack(name: ProgramName, root: string): void {
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(`${root}-`);
  try {
    execFileSync("apt-get", ["download", ...DEBIAN_PACKAGES[name]], { cwd: work, stdio: "pipe" });
    for (const archive of readdirSync(work)) execFileSync("dpkg", ["-x", archive, "root"], { cwd: work });
    renameSync(join(work, "root"), root);
  } catch (cause) {
    if (existsSync(root)) return;
    throw new Error(
      `${name} is not on PATH, and Debian's package could not be unpacked. ` +
        "Tests need Redis 7, NATS 2.9 or later, and on Linux bubblewrap: " +
        "`apt-get install redis-server nats-server bubblewrap`, " +
        "or `brew install redis nats-server`.",
      { cause },
    );
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
