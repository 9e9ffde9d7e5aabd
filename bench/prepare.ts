import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, statfsSync } from "node:fs";
import { join, resolve } from "node:path";
import { benchPath } from "./machine/programs.ts";

const TMPFS = 0x01021994;

/** Its output goes to stderr, because stdout holds only results. */
const run = (command: string, ...args: string[]): unknown =>
  execFileSync(command, args, { cwd: benchPath(""), stdio: ["ignore", 2, 2] });

/** Installs the peers, and compiles what runs in other processes. */
export function install(): void {
  const lock = benchPath("package-lock.json");
  const installedLock = benchPath("node_modules/.installed-lock.json");
  if (!existsSync(installedLock) || !readFileSync(installedLock).equals(readFileSync(lock))) {
    run("npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts");
    copyFileSync(lock, installedLock);
  }
  run(benchPath("../node_modules/.bin/tsc"), "-p", "tsconfig.build.json");
}

/** Puts every temporary folder of this process under one that is on a disk, and removes it at exit. */
export function useDataFolder(parent: string): void {
  if (statfsSync(parent).type === TMPFS)
    throw new Error(`${parent} is in memory, where fsync costs nothing. Pass --data.`);
  const folder = mkdtempSync(join(resolve(parent), "troupe-bench-"));
  // Under root, Postgres runs as another user, who must be able to pass through.
  chmodSync(folder, 0o711);
  process.env.TMPDIR = folder;
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
}

export const isolated = process.env.BENCH_ISOLATED === "1";

/**
 * Runs this command again in a network namespace that has loopback and nothing else, and gives its exit code.
 * Restate's server asks GitHub for its latest release at every start, and has no setting to stop that.
 */
export async function rerunIsolated(): Promise<number> {
  const asUser = process.getuid?.() === 0 ? [] : ["--map-current-user", "--keep-caps"];
  const enter = ["--net", ...asUser, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"];
  const trial = spawnSync("unshare", [...enter, "true"], { encoding: "utf8" });
  if (trial.status !== 0) {
    throw new Error(
      `Could not make a private network with unshare and ip: ${trial.error?.message ?? trial.stderr.trim()}\n` +
        "Pass --shared-network to run without one. Restate will then ask GitHub for its latest release.",
    );
  }
  const jiti = benchPath("../node_modules/.bin/jiti");
  const child = spawn("unshare", [...enter, process.execPath, jiti, benchPath("main.ts"), ...process.argv.slice(2)], {
    stdio: "inherit",
    env: { ...process.env, BENCH_ISOLATED: "1" },
  });
  for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, "exit");
  return code ?? 1;
}
