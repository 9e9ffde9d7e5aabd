import { once } from "node:events";
import { createServer } from "node:http";
import { inspect } from "node:util";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { ModelError } from "../../../src/agent/models/model.ts";
import { openaiModel } from "../../../src/agent/models/openai.ts";
import { APIS, ask, failure, following, hello, lookup, served, user } from "./conversation.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});
const call = { name: "lookup", input: { id: "é😀" } };

describe.each(APIS)("on the %s API", (api) => {
  test("streams text, reports usage and asks the provider to keep nothing", async () => {
    const usage = { inputTokens: 30, outputTokens: 3, cachedTokens: 20 };
    const { model, provider } = await served([{ text: "one two three", usage }], { api, maxOutputTokens: 50 });
    const tokens = [];
    const reply = await ask(model, hello, { onToken: (token) => tokens.push(token) });
    expect(tokens).toEqual(["one ", "two ", "three"]);
    expect(reply).toEqual({ text: "one two three", toolCalls: [], usage });
    expect(provider.requests).toMatchObject([{ ...hello, api, maxOutputTokens: 50, body: { stream: true } }]);
    // Chat Completions keeps nothing unless it is asked to, and some servers refuse the field.
    expect(provider.requests[0].body.store).toBe(api === "responses" ? false : undefined);
  });

  test("parallel calls and their reasoning go back as they came", async () => {
    const first = { text: "Looking.", calls: [call, call], reasoning: "Need both.", opaque: { state: "x" } };
    const { model, provider } = await served([first, "Done."], { api });
    const reply = await ask(model);
    expect(reply.reasoning).toBe("Need both.");
    expect(reply.toolCalls.map((made) => JSON.parse(made.arguments))).toEqual([call.input, call.input]);
    expect((await ask(model, following(reply))).text).toBe("Done.");
    expect(provider.requests[1].messages[1]).toMatchObject({ text: "Looking.", opaque: { state: "x" } });
  });

  test("reasoning data from another API, model or provider is left out", async () => {
    const { model, provider } = await served([{ calls: [call], opaque: "x" }, "a", "b", "c"], { api });
    const reply = await ask(model);
    const otherApi = openaiModel("m", { baseUrl: provider.url, api: api === "chat" ? "responses" : "chat" });
    const otherModel = openaiModel("other", { baseUrl: provider.url, api });
    await ask(otherApi, following(reply));
    await ask(otherModel, following(reply));
    await ask(otherModel, following({ ...reply, opaque: ["foreign"] }));
    expect(provider.requests.slice(1).map(({ messages }) => messages[1].opaque)).toEqual(Array(3).fill(undefined));
  });

  test("images and PDFs reach the provider, and other files are refused by name", async () => {
    const { model, provider } = await served(["ok"], { api });
    const files = [
      { mediaType: "image/png", name: "image", base64: "AAAA" },
      { mediaType: "application/pdf", name: "scan.pdf", base64: "BBBB" },
    ];
    await ask(model, { ...hello, messages: [{ ...user(""), files }] });
    expect(provider.requests[0].messages[0].files).toEqual(files);
    const zip = { ...user("x"), files: [{ mediaType: "application/zip", name: "a.zip", base64: "AAAA" }] };
    await expect(ask(model, { ...hello, messages: [zip] })).rejects.toThrow(/"a.zip" is application\/zip/);
  });

  test("tools may have dotted or long names, optional fields and records", async () => {
    const parameters = z.toJSONSchema(z.object({ a: z.string().optional(), b: z.record(z.string(), z.number()) }));
    const names = ["wiki.search", "wiki_search", "x".repeat(80)];
    const request = { ...hello, tools: names.map((name) => ({ name, description: "", parameters })) };
    const callAll = ({ tools }) => ({ calls: tools.map(({ name }) => ({ name })) });
    const { model, provider } = await served([callAll, "ok"], { api });
    const reply = await ask(model, request);
    expect(reply.toolCalls.map(({ name }) => name)).toEqual(names);
    expect((await ask(model, following(reply, request))).text).toBe("ok");
    expect(provider.requests[0].body.tools[0].strict).toBe(api === "responses" ? false : undefined);
  });

  test("an empty reply or a malformed call in the past does not spoil later requests", async () => {
    const { model, provider } = await served([{ calls: [{ name: "lookup", arguments: "{oops}" }] }, "ok"], { api });
    const second = following({ text: "", toolCalls: [] });
    const reply = await ask(model, second);
    expect(reply.toolCalls[0].arguments).toBe("{oops}");
    await ask(model, following(reply, second));
    expect(provider.requests[1].messages[1].toolCalls[0].arguments).toBe('{"malformed":"{oops}"}');
  });

  test.each([
    [429, { code: "rate_limit_exceeded" }, "transient"],
    [429, { code: "insufficient_quota" }, "rejected"],
    [500, {}, "transient"],
    [408, {}, "transient"],
    [404, { code: "model_not_found" }, "rejected"],
    [400, { code: "context_length_exceeded" }, "too_long"],
    [400, { message: "This model's maximum context length is 4096 tokens." }, "too_long"],
    [400, { message: "prompt is too long: 9 tokens > 8 maximum" }, "too_long"],
    [413, {}, "too_long"],
    [400, { code: "invalid_value" }, "rejected"],
  ])("HTTP %i with %j is %s, after one attempt", async (status, error, kind) => {
    const { model, provider } = await served(() => ({ status, error }), { api });
    const thrown = await failure(ask(model));
    expect(thrown).toBeInstanceOf(ModelError);
    expect(thrown).toMatchObject({ kind, message: expect.stringContaining(`HTTP ${status}`) });
    expect(provider.requests).toHaveLength(1);
  });

  test.each([
    [{ fault: "close", afterTokens: 1 }, "transient", /ended before/],
    [{ fault: "reset", afterTokens: 1 }, "transient", /connection/],
    [{ fault: "stall", afterTokens: 1 }, "transient", /sent nothing for 300 ms/],
    [{ text: " ", calls: [] }, "transient", /empty/],
    [{ hitTokenLimit: true }, "rejected", /token limit/],
    [{ hitTokenLimit: true, usage: { inputTokens: 90, outputTokens: 10 } }, "too_long", /context window/],
    [{ calls: [call, { name: "lookup", arguments: '{"id":"4' }] }, "transient", /cut off/],
    [{ chunks: ["data: {secret\n\n"] }, "transient", /^The provider sent a malformed event.$/],
    [{ chunks: [{ error: { code: "server_error" } }] }, "transient", /server_error/],
    [{ chunks: [{ type: "error", code: "insufficient_quota" }] }, "rejected", /quota/],
    [
      { chunks: [{ type: "response.failed", response: { error: { code: "context_length_exceeded" } } }] },
      "too_long",
      /long/,
    ],
    [{ headers: { "content-type": "text/html" } }, "rejected", /base URL/],
  ])("a reply with %j fails as a whole", async (fault, kind, message) => {
    const idleTimeout = fault.fault === "stall" ? "300ms" : "1m";
    const { model } = await served([{ text: "a b c", calls: [call], ...fault }], {
      api,
      idleTimeout,
      contextWindow: 100,
    });
    expect(await failure(ask(model))).toMatchObject({ kind, message: expect.stringMatching(message) });
  });

  test("cancelling mid-stream closes the provider's request and throws the reason", async () => {
    const { model, provider } = await served([{ text: "a b c", fault: "stall", afterTokens: 1 }], { api });
    const controller = new AbortController();
    const reason = new Error("cancelled");
    const onToken = () => controller.abort(reason);
    expect(await failure(ask(model, hello, { signal: controller.signal, onToken }))).toBe(reason);
    await expect.poll(() => provider.requests[0].signal.aborted).toBe(true);
  });
});

