import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { jetstream } from "@nats-io/jetstream";
import { headers } from "@nats-io/transport-node";
import { defineAgent, ModelError } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { serve, signToken } from "../../../src/server/serve.ts";
import { sharedServers } from "../../support/cluster-nodes.ts";
import { as, order, shop } from "../checkpoints/shop.ts";

const clusterOf = sharedServers();
const traceparent = (digit: string, flags = "01") => `00-${digit.repeat(32)}-${digit.repeat(16)}-${flags}`;
afterEach(() => vi.unstubAllEnvs());

/** An OTLP receiver on loopback, which the standard settings point at. */
async function collector(env = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, type: request.headers["content-type"], body: String(await buffer(request)) });
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const settings = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_BSP_SCHEDULE_DELAY: "20",
  };
  for (const [name, value] of Object.entries({ ...settings, ...env })) vi.stubEnv(name, value);
  const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
  const spans = () =>
    requests
      .flatMap(({ body }) => JSON.parse(body).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans[0].spans.map((span) => ({ ...span, ...plain(resource.attributes), ...plain(span.attributes) })),
      );
  return { requests, spans };
}

/** Runs a refund to its end on the embedded store, and stops the node, which sends what is left. */
async function refund(options = {}, trace = undefined) {
  const s = await createStage(shop({ refund: { approval: undefined, ...options } }).app);
  await s.as("customer").ask({ type: "message", data: { text: "Refund 90210" } }, { trace });
  await s.close();
}

test("one trace follows a run across HTTP, BullMQ, a restart, NATS and a sub-agent, and holds no content", async () => {
  const { requests, spans } = await collector({ OTEL_SERVICE_NAME: "shop" });
  const clerk = defineAgent({
    name: "clerk",
    instructions: "File it.",
    model: scriptedModel(() => "Filed PRIVATE.", { name: "small" }),
  });
  const model = scriptedModel(
    [
      { calls: [{ name: "refund", input: { orderId: "PRIVATE" } }] },
      { calls: [{ name: "clerk", input: { task: "File PRIVATE" } }] },
      "Done PRIVATE.",
    ],
    { name: "large" },
  );
  const { app, paid } = shop({ agent: { model, subagents: [clerk] }, natsRoles: ["manager"] });
  const { join, namespace } = clusterOf(app);
  const first = await join({ roles: ["api", "actors"] });
  const worker = await join({ roles: ["workers"] });
  const tokens = { secret: "a secret that is long enough for this test" };
  const server = await serve(first.runtime, { port: 0, tokens });
  await fetch(`${server.url}/healthz`);
  await fetch(`${server.url}/v1/agents/refunds/sessions/test/events?wait=settled`, {
    method: "POST",
    headers: { authorization: `Bearer ${await signToken(as("customer"), tokens)}`, traceparent: traceparent("a") },
    body: JSON.stringify({ type: "message", data: { text: "Refund PRIVATE" } }),
  });
  await server.close();
  await first.runtime.halt();

  const second = await join({ roles: ["api", "actors"] });
  const item = (await second.runtime.view(as("manager"), order)).items.find(({ kind }) => kind === "approval").id;
  const carried = headers();
  carried.set("traceparent", traceparent("b"));
  const approve = JSON.stringify({ id: "1", type: "approve", item });
  await jetstream(second.ports.outlet.nats).publish(`${namespace}.in.default.manager.refunds.test`, approve, {
    headers: carried,
  });
  await expect.poll(() => spans().map(({ name }) => name)).toContain("invoke_agent refunds");
  await Promise.all([second.runtime.halt(), worker.runtime.halt()]);

  const all = spans();
  const named = (name) => all.find((span) => span.name === name);
  const lineage = (span) =>
    span ? [...lineage(all.find(({ spanId }) => spanId === span.parentSpanId)), span.name] : [];
  const run = ["POST /v1/agents/{agent}/sessions/{id}/events", "invoke_agent refunds"];
  expect(paid).toEqual(["PRIVATE"]);
  expect(new Set(all.map(({ traceId }) => traceId))).toEqual(new Set(["a".repeat(32)]));
  for (const name of ["event message", "chat large", "event approve", "execute_tool refund"])
    expect(lineage(named(name))).toEqual([...run, name]);
  expect(lineage(named("chat small"))).toEqual([...run, "invoke_agent clerk", "chat small"]);
  expect(named("event approve").links).toMatchObject([{ traceId: "b".repeat(32) }]);
  expect(named("chat large")).toMatchObject({
    "service.name": "shop",
    "service.instance.id": worker.ports.node,
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "large",
    "gen_ai.conversation.id": "test",
    "gen_ai.usage.output_tokens": expect.any(Number),
  });
  expect(requests.map(({ body }) => body).join()).not.toContain("PRIVATE");
});

