import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { freePort, until } from "../support/servers.ts";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export interface DevProcess {
  readonly url: string;
  stop(): Promise<unknown>;
}

/** One `troupe dev` of the built package. */
export async function startDev(app: URL, env: Readonly<Record<string, string>>): Promise<DevProcess> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const child = spawn(process.execPath, [CLI, "dev", fileURLToPath(app)], {
    env: { ...process.env, ...env, TROUPE_HOST: "127.0.0.1", TROUPE_PORT: `${port}` },
    stdio: ["ignore", "ignore", "inherit"],
  });
  const closed = once(child, "close");
  process.once("exit", () => child.kill("SIGKILL"));
  await until("`troupe dev` is ready", async () => child.exitCode !== null || (await fetch(`${url}/readyz`)).ok);
  if (child.exitCode !== null) throw new Error(`\`troupe dev\` exited with ${child.exitCode}.`);
  return {
    url,
    stop() {
      child.kill("SIGKILL");
      return closed;
    },
  };
}
