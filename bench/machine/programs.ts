import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const STOP_LIMIT_MS = 30_000;
const running = new Set<ChildProcess>();

/** Kills whatever programs are still running, such as those of a system that failed halfway through its start. */
export function endPrograms(): void {
  for (const child of running) child.kill("SIGKILL");
}
process.on("exit", endPrograms);

/** A path from the benchmark's own folder. */
export const benchPath = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const scratchFolder = (name: string): string => mkdtempSync(join(tmpdir(), `${name}-`));

export async function until(what: string, holds: () => boolean | Promise<boolean>, limitMs = 120_000): Promise<void> {
  for (const endsAt = Date.now() + limitMs; !(await holds()); await sleep(50)) {
    if (Date.now() > endsAt) throw new Error(`Gave up waiting for ${what} after ${limitMs} ms`);
  }
}

/** A child process. It inherits no setting but `PATH`, so nothing in the caller's shell can tune it or point it elsewhere. */
export class Program {
  readonly role: string;
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly #logPath: string;

  constructor(role: string, command: string, args: readonly string[], options: SpawnOptions = {}) {
    const cwd = scratchFolder(role);
    this.role = role;
    this.#logPath = join(cwd, "output.log");
    const log = openSync(this.#logPath, "a");
    const env = { PATH: process.env.PATH, ...options.env };
    this.#child = spawn(command, args, { cwd, ...options, env, stdio: ["ignore", log, log] });
    closeSync(log);
    running.add(this.#child);
    this.#exited = new Promise((resolve) => this.#child.on("exit", resolve).on("error", resolve)).then(() =>
      running.delete(this.#child),
    );
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  get output(): string {
    return readFileSync(this.#logPath, "utf8").slice(-2000);
  }

  /** Waits until `probe` stops rejecting. */
  ready(probe: () => Promise<unknown>): Promise<void> {
    return until(`${this.role} to start`, () => {
      if (!running.has(this.#child)) throw new Error(`${this.role} exited:\n${this.output}`);
      return probe().then(
        () => true,
        () => false,
      );
    });
  }

  /** Waits until a GET on loopback succeeds. */
  serving(port: number, path: string): Promise<void> {
    return this.ready(async () => {
      const response = await fetch(`http://127.0.0.1:${port}${path}`);
      await response.arrayBuffer();
      if (!response.ok) throw new Error(`${path} answered ${response.status}`);
    });
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    this.#child.kill(signal);
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), STOP_LIMIT_MS);
    await this.#exited;
    clearTimeout(timer);
  }
}
