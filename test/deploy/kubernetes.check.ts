import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freePort } from "../support/servers.ts";
import { CHART, launch, render, required, run } from "./chart.ts";
import { workspace } from "./programs.ts";

const { folder, start, close } = workspace();
const kubectl = (args, input) => run("kubectl", args, input, { KUBECONFIG: join(folder, "config"), HOME: folder });
const dryRun = (text) =>
  kubectl(["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"], text);

beforeAll(async () => {
  const [client, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const etcd = [`--listen-client-urls=${client}`, `--advertise-client-urls=${client}`, `--listen-peer-urls=${peer}`];
  etcd.push(`--initial-advertise-peer-urls=${peer}`, `--initial-cluster=default=${peer}`);
  await start("etcd", etcd, {}, async () => (await fetch(`${client}/health`)).ok);

  const [port, token] = [await freePort(), randomUUID()];
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority": "apiserver.crt" };
  const config = {
    "current-context": "check",
    contexts: [{ name: "check", context: { cluster: "check", user: "check" } }],
    clusters: [{ name: "check", cluster }],
    users: [{ name: "check", user: { token } }],
  };
  writeFileSync(join(folder, "config"), JSON.stringify(config));
  writeFileSync(join(folder, "tokens"), `${token},check,check,system:masters\n`);
  writeFileSync(join(folder, "key"), privateKey.export({ type: "pkcs1", format: "pem" }));
  const flags = {
    "etcd-servers": client,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": port,
    "cert-dir": ".",
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": "10.96.0.0/24",
    "service-account-issuer": cluster.server,
    "service-account-key-file": "key",
    "service-account-signing-key-file": "key",
    "token-auth-file": "tokens",
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  await start("kube-apiserver", args, {}, () => delay(500).then(() => kubectl(["get", "--raw", "/readyz"])));
  await kubectl(["create", "namespace", "agents"]);
  await kubectl(["label", "namespace", "agents", "pod-security.kubernetes.io/warn=restricted"]);
});
afterAll(close);

const monitoring = [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "monitoring" } } }];
const fixed = { replicas: 1, autoscaling: { enabled: false } };
const bundled = { redis: { enabled: true }, nats: { enabled: true } };
const everything = {
  image: { ...required.image, tag: "1.2", pullSecrets: [{ name: "registry" }] },
  jwks: { url: "https://id.example.test/keys", issuer: "https://id.example.test", audience: "troupe" },
  drainSeconds: 600,
  monitoring: { dashboard: true },
  env: { TROUPE_SHARDS: 128, LARGE: 10_000_000, OFF: false, TEXT: 'a: "b"\n#c' },
  volumes: [{ name: "ca", secret: { secretName: "ca" } }],
  volumeMounts: [{ name: "ca", mountPath: "/etc/ca" }],
  serviceAccount: { annotations: { "example.test/role": "troupe" } },
  workers: {
    nodeSelector: { pool: "tools" },
    tolerations: [{ key: "tools", operator: "Exists" }],
    podAnnotations: { team: "a" },
    autoscaling: {
      metrics: [
        {
          type: "External",
          external: { metric: { name: "backlog" }, target: { type: "AverageValue", averageValue: "50" } },
        },
      ],
    },
  },
  ingress: { enabled: true, host: "agents.example.test", className: "edge", tlsSecretName: "tls" },
  networkPolicy: { metricsFrom: monitoring, integrationsFrom: monitoring, egress: [{ ports: [{ port: 443 }] }] },
  redis: { enabled: true, storage: { className: "fast" } },
  nats: {
    enabled: true,
    integrations: { labs: { tenant: "t", role: "lab", password: { secretName: "s", key: "k" } } },
  },
};

test.each([
  ["only the required values", {}, "demo"],
  ["PostgreSQL", { store: "postgres" }, "demo"],
  ["its own Redis and NATS", bundled, "troupe"],
  [
    "one of each",
    { actors: fixed, workers: fixed, nats: { enabled: true, replicas: 1 }, networkPolicy: { enabled: false } },
    "demo",
  ],
  ["every option, and the longest release name", everything, "r".repeat(53)],
])("with %s, the API server accepts the chart under the restricted pod standard", async (_title, values, release) => {
  const { text, objects } = await render(values, release);
  const { stdout } = await dryRun(text);
  expect(stdout.match(/created \(server dry run\)/g)).toHaveLength(objects.length);
  expect(new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).size).toBe(objects.length);
  expect(objects.map(({ kind }) => kind)).not.toContain("Secret");
});

