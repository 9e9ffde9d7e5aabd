import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { ModelError } from "../../../src/agent/models/model.ts";
import { chatApi } from "../../../src/agent/models/openai-chat.ts";
import { responsesApi } from "../../../src/agent/models/openai-responses.ts";
import { scriptedModel } from "../../../src/testing/scripted-model.ts";
import { APIS, ask, failure, following, hello, lookup, served, user } from "./conversation.ts";

const calling = (...ids) => ({
  role: "assistant",
  text: "",
  toolCalls: ids.map((id) => ({ id, name: "lookup", arguments: "{}" })),
});
const result = (callId) => ({ role: "tool", callId, text: "" });

describe.each([
  ["no such call awaits", { messages: [user("a"), result("x")] }],
  ["no such call awaits", { messages: [calling("x"), result("x"), result("x")] }],
  ['"y" is not followed by its result', { messages: [calling("x", "y"), result("x")] }],
  ['"x" is not followed by its result', { messages: [calling("x"), user("a"), result("x")] }],
  ["used twice", { messages: [calling("x"), result("x"), calling("x"), result("x")] }],
  ["is empty", { messages: [user("")] }],
  ["no messages", { messages: [] }],
  ["does not match", { tools: [{ ...lookup, name: "wiki.search" }] }],
  ["two tools", { tools: [lookup, lookup] }],
  ["object schema", { tools: [{ ...lookup, parameters: { type: "string", properties: {} } }] }],
])("an invalid request (%s)", (problem, change) => {
  const request = { ...hello, ...change };

  test("is refused by the scripted model, and uses up no reply", async () => {
    const model = scriptedModel(["ok"]);
    expect(await failure(ask(model, request))).toMatchObject({
      kind: "rejected",
      message: expect.stringContaining(problem),
    });
    expect((await ask(model)).text).toBe("ok");
  });

  test("is refused by the provider on both APIs", async () => {
    const { provider } = await served(() => "ok");
    for (const api of [chatApi, responsesApi]) {
      const body = JSON.stringify({
        model: "m",
        stream: true,
        ...api.body(request, { api: "chat", capField: "max_tokens" }),
      });
      const response = await fetch(provider.url + api.path, { method: "POST", body });
      expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining(problem)]);
    }
    expect(provider.refusals).toHaveLength(2);
  });
});

describe.each(["scripted", ...APIS])("a script played by %s", (kind) => {
  const play = async (script, options) =>
    kind === "scripted" ? scriptedModel(script, options) : (await served(script, { api: kind }, options)).model;

  test("gives each form of reply in order, then runs out", async () => {
    const busy = new ModelError("transient", "Busy.", { retryAfterMs: 5 });
    const calls = [{ name: "lookup", input: { id: "1" } }, { name: "lookup" }];
    const model = await play(["a b", { calls }, busy, async ({ messages }) => messages[0].text]);
    const tokens = [];
    await ask(model, hello, { onToken: (token) => tokens.push(token) });
    expect(tokens).toEqual(["a ", "b"]);
    const { toolCalls } = await ask(model);
    expect(toolCalls.map((call) => call.arguments)).toEqual(['{"id":"1"}', "{}"]);
    expect(toolCalls[0].id).not.toBe(toolCalls[1].id);
    expect(await failure(ask(model))).toMatchObject({ kind: "transient", retryAfterMs: 5 });
    expect((await ask(model)).text).toBe("Hello");
    expect((await failure(ask(model))).kind).toBe("rejected");
  });

  test("refuses a request that dropped reasoning data", async () => {
    const model = await play(() => ({ calls: [{ name: "lookup" }], opaque: { key: 1 } }));
    const reply = await ask(model);
    await ask(model, following(reply));
    expect((await failure(ask(model, following({ ...reply, opaque: undefined })))).kind).toBe("rejected");
  });

  test("refuses a request past the context window", async () => {
    const model = await play(() => "ok", { contextWindow: 100 });
    await ask(model);
    expect((await failure(ask(model, { ...hello, messages: [user("x".repeat(500))] }))).kind).toBe("too_long");
  });
});

test("a scripted call that never answers ends when it is cancelled", async () => {
  const model = scriptedModel((_request, { onToken }) => new Promise(() => onToken("Hel")));
  const controller = new AbortController();
  const error = await failure(
    ask(model, hello, { signal: controller.signal, onToken: () => controller.abort("stop") }),
  );
  expect(error).toBe("stop");
  expect(model.requests).toEqual([hello]);
});

test("OpenAI's own stream helpers can read the provider", async () => {
  const { provider } = await served(() => ({ text: "a b", reasoning: "r", calls: [{ name: "f", input: { n: 1 } }] }));
  const client = new OpenAI({ baseURL: provider.url, apiKey: "test" });
  const messages = [{ role: "user", content: "Hello" }];
  const call = { name: "f", arguments: '{"n":1}' };
  const message = await client.chat.completions.stream({ model: "m", messages }).finalMessage();
  expect(message).toMatchObject({ content: "a b", tool_calls: [{ function: call }] });
  const { output } = await client.responses.stream({ model: "m", input: messages }).finalResponse();
  expect(output).toMatchObject([{ type: "reasoning" }, { content: [{ text: "a b" }] }, call]);
});
