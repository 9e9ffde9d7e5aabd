import { defineAgent, defineApp, serve, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";
import { callerAt, secret, tokenFor } from "./api.ts";

const getTask = { jsonrpc: "2.0", id: 1, method: "GetTask", params: { id: "test:1" } };
const run = { threadId: "test", runId: "r", messages: [], tools: [], context: [] };

test("every protocol shows an approver what the tool's schema made the input from", async () => {
  const input = z.object({ amount: z.number().transform((euros) => euros * 100) });
  const desk = defineAgent({
    name: "desk",
    model: scriptedModel([{ calls: [{ name: "pay", input: { amount: 5 } }] }]),
    instructions: "Pay.",
    roles: { manager: { sessions: "all", chat: true } },
    tools: { pay: tool({ description: "Pay.", input, approval: { from: ["manager"] }, run() {} }) },
  });
  const s = await stage(defineApp({ agents: [desk] }));
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  await s.as("manager").say("Pay.");
  const { get, call } = callerAt(server.url, await tokenFor("manager"));
  const answers = [
    await get("/v1/agents/desk/chat/test"),
    await call("POST", "/v1/agents/desk/ag-ui", run),
    await call("POST", "/v1/agents/desk/a2a", getTask, { "a2a-version": "1.0" }),
  ];
  for (const { text } of answers) expect(text).toMatch(/"amount":500.*"written":{"amount":5}/);
});
