import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { onTestFinished } from "vitest";

export const MAIN = resolve("dist/cli/main.js");

/** An empty folder far from the package, with the shop in it as app.ts, where the built command runs. */
export function project(shared: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "troupe-cli-"));
  copyFileSync("test/server/shop.ts", join(folder, "app.ts"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));

  function launch(args: string[], { env = {}, input = "", cwd = ".", program = MAIN } = {}) {
    const child = spawn(process.execPath, [program, ...args], {
      cwd: join(folder, cwd),
      env: { PATH: process.env.PATH, TROUPE_PORT: "0", ...shared, ...env },
    });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    child.stdin.on("error", () => {}).end(input);
    const exited = once(child, "close").then(([code]) => ({ code, ...output }));
    const stop = (signal: NodeJS.Signals) => {
      child.kill(signal);
      return exited;
    };
    onTestFinished(async () => void (await stop("SIGKILL")));
    return { child, output, exited, stop };
  }

  /** Resolves once the node has said where it listens. */
  async function node(args: string[], options?) {
    const running = launch(args, options);
    const url = await new Promise<string>((found, failed) => {
      const look = () => {
        const [address] = /http:\/\/127\.0\.0\.1:\d+/.exec(running.output.stdout + running.output.stderr) ?? [];
        if (address) found(address);
      };
      running.child.stdout.on("data", look);
      running.child.stderr.on("data", look);
      running.exited.then(({ stderr }) => failed(new Error(stderr)));
    });
    return { ...running, url };
  }

  return {
    folder,
    node,
    run: (args: string | string[], options?) => launch(Array.isArray(args) ? args : args.split(" "), options).exited,
  };
}