test("the idle timeout covers the wait for headers", async () => {
  const { model } = await served(() => new Promise(() => {}), { idleTimeout: 100 });
  await expect(ask(model)).rejects.toThrow("sent nothing for 100 ms");
});

test("a reply may take longer than the idle timeout while it keeps coming", async () => {
  const text = "word ".repeat(100);
  const { model } = await served([{ text, tokenDelayMs: 25 }], { idleTimeout: "2s" });
  expect((await ask(model)).text).toBe(text);
});

test.each([
  [{ "retry-after": "7" }, 7000],
  [{ "retry-after": "7", "retry-after-ms": "250" }, 250],
  [{ "retry-after": "Thu, 01 Jan 2015 00:00:00 GMT" }, 0],
  [{ "retry-after": "soon" }, undefined],
  [{}, undefined],
])("the headers %j ask for a wait of %s ms", async (headers, retryAfterMs) => {
  const { model } = await served([{ status: 429, headers }]);
  expect((await failure(ask(model))).retryAfterMs).toBe(retryAfterMs);
});

test("an error holds neither the key nor the provider's quote of the prompt", async () => {
  const wrongKey = await served([], { apiKey: "sk-wrong" }, { apiKey: "sk-right" });
  const refused = await failure(ask(wrongKey.model));
  expect(refused).toMatchObject({ kind: "rejected", message: expect.stringContaining("refused the API key") });
  expect(inspect(refused)).not.toContain("sk-wrong");

  const error = { message: "Bad: Ada has flu", code: "Ada has flu", param: "messages[0]" };
  const quoting = await served([{ status: 400, error }]);
  const thrown = await failure(ask(quoting.model));
  expect(thrown.message).toBe("The provider refused the request (HTTP 400, param messages[0]).");
  expect(thrown.cause).toEqual({ providerSaid: error.message });
});

