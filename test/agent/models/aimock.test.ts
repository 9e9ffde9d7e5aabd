import { LLMock } from "@copilotkit/aimock";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { openaiModel } from "../../../src/agent/models/openai.ts";
import { APIS, ask, failure, following, hello, user } from "./conversation.ts";

const mock = new LLMock({ port: 0, host: "127.0.0.1", chunkSize: 4 });
const toolCalls = [
  { id: "call_a", name: "lookup", arguments: '{"id":"first"}' },
  { id: "call_b", name: "lookup", arguments: '{"id":"second"}' },
];
const saying = (text) => ({ ...hello, messages: [user(text)] });

beforeAll(async () => {
  mock.onToolResult("call_b", { content: "Both were found." });
  mock.onMessage("greet", { content: "Good morning to you." });
  mock.onMessage("look", { content: "Looking.", toolCalls, reasoning: "Two orders." });
  mock.onMessage("busy", { error: { message: "Slow down.", type: "rate_limit_error" }, status: 429 });
  mock.onMessage("drop", { content: "word ".repeat(50) }, { truncateAfterChunks: 6, latency: 2 });
  await mock.start();
});
afterAll(() => mock.stop());

describe.each(APIS)("against aimock's %s API", (api) => {
  const model = () => openaiModel("some-model", { api, baseUrl: `${mock.url}/v1`, apiKey: "test" });

  test("text arrives token by token", async () => {
    const tokens = [];
    const reply = await ask(model(), saying("greet"), { onToken: (token) => tokens.push(token) });
    expect(reply.text).toBe("Good morning to you.");
    expect(tokens).toEqual(["Good", " mor", "ning", " to ", "you."]);
  });

  test("parallel calls with reasoning are answered in a second turn", async () => {
    const reply = await ask(model(), saying("look"));
    expect(reply).toMatchObject({ text: "Looking.", toolCalls, reasoning: "Two orders.", opaque: { format: 1 } });
    expect((await ask(model(), following(reply, saying("look")))).text).toBe("Both were found.");
  });

  test.each(["busy", "drop"])("the failure %s is transient", async (text) => {
    expect((await failure(ask(model(), saying(text)))).kind).toBe("transient");
  });
});
