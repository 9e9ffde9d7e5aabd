import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { openCluster } from "../../src/runtime/cluster/open.ts";
import { clusterSettings } from "../../src/runtime/cluster/settings.ts";
import { launch, render, run } from "./chart.ts";
import { workspace } from "./programs.ts";
import { runChartNats, runNats, runRedis } from "./servers.ts";

const SECRET = "0123456789abcdef".repeat(4);
const compose = (env, ...more) =>
  run("docker-compose", ["--file", "deploy/compose.yaml", ...more, "config", "--format", "json"], "", env);

function temporaryPlace() {
  const place = workspace();
  onTestFinished(place.close);
  return place;
}

/** Points a node's settings at loopback. `ports` is keyed by the address that the node must have been given. */
function onLoopback(env, ports) {
  const move = (url) => {
    const { host } = new URL(url);
    if (!ports[host]) throw new Error(`No server is at ${host}.`);
    return url.replace(host, `127.0.0.1:${ports[host]}`);
  };
  return { ...env, REDIS_URL: move(env.REDIS_URL), NATS_URL: move(env.NATS_URL) };
}

async function problemsOfNode(env) {
  const node = await openCluster({ ...clusterSettings(env), roles: ["workers"], logger: pino({ level: "silent" }) });
  const problems = node.problems().filter((problem) => !problem.includes("lease"));
  await node.close();
  return problems;
}

test("a node accepts the chart's Redis and NATS as they are set up", async () => {
  const place = temporaryPlace();
  const chart = await render({ redis: { enabled: true }, nats: { enabled: true, replicas: 1 } });
  const secrets = {
    "troupe/REDIS_PASSWORD": SECRET,
    "troupe/NATS_PASSWORD": SECRET,
    "troupe/TROUPE_JWT_SECRET": SECRET,
  };
  const address = (component) => {
    const { metadata, spec } = chart.find("Service", component);
    return `${metadata.name}:${spec.ports[0].port}`;
  };
  const ports = {
    [address("redis")]: await runRedis(place, launch(chart.pod("redis"), secrets).args),
    [address("nats")]: (await runChartNats(place, chart, secrets))[0].port,
  };
  expect(await problemsOfNode(onLoopback(launch(chart.pod("actors"), secrets).env, ports))).toEqual([]);
});

test("a node accepts the Compose file's Redis and NATS as they are set up", async () => {
  const place = temporaryPlace();
  const { services, configs } = JSON.parse(
    (await compose({ TROUPE_JWT_SECRET: SECRET, SERVER_PASSWORD: SECRET })).stdout,
  );
  const ports = {
    "redis:6379": await runRedis(place, services.redis.command.slice(1)),
    "nats:4222": (await runNats(place, configs.nats.content, { args: services.nats.command.slice(3) })).port,
  };
  expect(await problemsOfNode(onLoopback(services.workers.environment, ports))).toEqual([]);
  const published = Object.values(services).flatMap((service) => service.ports ?? []);
  expect(published.map((port) => port.host_ip)).toEqual(["127.0.0.1", "127.0.0.1"]);
});

test("with PostgreSQL, neither the Compose files nor the chart give a node a Redis", async () => {
  const secrets = { TROUPE_JWT_SECRET: SECRET, SERVER_PASSWORD: SECRET };
  const { services } = JSON.parse((await compose(secrets, "--file", "deploy/compose.postgres.yaml")).stdout);
  const { env } = launch((await render({ store: "postgres" })).pod("workers"), {
    "troupe/TROUPE_POSTGRES_URL": services.workers.environment.TROUPE_POSTGRES_URL,
    "troupe/NATS_URL": services.workers.environment.NATS_URL,
    "troupe/TROUPE_JWT_SECRET": SECRET,
  });

  expect([services.redis, Object.keys(services.workers.depends_on)]).toEqual([undefined, ["nats", "postgres"]]);
  for (const given of [services.workers.environment, env])
    expect(clusterSettings(given)).toMatchObject({ postgresUrl: `postgres://troupe:${SECRET}@postgres:5432/troupe` });
});

test("the Compose file has no default secret", async () => {
  await expect(compose({ SERVER_PASSWORD: SECRET })).rejects.toThrow("TROUPE_JWT_SECRET");
  await expect(compose({ TROUPE_JWT_SECRET: SECRET })).rejects.toThrow("SERVER_PASSWORD");
});
