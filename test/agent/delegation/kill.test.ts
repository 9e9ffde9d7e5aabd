import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient } from "troupe-runtime/client";
import { expect, onTestFinished, test } from "vitest";
import { signToken } from "../../../src/server/serve.ts";
import { freePort, startNats, startRedis } from "../../support/servers.ts";

const secret = "s".repeat(32);

async function clusterSettings() {
  const [redis, nats] = await Promise.all([startRedis(), startNats()]);
  onTestFinished(async () => void (await Promise.all([redis.stop(), nats.stop()])));
  return { REDIS_URL: redis.url, NATS_URL: nats.url, TROUPE_SHARDS: "8" };
}

test.each([
  ["dev", 1],
  ["serve", 2],
])(
  "killing every `%s` node in a three-level delegation loses no finished child's work and repeats none",
  async (command, count) => {
    const folder = mkdtempSync(join(tmpdir(), "troupe-tree-"));
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    const WORK_LOG = join(folder, "log");
    const env = {
      WORK_LOG,
      TROUPE_DATA: join(folder, "data"),
      TROUPE_JWT_SECRET: secret,
      ...(command === "serve" && (await clusterSettings())),
    };
    const ports = await Promise.all(Array.from({ length: count }, freePort));
    const start = () =>
      ports.map((port) => {
        const node = spawn(process.execPath, ["dist/cli/main.js", command, "test/agent/delegation/tree-app.mjs"], {
          env: { ...env, TROUPE_PORT: `${port}` },
          stdio: "ignore",
        });
        onTestFinished(() => void node.kill("SIGKILL"));
        return node;
      });
    const client = createClient({
      url: `http://127.0.0.1:${ports[0]}`,
      token: await signToken({ sub: "ann", roles: ["user"] }, { secret }),
    });
    const states = async (agent: string) => (await client.sessions(agent)).sessions.map(({ state }) => state).sort();
    const log = () => readFileSync(WORK_LOG, "utf8").trim().split("\n").sort();
    const boss = client.session("boss", "tree");

    const nodes = start();
    await expect.poll(() => boss.send({ type: "message", data: { text: "x" } }, { key: "first" })).toBeDefined();
    await expect.poll(log).toContain("reporting xbb");
    await expect.poll(() => states("worker")).toEqual(["idle", "idle", "idle", "thinking"]);
    await expect.poll(() => states("lead")).toEqual(["idle", "waiting"]);
    const before = log();
    await Promise.all(nodes.map((node) => node.kill("SIGKILL") && once(node, "exit")));
    start();
    await expect.poll(() => log().length).toBeGreaterThan(before.length);
    writeFileSync(`${WORK_LOG}.go`, "");

    await expect.poll(async () => (await boss.view()).items.at(-1).view.text).toBe("xaa+xab+xba+xbb");
    const others = (lines: string[]) => lines.filter((line) => line !== "reporting xbb");
    expect(others(log())).toEqual(others(before));
    expect(log().filter((line) => line.startsWith("dug"))).toEqual(["dug xaa", "dug xab", "dug xba", "dug xbb"]);
    expect(await states("worker")).toEqual(Array(4).fill("idle"));
  },
);
