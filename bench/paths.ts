/** Times each feature through each interface, in both modes, at one size and at ten times that. */
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { pino } from "pino";
import { startClusterNode } from "../src/cluster/node.ts";
import { clusterSettings } from "../src/cluster/settings.ts";
import { type Runtime, serve, signToken, startRuntime } from "../src/index.ts";
import { startNats, startRedis } from "../test/support/servers.ts";
import { app, fill, PATHS, type World } from "./paths-app.ts";

const SIZES = [100, 1_000] as const;
const REPEATS = 5;
const keys = { secret: "a secret for this benchmark, and no more" };
const folder = mkdtempSync(join(tmpdir(), "troupe-paths-"));

async function medianMs(task: () => Promise<unknown>, repeats: number): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run <= repeats; run++) {
    const startedAt = performance.now();
    await task();
    if (run > 0) times.push(performance.now() - startedAt);
  }
  return times.sort((a, b) => a - b)[Math.floor(repeats / 2)] as number;
}

async function measure(mode: string, runtime: Runtime, publish?: World["publish"]): Promise<void> {
  const server = await serve(runtime, { port: 0, tokens: keys });
  const worlds: World[] = [];
  for (const size of SIZES) {
    const tenant = `t${size}`;
    const tokens = new Map<string, string>();
    for (const role of ["user", "staff", "feed", "operator", "auditor"])
      tokens.set(role, await signToken({ sub: role, roles: [role], tenant }, keys));
    const world: World = {
      runtime,
      size,
      tenant,
      publish,
      file: join(folder, "file"),
      as: (role) => ({ sub: role, roles: [role], tenant }),
      async http(role, path, body) {
        const headers = { authorization: `Bearer ${tokens.get(role)}`, "content-type": "application/json" };
        const response = await fetch(`${server.url}/v1${path}`, {
          method: body ? "POST" : "GET",
          headers,
          body: body && JSON.stringify(body),
        });
        const text = await response.text();
        if (!response.ok) throw new Error(`${path}: ${text}`);
      },
      cli: (role, ...args) =>
        promisify(execFile)(process.execPath, ["dist/cli/main.js", ...args], {
          env: { TROUPE_URL: server.url, TROUPE_TOKEN: tokens.get(role) },
        }),
    };
    await fill(world);
    worlds.push(world);
  }
  for (const [feature, { grows, ...interfaces }] of Object.entries(PATHS)) {
    for (const [through, task] of Object.entries(interfaces)) {
      if (through === "NATS" && !publish) continue;
      const times: number[] = [];
      for (const world of worlds) times.push(await medianMs(() => task(world), through === "CLI" ? 1 : REPEATS));
      const [small = 0, large = 0] = times;
      console.log(
        `| ${feature} | ${through} | ${mode} | ${small.toFixed(1)} | ${large.toFixed(1)} | ${(large / small).toFixed(1)}× | ${grows ? "10×" : "1×"} |`,
      );
    }
  }
  await runtime.close({ beforeDisconnect: server.close });
}

console.log(
  `| Feature | Through | Mode | ms at ${SIZES[0]} | ms at ${SIZES[1]} | Growth | Growth of the job |\n|---|---|---|---|---|---|---|`,
);
await measure("embedded", await startRuntime(app, { data: join(folder, "data") }));

const [redis, nats] = await Promise.all([startRedis(), startNats()]);
const settings = clusterSettings({ REDIS_URL: redis.url, NATS_URL: nats.url });
const { runtime } = await startClusterNode({ app, settings, logger: pino({ level: "error" }) });
const connection = await connect({ servers: nats.url });
await measure("cluster", runtime, (subject, message) =>
  jetstream(connection).publish(subject, JSON.stringify(message)),
);
await connection.close();
await Promise.all([redis.stop(), nats.stop()]);
rmSync(folder, { recursive: true });
