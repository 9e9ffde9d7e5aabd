import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { until } from "./servers.ts";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

export interface NodeProcessOptions {
  /** The app's module. */
  readonly app: string;
  readonly port: number;
  readonly env: Readonly<Record<string, string>>;
  readonly roles?: string;
  /** Gets what the node prints. */
  readonly log?: (text: string) => void;
}

/** One `troupe serve` of the built package. It keeps its port across restarts. */
export class NodeProcess {
  readonly url: string;
  readonly #options: NodeProcessOptions;
  #child: ChildProcess | undefined;

  constructor(options: NodeProcessOptions) {
    this.#options = options;
    this.url = `http://127.0.0.1:${options.port}`;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  get alive(): boolean {
    return this.#child !== undefined && running.has(this.#child);
  }

  /** Resolves once the node is ready. */
  async start(): Promise<this> {
    const { app, port, env, roles, log } = this.#options;
    const child = spawn(process.execPath, [CLI, "serve", app, ...(roles ? ["--roles", roles] : [])], {
      env: { ...process.env, ...env, TROUPE_HOST: "127.0.0.1", TROUPE_PORT: `${port}` },
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.#child = child;
    running.add(child);
    child.once("close", () => running.delete(child));
    let lastWords = "";
    for (const output of [child.stdout, child.stderr]) {
      output.setEncoding("utf8").on("data", (text: string) => {
        lastWords = (lastWords + text).slice(-4000);
        log?.(text);
      });
    }
    await until("the node is ready", async () => !this.alive || (await this.ready()));
    if (!this.alive) throw new Error(`The node stopped:\n${lastWords}`);
    return this;
  }

  async ready(): Promise<boolean> {
    const probe = fetch(`${this.url}/readyz`, { method: "HEAD", signal: AbortSignal.timeout(2000) });
    return probe.then(({ ok }) => ok).catch(() => false);
  }

  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  /** SIGTERM drains the node. Resolves with its exit code. */
  async stop(signal: "SIGTERM" | "SIGKILL"): Promise<number | null | undefined> {
    const child = this.#child;
    if (child && this.alive && child.kill(signal)) await once(child, "close");
    return child?.exitCode;
  }
}