test.each([
  ["readinessProbe", "readynessProbe", "unknown field"],
  ["runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"],
])("the dry run notices %s turned into %s", async (right, wrong, complaint) => {
  await expect(dryRun((await render()).text.replace(right, wrong))).rejects.toThrow(complaint);
});

test("with sandboxes, the API server keeps what bubblewrap needs, and only the workers leave the restricted standard", async () => {
  const { find } = await render({ sandboxes: { enabled: true }, ...bundled });
  const workers = JSON.stringify(find("Deployment", "workers"));

  const { stdout } = await kubectl(
    ["apply", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-"],
    workers,
  );

  expect(JSON.parse(stdout).spec.template.spec).toMatchObject({
    hostUsers: false,
    securityContext: {
      runAsNonRoot: true,
      seccompProfile: { type: "Unconfined" },
      appArmorProfile: { type: "Unconfined" },
    },
    containers: [{ securityContext: { procMount: "Unmasked", allowPrivilegeEscalation: false } }],
  });
  await expect(dryRun(workers)).rejects.toThrow("PodSecurity");
  for (const other of [find("Deployment", "actors"), find("StatefulSet", "redis")]) await dryRun(JSON.stringify(other));
});

test("by default a worker has longer to stop than a tool or a model call may take", async () => {
  expect((await render()).pod("workers").terminationGracePeriodSeconds).toBeGreaterThan(86_400);
});

test("the chart passes Helm's strict lint", async () => {
  const { stdout } = await run(
    "helm",
    ["lint", "--strict", CHART, "--values", "-"],
    JSON.stringify({ ...required, ...everything }),
  );
  expect(stdout).toContain("0 chart(s) failed");
});

test.each([
  [{ secretName: "" }, "secretName"],
  [{ image: { repository: "" } }, "repository"],
  [{ store: "postgres", redis: { enabled: true } }, "with store: postgres"],
  [{ worker: {} }, "worker"],
  [{ jwks: { url: "https://id.example.test" } }, "issuer"],
  [{ nats: { replicas: 2 } }, "replicas"],
  [{ nats: { integrations: everything.nats.integrations } }, "needs nats.enabled"],
  [{ nats: { enabled: true, integrations: { troupe: everything.nats.integrations.labs } } }, "troupe"],
  [{ env: { TROUPE_DRAIN_TIMEOUT: "1h" } }, "env.TROUPE_DRAIN_TIMEOUT cannot be set"],
  [{ actors: { autoscaling: { minReplicas: 11 } } }, "above maxReplicas"],
])("the values %j are refused", async (values, complaint) => {
  await expect(render(values)).rejects.toMatchObject({ stderr: expect.stringContaining(complaint) });
});

test.each([
  ["actors", "api,actors"],
  ["workers", "workers"],
])("%s have their roles, their settings and time to drain", async (component, roles) => {
  const pod = (await render(everything)).pod(component);
  const { env, args } = launch(pod, { "troupe/REDIS_PASSWORD": "r", "troupe/NATS_PASSWORD": "n" });
  expect(args).toEqual(["serve", "src/app.ts", "--roles", roles]);
  expect(env).toMatchObject({
    TROUPE_DRAIN_TIMEOUT: "600s",
    LARGE: "10000000",
    OFF: "false",
    TEXT: everything.env.TEXT,
  });
  expect(pod.terminationGracePeriodSeconds).toBeGreaterThan(605);
});

test("an empty list of peers lets nobody in, and only nodes reach Redis", async () => {
  const { find } = await render({ ...bundled, networkPolicy: { apiFrom: [] } });
  const allowed = (component) =>
    (find("NetworkPolicy", component).spec.ingress ?? []).map(({ ports, from }) => [
      ports[0].port,
      ...from.map(({ podSelector }) => podSelector.matchLabels["app.kubernetes.io/component"]),
    ]);
  expect([...allowed("actors"), ...allowed("workers")]).toEqual([]);
  expect(allowed("redis")).toEqual([[6379, "actors", "workers"]]);
  expect(allowed("nats")).toEqual([
    [4222, "actors", "workers"],
    [6222, "nats"],
  ]);
});
