import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../support/server-programs.ts";
import { freePort } from "../support/servers.ts";
import { launch, run } from "./chart.ts";

/** Runs Redis with a container's arguments, on loopback. Returns its port. */
export async function runRedis(place, args) {
  const { command, env } = findProgram("redis-server");
  const port = await freePort();
  await place.start(command, [...args, "--bind", "127.0.0.1", "--port", `${port}`], env, (log) =>
    /Ready to accept/.test(log),
  );
  return port;
}

/** Runs NATS on a container's configuration, with its addresses and folder moved here. Returns its ports. */
export async function runNats(place, config, { env = {}, args = [], routePort = 0 }) {
  const { command, env: programEnv } = findProgram("nats-server");
  const [port, monitorPort] = [await freePort(), await freePort()];
  const folder = join(place.folder, `nats-${port}`);
  const ports = { 4222: port, 6222: routePort, 8222: monitorPort };
  let moved = config
    .replace(/"[\d.]+:(\d+)"/g, (_, from) => `"127.0.0.1:${ports[from]}"`)
    .replace('"/data"', JSON.stringify(folder));
  // Debian 12's server is older than this setting, which the images have.
  if (/v2\.9\./.test((await run(command, ["--version"])).stdout))
    moved = moved.replace(/,?\s*sync_interval: always/, "");
  mkdirSync(folder);
  writeFileSync(join(folder, "nats.conf"), moved);
  const flags = [...args, "--config", join(folder, "nats.conf"), "--addr", "127.0.0.1", "--port", `${port}`];
  await place.start(command, flags, { ...programEnv, ...env }, (log) => /Server is ready/.test(log));
  return { port, monitorPort };
}

/** Runs every pod of the chart's NATS. */
export async function runChartNats(place, { find, pod }, secrets) {
  const { metadata, spec } = find("StatefulSet", "nats");
  const names = Array.from({ length: spec.replicas }, (_, n) => `${metadata.name}-${n}`);
  const routePorts = await Promise.all(names.map(() => freePort()));
  const hosts = names.map((name) => `${name}.${find("Service", "nats-peers").metadata.name}:6222`);
  const servers = names.map((name, n) => {
    const { env } = launch(pod("nats"), secrets, name);
    for (const route of Object.keys(env).filter((key) => key.startsWith("ROUTE_"))) {
      const peer = hosts.findIndex((host) => env[route].includes(`@${host}`));
      if (peer < 0) throw new Error(`${route} names no pod.`);
      env[route] = env[route].replace(hosts[peer], `127.0.0.1:${routePorts[peer]}`);
    }
    return runNats(place, find("ConfigMap", "nats").data["nats.conf"], { env, routePort: routePorts[n] });
  });
  return Promise.all(servers);
}