test("the environment is read at each call, and its key goes to no other server", async () => {
  const model = openaiModel("m");
  const [own, other] = [await served(() => "own"), await served(() => "other")];
  vi.stubEnv("OPENAI_BASE_URL", own.provider.url);
  for (const key of ["first", "second\n"]) {
    vi.stubEnv("OPENAI_API_KEY", key);
    await ask(model);
  }
  await ask(other.model);
  expect(own.provider.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer first", "Bearer second"]);
  expect(other.provider.requests[0].headers.authorization).toBeUndefined();
});

test("with no key and no server, the call is rejected before any request", async () => {
  const fetch = vi.fn();
  vi.stubGlobal("fetch", fetch);
  vi.stubEnv("OPENAI_BASE_URL", "");
  vi.stubEnv("OPENAI_API_KEY", "");
  const error = await failure(ask(openaiModel("m")));
  expect(error).toMatchObject({ kind: "rejected", message: expect.stringContaining("OPENAI_API_KEY") });
  expect(fetch).not.toHaveBeenCalled();
});

test("further fields and headers are sent, and a field can be removed", async () => {
  const options = { body: { temperature: 0, store: undefined }, headers: { "x-team": "a" }, apiKey: async () => "k" };
  const { model, provider } = await served(["ok"], options);
  await ask(model);
  expect(provider.requests[0]).toMatchObject({
    body: { temperature: 0 },
    headers: { "x-team": "a", authorization: "Bearer k" },
  });
  expect(provider.requests[0].body).not.toHaveProperty("store");
});

test("bad settings are named", async () => {
  expect(() => openaiModel("")).toThrow("name");
  expect(() => openaiModel("m", { api: "completions" })).toThrow('not "completions"');
  expect(() => openaiModel("m", { idleTimeout: "a while" })).toThrow("idleTimeout");
  expect(() => openaiModel("m", { body: { stream: false } })).toThrow("body.stream");
  await expect(ask(openaiModel("m", { baseUrl: "no url" }))).rejects.toThrow("baseUrl must be");
  await expect(ask((await served([], { headers: { "x team": "a" } })).model)).rejects.toThrow("headers is not valid");
  const { model } = await served([]);
  const tools = [{ ...lookup, parameters: { type: "string" } }];
  await expect(ask(model, { ...hello, tools })).rejects.toThrow('the tool "lookup" must be an object');
});

test("a replaced global fetch gets the request, which for OpenAI's own server is one for Responses", async () => {
  const { provider } = await served(["ok"]);
  const own = fetch;
  const urls = [];
  vi.stubGlobal("fetch", (url, init) => urls.push(url) && own(`${provider.url}/responses`, init));
  vi.stubEnv("OPENAI_BASE_URL", "");
  vi.stubEnv("OPENAI_ORG_ID", "org-1");

  expect((await ask(openaiModel("m", { apiKey: "k" }))).text).toBe("ok");

  expect(urls).toEqual(["https://api.openai.com/v1/responses"]);
  expect(provider.requests[0].headers).toMatchObject({ authorization: "Bearer k", "openai-organization": "org-1" });
});

test("a redirect is followed without taking the key along, and a base URL's query is kept", async () => {
  const { provider } = await served(() => "ok");
  const seen = [];
  const moved = createServer((request, response) => {
    seen.push(request.url);
    response.writeHead(307, { location: `${provider.url}/chat/completions` }).end();
  });
  await once(moved.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void moved.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${moved.address().port}/old/?api-version=1`;

  expect((await ask(openaiModel("m", { baseUrl, apiKey: "k" }))).text).toBe("ok");

  expect(seen[0]).toBe("/old/chat/completions?api-version=1");
  expect(provider.requests[0].headers.authorization).toBeUndefined();
});
