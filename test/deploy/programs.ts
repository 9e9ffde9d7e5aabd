import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../support/servers.ts";

/** A temporary folder and the programs that run in it. */
export function workspace() {
  const folder = mkdtempSync(join(tmpdir(), "troupe-deploy-"));
  const children = [];
  return {
    folder,
    /** Resolves once `ready`, which is given the program's output so far, returns something truthy. */
    async start(command, args, env, ready) {
      const child = spawn(command, args, { cwd: folder, env: { PATH: process.env.PATH, ...env } });
      const closed = once(child, "close");
      children.push({ child, closed });
      let log = "";
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (chunk) => {
          log = (log + chunk).slice(-20_000);
        });
      }
      await until(`${command} is ready`, () => child.exitCode !== null || ready(log));
      if (child.exitCode !== null) throw new Error(`${command} stopped:\n${await closed.then(() => log)}`);
      return child;
    },
    async close() {
      for (const { child } of children) child.kill("SIGKILL");
      await Promise.allSettled(children.map(({ closed }) => closed));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
