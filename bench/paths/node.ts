/** One node of the built package with its HTTP API, on the embedded store or on a Redis and a NATS of its own. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { pino } from "pino";
import { type App, type Runtime, serve, signToken, startRuntime } from "../../dist/index.js";
import { startClusterNode } from "../../dist/runtime/cluster/node.js";
import { clusterSettings } from "../../dist/runtime/cluster/settings.js";
import { startNats, startRedis } from "../../test/support/servers.ts";

export const MODES = ["embedded", "cluster"] as const;
export type Mode = (typeof MODES)[number];

export interface Node {
  readonly runtime: Runtime;
  readonly url: string;
  readonly natsUrl?: string;
  token(role: string): Promise<string>;
  stop(): Promise<unknown>;
}

/** A figure from a node that has logged an error would not be of the job. */
function fail(line: string): void {
  process.stderr.write(line);
  process.exitCode = 1;
}

export async function startNode(mode: Mode, app: App, folder: string): Promise<Node> {
  const logger = pino({ level: "error" }, { write: fail });
  const [redis, nats] = mode === "cluster" ? await Promise.all([startRedis(), startNats()]) : [];
  const settings = redis && clusterSettings({ REDIS_URL: redis.url, NATS_URL: nats?.url });
  const runtime = settings
    ? (await startClusterNode({ app, settings, logger })).runtime
    : await startRuntime(app, { data: join(folder, "data"), logger });
  const keys = { secret: randomUUID() };
  const server = await serve(runtime, { port: 0, host: "127.0.0.1", tokens: keys });
  return {
    runtime,
    url: server.url,
    natsUrl: nats?.url,
    token: (role) => signToken({ sub: role, roles: [role] }, keys),
    stop: () =>
      runtime.close({ beforeDisconnect: server.close }).then(() => Promise.all([redis?.stop(), nats?.stop()])),
  };
}