test("a run that no request began has a trace of its own, and a failure shows its type but not its message", async () => {
  const { spans, requests } = await collector();
  await refund({ run: () => Promise.reject(new RangeError("Card 90210")) });
  const root = spans().find(({ name }) => name === "invoke_agent refunds");
  const others = spans().filter(({ spanId }) => spanId !== root.spanId);
  expect(others.map(({ traceId, parentSpanId }) => traceId + parentSpanId)).toEqual(
    others.map(() => root.traceId + root.spanId),
  );
  expect(others.find(({ name }) => name === "execute_tool refund")).toMatchObject({
    status: { code: 2 },
    "error.type": "RangeError",
  });
  expect(requests.map(({ body }) => body).join()).not.toContain("Card 90210");
});

test("content is recorded when the standard setting asks for it", async () => {
  const { spans } = await collector({ OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" });
  await refund();
  expect(spans().find(({ name }) => name === "execute_tool refund")).toMatchObject({
    "gen_ai.tool.call.arguments": '{"orderId":"90210"}',
    "gen_ai.tool.call.result": '"refund number 1"',
  });
});

test("the default protocol is protobuf", async () => {
  const { requests } = await collector({ OTEL_EXPORTER_OTLP_PROTOCOL: "" });
  await refund();
  expect(requests[0]).toMatchObject({ url: "/v1/traces", type: "application/x-protobuf" });
});

test.each([
  ["the caller did not sample", {}, traceparent("c", "00")],
  ["the sampler is off", { OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0" }],
  ["the exporter is none", { OTEL_TRACES_EXPORTER: "none" }],
  ["the SDK is disabled", { OTEL_SDK_DISABLED: "TRUE" }],
  ["the protocol is one that it lacks", { OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }],
])("nothing is sent when %s", async (_, env, trace = undefined) => {
  const { requests } = await collector(env);
  await refund({}, trace);
  expect(requests).toEqual([]);
});

test("with no exporter set, an app has no tracing hook at all", () => {
  expect(shop().app.extensions.map(({ name }) => name)).not.toContain("troupe.tracing");
});

test("a call's span names the provider that answered and counts cached tokens, and a resumed run's span is sent again", async () => {
  const { spans } = await collector();
  const refusal = new ModelError("rejected", "No.", { reason: "key", cause: { providerSaid: "PRIVATE" } });
  const usage = { inputTokens: 100, outputTokens: 5, cachedTokens: 60, cacheWriteTokens: 30 };
  const model = [
    scriptedModel(() => refusal, { name: "first", provider: "openai" }),
    scriptedModel([refusal, { text: "Hello.", usage }], { name: "second", provider: "anthropic" }),
  ];
  const s = await createStage(defineAgent({ name: "a", instructions: "Help.", model }));
  await s.as("user").say("Hello.");
  await s.as("user").ask({ type: "resume" });
  await s.close();

  expect(spans().filter(({ name }) => name === "chat first")).toMatchObject([
    { "gen_ai.provider.name": "openai", "troupe.model.reason": "key" },
    {
      "gen_ai.provider.name": "anthropic",
      "gen_ai.response.model": "second",
      "gen_ai.usage.cache_read.input_tokens": 60,
      "gen_ai.usage.cache_creation.input_tokens": 30,
    },
  ]);
  expect(spans().flatMap((span) => span["troupe.outcome"] ?? [])).toEqual(["failed", "completed"]);
  expect(JSON.stringify(spans())).not.toContain("PRIVATE");
});
