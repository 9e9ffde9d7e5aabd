/** `npm run cluster`: Redis, NATS and three nodes that serve the discharge example, all on this machine. */
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { NodeProcess } from "../../test/support/node-process.ts";
import { freePort, startNats, startRedis } from "../../test/support/servers.ts";

const app = fileURLToPath(new URL("../discharge/app.ts", import.meta.url));
const hospital = mkdtempSync(join(tmpdir(), "troupe-hospital-"));
const [redis, nats] = await Promise.all([startRedis(), startNats()]);
const env = {
  REDIS_URL: redis.url,
  NATS_URL: nats.url,
  TROUPE_JWT_SECRET: randomBytes(32).toString("hex"),
  HOSPITAL_DATA: hospital,
};
const log = (text: string): void => void process.stderr.write(text);
const nodes: NodeProcess[] = [];
for (let count = 0; count < 3; count++) {
  nodes.push(new NodeProcess({ app, port: await freePort(), env: { TROUPE_LOG_LEVEL: "error", ...env }, log }));
}

async function stop(): Promise<void> {
  await Promise.all(nodes.map((node) => node.stop("SIGKILL")));
  await Promise.all([redis.stop(), nats.stop()]);
  rmSync(hospital, { recursive: true, force: true });
  process.exit();
}
process.on("SIGINT", stop).on("SIGTERM", stop).on("SIGHUP", stop);

await Promise.all(nodes.map((node) => node.start())).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
  return stop();
});
const [first, second] = nodes.map(({ url }) => url);
const troupe = "node dist/cli/main.js";
console.log(`${nodes.map(({ url, pid }) => `Node ${url} is process ${pid}.`).join("\n")}

In each further terminal, in this folder:
  export ${Object.entries(env)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ")}
  export TROUPE_TOKEN=$(${troupe} token --role nurse --sub nurse)

Ask through one node, watch through another, and publish a lab result with the plain NATS client:
  TROUPE_URL=${first} ${troupe} send discharge demo message '{"text":"Can patient 42 go home?"}'
  TROUPE_URL=${second} ${troupe} chat discharge demo
  npx jiti examples/cluster/lab.ts 42 "blood culture" positive

Kill any node and the others take over. Ctrl-C stops the cluster and deletes its data.`);
