import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { alternating } from "../../../src/agent/models/message-order.ts";
import { dialectOf } from "../../../src/agent/models/openai-dialect.ts";
import { portableSchema } from "../../../src/agent/models/portable-schema.ts";
import { providerError } from "../../../src/agent/models/provider-errors.ts";
import { ask, delta, failure, following, fragment, hello, served, user } from "./conversation.ts";

const assistant = (text, toolCalls = []) => ({ role: "assistant", text, toolCalls });

test("whatever the order in which a session heard things, turns alternate and no text is lost", () => {
  const block = fc.constantFrom("user", "reply", "call");
  const property = fc.property(fc.array(block, { minLength: 1 }), (blocks) => {
    const messages = blocks.flatMap((kind, n) => {
      if (kind !== "call") return kind === "user" ? user(`<${n}>`) : assistant(`<${n}>`);
      return [
        assistant("", [{ id: `${n}`, name: "f", arguments: "{}" }]),
        { role: "tool", callId: `${n}`, text: `<${n}>` },
      ];
    });
    const turns = alternating(messages);
    const order = turns.map(({ role, toolCalls }) => (toolCalls?.length ? "c" : role[0])).join("");
    expect(order).toMatch(/^u(ct)*(au(ct)*)*$/);
    expect(turns.flatMap(({ text }) => text.match(/<\d+>/g) ?? [])).toEqual(blocks.map((_, n) => `<${n}>`));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("schemas keep only what every server takes, and say the rest in words", () => {
  const input = z.object({
    pair: z.tuple([z.string(), z.null()]),
    code: z.string().regex(/ab/),
    zip: z.string().regex(/^[0-9]{5}$/),
    mail: z.email(),
  });
  expect(portableSchema(z.toJSONSchema(input)).properties).toMatchObject({
    pair: { type: "array", items: { anyOf: [{ type: "string" }, { type: "null" }] } },
    code: { description: "It must match /ab/." },
    zip: { pattern: "^[0-9]{5}$" },
  });
  expect(JSON.stringify(portableSchema(z.toJSONSchema(input))).match(/"(pattern|prefixItems|\$schema)"/g)).toEqual([
    '"pattern"',
  ]);
  const broken = {
    type: "object",
    required: ["a", "gone"],
    properties: { a: { type: "float" }, b: { $ref: "#/$defs/none" }, c: true },
  };
  expect(portableSchema(broken)).toEqual({ type: "object", required: ["a"], properties: { a: {}, b: {}, c: {} } });
});

test.each([
  ["https://api.openai.com/v1", [], { api: "responses", provider: "openai" }],
  [
    "https://api.openai.com/v1",
    ["reasoning_effort"],
    { api: "chat", capField: "max_completion_tokens", storesChats: true },
  ],
  ["https://acme.openai.azure.com/openai/v1/", [], { api: "responses", keyHeader: "api-key" }],
  [
    "https://acme.openai.azure.com/openai/deployments/d?api-version=1",
    [],
    { api: "chat", capField: "max_completion_tokens" },
  ],
  ["https://api.mistral.ai/v1", [], { api: "chat", capField: "max_tokens", shortCallIds: true }],
  ["https://api.deepseek.com", [], { capField: "max_tokens", reasoningOnCalls: true }],
  ["http://127.0.0.1:11434/v1", [], { api: "chat", capField: "max_tokens" }],
])("%s with the fields %j is spoken to as %j", (url, fields, dialect) => {
  expect(dialectOf(new URL(url), undefined, fields)).toMatchObject(dialect);
});

test.each([
  ["Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", (body) => "max_tokens" in body],
  [[{ loc: ["body", "stream_options"], msg: "Extra inputs are not permitted" }], (body) => "stream_options" in body],
  ["Function tools are not supported for this model. Use /v1/responses.", (body) => "messages" in body],
  ["Tool call IDs should be alphanumeric strings with length 9!", (body) => body.messages[3].tool_call_id.length !== 9],
  ["Missing `reasoning_content` field in the assistant message.", (body) => !("reasoning_content" in body.messages[2])],
])("a server that says %j is obliged at once, and from then on", async (message, offends) => {
  const { model, provider } = await served(
    (request) => (offends(request.body) ? { status: 400, error: { message } } : "ok"),
    { maxOutputTokens: 99 },
  );
  const request = following({ text: "", toolCalls: [{ id: "call_from_elsewhere", name: "lookup", arguments: "{}" }] });

  expect([(await ask(model, request)).text, (await ask(model, request)).text]).toEqual(["ok", "ok"]);
  expect(provider.requests.map(({ maxOutputTokens }) => maxOutputTokens)).toEqual([99, 99, 99]);
});

test.each([
  [400, "The request exceeds this model's token limit of 2000.", "too_long"],
  [400, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.", "too_long"],
  [400, "Please reduce the length of the messages or completion.", "too_long"],
  [400, "'max_tokens' is too large: 900. This model's maximum context length is 4096 tokens.", "too_long"],
  [400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", "too_long"],
  [429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 50000.", "too_long"],
  [
    400,
    "max_tokens is too large: 9000. This model supports at most 4096 completion tokens, whereas you gave 9000.",
    "request",
  ],
  [429, "You exceeded your tokens per minute.", "rate_limit"],
  [500, "context deadline exceeded", "outage"],
  [500, "image input is not supported - hint: you may need to provide the mmproj", "content"],
  [400, "Your credit balance is too low to access the API.", "quota"],
  [400, "API key not valid. Please pass a valid API key.", "key"],
  [400, "tool_use_failed", "bad_reply"],
])("HTTP %i with %j is %s", (status, message, reason) => {
  expect(providerError({ status, body: { error: { message } } }).reason).toBe(reason);
});

test("a rate limit within a stream is waited for as long as its words say", async () => {
  const error = { code: "rate_limit_exceeded", type: "invalid_request_error", message: "Please try again in 1m2.5s." };
  const { model } = await served([{ chunks: [{ error }] }]);
  expect(await failure(ask(model))).toMatchObject({ kind: "transient", retryAfterMs: 62_500 });
});

test.each([
  ["content_filter: RECITATION", "filtered"],
  ["function_call_filter: MALFORMED_FUNCTION_CALL", "bad_reply"],
  ["something_new", "bad_reply"],
])("a reply that ends with %j is no answer", async (finish, reason) => {
  const { model } = await served([{ chunks: [delta({ content: "We close a" }, finish), delta({}, "stop")] }]);
  expect(await failure(ask(model))).toMatchObject({ reason, providerSaid: `Finish reason: ${finish}` });
});

test("thinking that shows only in the total is counted, and arguments arrive whole and exact", async () => {
  const usage = { prompt_tokens: 20, completion_tokens: 5, total_tokens: 200 };
  const asObject =
    'data: {"choices":[{"delta":{"tool_calls":[{"index":1,"function":{"name":"g","arguments":{"n":9007199254740993}}}]}}]}\n\n';
  const chunks = [
    fragment(0, "a", "f", "{}"),
    fragment(0, null, null, '{"n":1}'),
    asObject,
    { ...delta({}, "tool_calls"), usage },
  ];
  const { model } = await served([{ chunks }]);
  expect(await ask(model)).toMatchObject({
    usage: { inputTokens: 20, outputTokens: 180, reasoningTokens: 175 },
    toolCalls: [{ arguments: '{"n":1}' }, { arguments: '{"n":9007199254740993}' }],
  });
});

test("half of an emoji is mended wherever it is", async () => {
  const { model, provider } = await served(["ok"]);
  const half = "👍".slice(0, 1);
  const reply = {
    text: half,
    toolCalls: [{ id: "a", name: "lookup", arguments: JSON.stringify({ half, path: "\\ud83d" }) }],
  };
  await ask(
    model,
    following(reply, { instructions: half, messages: [user(half)], tools: [{ ...hello.tools[0], description: half }] }),
  );

  expect(JSON.stringify(provider.requests[0].body)).not.toMatch(/[^\\]\\ud83d/);
  expect(JSON.parse(provider.requests[0].messages[1].toolCalls[0].arguments)).toEqual({
    half: "\uFFFD",
    path: "\\ud83d",
  });
});

test("a server that silently reads only the end of a conversation is found out soon after it begins to", async () => {
  const tokensOf = ({ messages }) => messages.reduce((sum, { text }) => sum + text.split(" ").length, 0);
  const { model } = await served((request) => ({
    text: "Ok.",
    usage: { inputTokens: Math.min(tokensOf(request), 4_096), outputTokens: 1 },
  }));
  let request = hello;
  let outcome = await ask(model, request);
  while (!(outcome instanceof Error) && tokensOf(request) < 20_000) {
    request = { ...request, messages: [...following(outcome, request).messages, user("word ".repeat(300))] };
    outcome = await ask(model, request).catch((error) => error);
  }
  expect(outcome).toMatchObject({ kind: "too_long", message: expect.stringContaining("read only 4096 tokens") });
  expect(tokensOf(request)).toBeGreaterThan(4_096);
  expect(tokensOf(request)).toBeLessThan(6_000);
});
