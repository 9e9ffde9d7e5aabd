/** `npm run soak [-- --minutes N] [-- --rate N]`: ever new sessions at a fixed rate, on `troupe dev` and on a cluster. */
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { connect } from "@nats-io/transport-node";
import { storyteller } from "../chaos/stories.ts";
import { NodeProcess } from "../support/node-process.ts";
import { freePort, startNats, startRedis } from "../support/servers.ts";
import { startDev } from "./dev-process.ts";
import { judge } from "./flatness.ts";

const { values: flags } = parseArgs({
  options: { minutes: { type: "string", default: "20" }, rate: { type: "string", default: "1.5" } },
});
const storiesPerSecond = Number(flags.rate);
const stories = Math.round(Number(flags.minutes) * 60 * storiesPerSecond);
const app = new URL("app.ts", import.meta.url);
const folder = mkdtempSync(join(tmpdir(), "troupe-soak-"));
const secret = crypto.randomUUID();
console.log(`The samples are in ${folder}, which is kept if the run fails.`);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const envOf = (name: string): Record<string, string> => ({
  NODE_OPTIONS: "--expose-gc",
  TROUPE_JWT_SECRET: secret,
  CHAOS_LEDGER: join(folder, "ledger"),
  CHAOS_NODE: name,
  SOAK_SAMPLES: join(folder, name),
});
const [redis, nats] = await Promise.all([startRedis(), startNats()]);
async function startNode(name: string): Promise<NodeProcess> {
  const env = { ...envOf(name), REDIS_URL: redis.url, NATS_URL: nats.url, TROUPE_LOG_LEVEL: "warn" };
  return new NodeProcess({ app: fileURLToPath(app), port: await freePort(), env, log: console.error }).start();
}
const [dev, ...nodes] = await Promise.all([
  startDev(app, { ...envOf("dev"), TROUPE_DATA: join(folder, "data") }),
  startNode("node-1"),
  startNode("node-2"),
]);

const feed = await connect({ servers: nats.url });
let requests = 0;
const tellers = [
  await storyteller({ secret, fetch: (path, init) => fetch(dev.url + path, init) }),
  await storyteller({ secret, nats: feed, fetch: (path, init) => fetch(nodes[requests++ % 2].url + path, init) }),
];
const errors: string[] = [];
const playing: Promise<unknown>[] = [];
for (let n = 0, began = performance.now(); n < stories; n++) {
  await sleep(Math.max(0, began + (n * 1000) / storiesPerSecond - performance.now()));
  for (const tell of tellers)
    playing.push(tell(n).catch(({ message }) => console.error(errors.push(message), message)));
}
await Promise.all(playing);
await Promise.all([dev.stop(), feed.close(), ...nodes.map((node) => node.stop("SIGKILL"))]);
await Promise.all([redis.stop(), nats.stop()]);

const samplesOf = (name: string) =>
  readFileSync(join(folder, name), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const verdicts = Object.fromEntries(["dev", "node-1", "node-2"].map((name) => [name, judge(samplesOf(name))]));
const failed = errors.length > 0 || Object.values(verdicts).some(({ flat }) => !flat);
console.table(verdicts);
console.log(`${stories} stories in each mode, ${errors.length} errors`);
console.log(failed ? "FAILED" : "PASSED");
if (!failed) rmSync(folder, { recursive: true });
process.exit(failed ? 1 : 0);
