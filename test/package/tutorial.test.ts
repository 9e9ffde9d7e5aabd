/** Follows docs/tutorial.md block by block. Only the install and the port numbers differ from what a reader does. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { button, sees, visit } from "../console/people.ts";
import { findProgram } from "../support/server-programs.ts";
import { freePort } from "../support/servers.ts";

const READY = /Troupe is serving|Local:|Ready to accept|Server is ready|The node is serving/;

/** A folder in which this checkout and its packages stand in for `npm install`. */
function installedProject(): string {
  const folder = mkdtempSync(join(tmpdir(), "troupe-tutorial-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  mkdirSync(join(folder, "node_modules/.bin"), { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const link = (target: string, name: string) => symlinkSync(resolve(target), join(folder, "node_modules", name));
  link(".", "troupe-runtime");
  for (const name of ["zod", "@types", ".bin/jiti", ".bin/vite"]) link(`node_modules/${name}`, name);
  const program = `#!/bin/sh\nexec node "${resolve("dist/cli/main.js")}" "$@"\n`;
  writeFileSync(join(folder, "node_modules/.bin/troupe"), program, { mode: 0o755 });
  return folder;
}

test("every step of the tutorial does what it says", { timeout: 300_000 }, async () => {
  const cwd = installedProject();
  const ports = new Map<string, number>();
  for (const written of ["7700", "7701", "7702", "5173", "6379", "4222"]) ports.set(written, await freePort());
  const text = readFileSync("docs/tutorial.md", "utf8").replace(/\b\d{4}\b/g, (port) => `${ports.get(port) ?? port}`);
  const [redis, nats] = [findProgram("redis-server"), findProgram("nats-server")];
  const PATH = [dirname(redis.command), dirname(nats.command), process.env.PATH].join(delimiter);
  const env = { PATH, LD_LIBRARY_PATH: redis.env.LD_LIBRARY_PATH, TROUPE_PORT: `${ports.get("7700")}`, NO_COLOR: "1" };

  const running = new Map<string, { output: string; kill(): Promise<unknown> }>();
  async function leaveRunning(command: string): Promise<void> {
    await running.get(command)?.kill();
    const child = spawn("sh", ["-c", command], { cwd, env, detached: true });
    const closed = once(child, "close");
    const terminal = {
      output: "",
      kill() {
        if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
        return closed;
      },
    };
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (terminal.output += data));
    running.set(command, terminal);
    onTestFinished(async () => void (await terminal.kill()));
    await expect.poll(() => terminal.output).toMatch(READY);
  }
  async function run(command: string): Promise<string> {
    const { stdout, stderr } = await promisify(execFile)("sh", ["-c", command], { cwd, env }).catch((failed) => failed);
    return stdout + stderr;
  }

  let page: Awaited<ReturnType<typeof visit>> | undefined;
  for (const [, language, title, body] of text.matchAll(/^```(\w+)(?: title="(.*)")?\n([\s\S]*?)^```/gm)) {
    if (title === "Leave this running") await leaveRunning(body);
    else if (title) {
      const dev = running.get("npx troupe dev app.ts\n");
      const before = dev?.output.length;
      writeFileSync(join(cwd, title), body);
      if (dev && title === "app.ts") await expect.poll(() => dev.output.slice(before)).toMatch(/reloaded/i);
    }
    for (const step of language === "console" ? body.split(/^\$ /m).slice(1) : []) {
      const [command, ...shown] = step.trim().split("\n");
      const output = await run(command);
      for (const line of shown) expect(output, command).toContain(line);
      if (!command.startsWith("echo")) continue;
      page = await visit(output.trim());
      await page.getByLabel("Message").fill("Refund order 6");
      await button(page, "Send").click();
      await sees(page, "toolCall: awaitingApproval");
    }
  }
  await sees(page, "Your refund is on its way.");
  expect(readFileSync(join(cwd, "payments.txt"), "utf8").match(/\d+/g)).toEqual(["1", "2", "4", "6", "7"]);

  const flags = "--noEmit --strict --skipLibCheck --allowImportingTsExtensions --module preserve --types node";
  expect(await run(`"${resolve("node_modules/.bin/tsc")}" ${flags} *.ts`)).toBe("");
});
