/** The refund example, as real processes that are really killed. */
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { signToken } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { startPayments } from "../../examples/refund/payments.ts";
import { standInModel } from "../../examples/refund/stand-in.ts";
import { project } from "../cli/program.ts";
import { startNats, startRedis, until } from "../support/servers.ts";

const APP = resolve("examples/refund/app.ts");
const PLANTED = "sk_planted_51c0ffee7d2a9b";
const secret = "a secret for tests, of more than 32 bytes";

test("the demo pays once through a kill, and explains the settlement", async () => {
  const env = { PATH: process.env.PATH };
  const { stdout } = await promisify(execFile)("node_modules/.bin/jiti", ["examples/refund/demo.ts"], { env });

  expect(stdout).toContain("a rule-based stand-in plays the model");
  expect(stdout).toContain("Refunds paid: 1. The call is completed, and its outcome unconfirmed.");
  expect(stdout).toMatch(
    /evidence: .*arrived damaged.* in k[\s\S]*policyDecision .*needs approval[\s\S]*approved by grace[\s\S]*unknown -> succeeded[\s\S]*unconfirmed -> confirmed/,
  );
});

/** A provider that answers by the example's rules, and a collector of traces. */
async function outsideWorld() {
  const provider = await strictProvider(async (request, call) => {
    const { text, toolCalls = [] } = await standInModel.generate(request, call);
    return { text, calls: toolCalls };
  });
  const traces: string[] = [];
  const collector = createServer(async (request, response) => {
    traces.push(await text(request).catch(() => ""));
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  const payments = await startPayments(PLANTED);
  onTestFinished(async () => {
    payments.close();
    collector.close().closeAllConnections();
    await provider.close();
  });
  const env = {
    PAYMENTS_URL: payments.url,
    PAYMENTS_KEY: PLANTED,
    OPENAI_API_KEY: "test",
    OPENAI_BASE_URL: provider.url,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true",
    TROUPE_JWT_SECRET: secret,
    TROUPE_LOG_LEVEL: "debug",
  };
  return { provider, traces, payments, env };
}

/** Redis's command stream holds everything that the store and the queue were ever given. */
async function watchedCluster() {
  const [redis, nats] = await Promise.all([startRedis(), startNats()]);
  const client = new Redis(redis.url);
  const monitor = await client.monitor();
  const commands: string[] = [];
  monitor.on("monitor", (_, args) => commands.push(args.join(" ")));
  onTestFinished(async () => {
    monitor.disconnect();
    client.disconnect();
    await Promise.all([redis.stop(), nats.stop()]);
  });
  return { env: { REDIS_URL: redis.url, NATS_URL: nats.url, TROUPE_SHARDS: "4" }, commands };
}

test.each(["dev", "serve"])(
  "under `troupe %s`, a refund killed after the payment is paid once, and its echoed key is found nowhere",
  async (mode) => {
    const { provider, traces, payments, env } = await outsideWorld();
    const cluster = mode === "serve" ? await watchedCluster() : undefined;
    const { folder, node: start, run } = project({ ...env, ...cluster?.env });
    let node = await start([mode, APP]);
    const tokenOf = (role) => signToken({ sub: role, roles: [role] }, { secret });
    const as = (role, retryForMs = 60_000) =>
      createClient({ url: node.url, token: () => tokenOf(role), retryForMs }).session("refunds", "r");
    const latest = (kind, state) =>
      until(`a ${kind} is ${state}`, async () =>
        (await as("manager").view()).items.findLast((item) => item.kind === kind && item.state === state),
      );

    await as("customer").send({ type: "message", data: { text: "Please refund order 7" } });
    const approval = await latest("approval", "pending");
    const killed = new Promise((done) => {
      payments.afterPaying = () => node.stop("SIGKILL").then(done);
    });
    as("manager", 0)
      .send({ type: "approve", item: approval.id })
      .catch(() => {});
    const firstLife = await killed;
    payments.afterPaying = () => {};
    node = await start([mode, APP]);

    const feedback = await latest("feedback", "unconfirmed");
    expect(payments.refunds).toHaveLength(1);
    await payments.settle(payments.refunds[0], { url: node.url, token: await tokenOf("payments") });
    await latest("feedback", "confirmed");
    const { stdout } = await run(["explain", `refunds/r/${feedback.id}`, "--url", node.url, "--json"]);
    const { facts } = JSON.parse(stdout);
    const byId = (id) => facts.find((fact) => fact.id === id);
    const { toolCallId, reasoningObjectId } = facts[0].ids;
    expect(
      byId(toolCallId)
        .detail.history.map(({ state }) => state)
        .slice(-2),
    ).toEqual(["unknown", "succeeded"]);
    expect(byId(`refunds/r/${approval.id}`).detail.votes).toMatchObject([{ by: "manager" }]);
    expect(facts.some(({ kind, detail }) => kind === "policyDecision" && detail.rule === "large refunds")).toBe(true);
    expect(byId(byId(reasoningObjectId).detail.cited[0]).content.text).toContain("arrived damaged");

    // This refund runs to its end, so the service's echo of the key comes back as the tool's result.
    await until("the agent is idle", async () => (await as("customer").view()).state === "idle");
    await as("customer").ask({ type: "message", data: { text: "Please refund order 8" } });
    const secondLife = await node.stop("SIGTERM");
    const data = join(folder, ".troupe");
    const stored = cluster?.commands ?? readdirSync(data).map((file) => readFileSync(join(data, file), "latin1"));
    for (const place of [stored, traces, provider.requests])
      expect(JSON.stringify(place)).toContain("Bearer [redacted]");
    const everywhere = JSON.stringify([stored, traces, provider.requests, firstLife, secondLife]);
    for (const form of [PLANTED, btoa(PLANTED)]) expect(everywhere.includes(form)).toBe(false);
    expect(payments.refunds.map(({ orderId }) => orderId)).toEqual(["7", "8"]);
  },
  120_000,
);
