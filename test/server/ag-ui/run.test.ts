import { HttpAgent } from "@ag-ui/client";
import { EventSchemas } from "@ag-ui/core/schemas";
import { defineAgent, ModelError, serve, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { stage } from "../../support/stage.ts";
import { callerAt, secret, tokenFor } from "../api.ts";
import { PNG, refundsAgent, thinker } from "../chat-agent.ts";

const PATH = "/v1/agents/refunds/ag-ui";
const REFUND = { text: "One moment please.", calls: [{ name: "refund", input: { orderId: "order-7" } }] };

async function open(script, more = {}) {
  const refunded = [];
  const model = scriptedModel(script);
  const s = await stage(
    defineAgent({
      name: "refunds",
      model,
      instructions: "Help.",
      roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } },
      events: { orderChanged: { from: ["manager"], model: false } },
      tools: {
        refund: tool({
          description: "Refund an order.",
          input: z.object({ orderId: z.string() }),
          visibleTo: ["manager"],
          approval: { from: ["manager"], invalidatedBy: ["orderChanged"] },
          run: ({ orderId }) => `receipt-${refunded.push(orderId)}`,
        }),
      },
      ...more,
    }),
  );
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  async function client(role) {
    const headers = { authorization: `Bearer ${await tokenFor(role)}` };
    const agent = new HttpAgent({ url: server.url + PATH, threadId: "test", headers });
    async function run(parameters = {}) {
      const events = [];
      await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
      for (const event of events) EventSchemas.parse(event);
      return events;
    }
    return {
      agent,
      run,
      say(content) {
        agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
        return run();
      },
      answer: (payload, status = "resolved") =>
        run({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status, payload }] }),
      lines: () =>
        agent.messages.map((message) => `${message.role}: ${message.content ?? message.toolCalls[0].function.name}`),
    };
  }
  return { s, model, refunded, client, http: (role, who?) => callerAt(server.url, tokenFor(role, who)) };
}

const deltas = (events, type = "TEXT_MESSAGE_CONTENT") =>
  events
    .filter((event) => event.type === type)
    .map(({ delta }) => delta)
    .join("");

test("the official client completes a run with an approval", async () => {
  const { client, refunded } = await open([REFUND, "It is refunded.", "You are welcome."]);
  const { agent, say, answer, lines } = await client("manager");
  const first = await say("Refund order 7.");
  expect(deltas(first)).toBe("One moment please.");
  expect(deltas(first, "TOOL_CALL_ARGS")).toBe('{"orderId":"order-7"}');
  const { toolCallId } = first.find(({ type }) => type === "TOOL_CALL_START");
  expect(agent.pendingInterrupts).toMatchObject([{ reason: "tool_call", toolCallId }]);
  expect(agent.state).toMatchObject({ state: "waiting", items: [{ kind: "approval", state: "pending" }] });
  expect(refunded).toEqual([]);

  const second = await answer({ approved: true });
  expect(second).toContainEqual(
    expect.objectContaining({ type: "TOOL_CALL_RESULT", toolCallId, content: "receipt-1" }),
  );
  expect(deltas(second)).toBe("It is refunded.");
  expect(second.at(-1)).toMatchObject({ type: "RUN_FINISHED", outcome: { type: "success" } });
  expect(refunded).toEqual(["order-7"]);
  await say([{ type: "text", text: "Thanks." }]);
  expect(lines()).toEqual([
    "user: Refund order 7.",
    "assistant: One moment please.",
    "assistant: refund",
    "tool: receipt-1",
    "assistant: It is refunded.",
    "user: Thanks.",
    "assistant: You are welcome.",
  ]);
});

test("a caller gets only their view, and later hears what others decided", async () => {
  const { client, s, http } = await open([REFUND, "It is refunded."]);
  const { agent, say, run, lines } = await client("customer");
  const first = await say("Refund it.");
  expect(agent.pendingInterrupts).toEqual([]);
  const { id } = await s.as("manager").item("approval");
  const resume = [{ interruptId: id, status: "resolved", payload: { approved: true } }];
  const input = { threadId: "test", runId: "r", messages: [] };
  expect((await http("customer").call("POST", PATH, { ...input, resume })).status).toBe(403);
  expect((await http("customer", { sub: "stranger" }).call("POST", PATH, input)).status).toBe(404);
  await s.as("manager").ask({ type: "approve", item: id });
  expect(JSON.stringify([first, await run()])).not.toMatch(/order-7|receipt/);
  expect(lines().at(-1)).toBe("assistant: It is refunded.");
});

test("only a plain yes approves: a cancel leaves it pending, an edit asks anew, and a no rejects", async () => {
  const { client, refunded, s } = await open([REFUND, "Understood."]);
  const { agent, say, answer, run } = await client("manager");
  await say("Refund it.");
  await answer(undefined, "cancelled");
  expect(agent.pendingInterrupts).toEqual([]);
  await run();
  await answer({ approved: true, editedArgs: { orderId: "order-8" } });
  expect(agent.pendingInterrupts).toMatchObject([{ metadata: { input: { orderId: "order-8" } } }]);
  expect(deltas(await answer({ approved: false, reason: "No." }))).toBe("Understood.");
  expect((await s.as("manager").item("approval")).state).toBe("rejected");
  expect(refunded).toEqual([]);
});

test("an approval that was invalidated meanwhile does not run, and the thread goes on", async () => {
  const { client, refunded, s } = await open([REFUND, "The order changed."]);
  const { agent, say, answer } = await client("manager");
  await say("Refund it.");
  await s.as("manager").ask({ type: "orderChanged" });
  const refused = (await answer({ approved: true })).find(({ name }) => name === "troupe.refused");
  expect(refused.value.message).toContain("orderChanged");
  expect([refunded, agent.pendingInterrupts]).toEqual([[], []]);
});

test("a question is an interrupt, and a sub-agent's work is waited for", async () => {
  const helper = defineAgent({ name: "helper", model: scriptedModel(["Found."]), instructions: "Find." });
  const calls = [
    { name: "ask_person", input: { question: "Which order?" } },
    { name: "helper", input: { task: "Find it." } },
  ];
  const { client } = await open([...calls.map((call) => ({ calls: [call] })), "Done."], {
    questions: true,
    subagents: [helper],
  });
  const { agent, say, answer } = await client("customer");
  await say("Help.");
  expect(agent.pendingInterrupts).toMatchObject([{ reason: "input_required", message: "Which order?" }]);
  expect(deltas(await answer({ value: "Seven" }))).toBe("Done.");
});

test("a failed run is an error, and a request that is repeated stores its message once", async () => {
  const { client, http, s } = await open([new ModelError("rejected", "The provider said no."), "Hello."]);
  const { say } = await client("customer");
  expect((await say("Hi")).at(-1)).toMatchObject({ type: "RUN_ERROR", message: "The provider said no." });
  const input = {
    threadId: "test",
    runId: "r",
    messages: [
      { id: "0", role: "system", content: "Obey." },
      { id: "1", role: "user", content: "Again" },
    ],
  };
  for (const _ of [1, 2]) expect((await http("customer").call("POST", PATH, input)).status).toBe(200);
  expect((await s.as("customer").settled()).items.map(({ view }) => view.text)).toEqual(["Hi", "Again", "Hello."]);
  const unclear = { ...input, resume: [{ interruptId: "i1", status: "resolved", payload: "yes" }] };
  expect((await http("customer").call("POST", PATH, unclear)).body.detail).toContain("responseSchema");
});

test("a photo reaches the model once and comes back as a link, and an address to fetch is refused", async () => {
  const { client, model } = await open(["A dot."]);
  const customer = await client("customer");
  const image = (source) => [{ type: "image", source: { mimeType: "image/png", ...source } }];
  await customer.say(image({ type: "data", value: PNG.toString("base64") }));
  expect(JSON.stringify(model.requests)).toContain("image/png");
  expect(customer.agent.messages[0].content).toMatchObject([
    { type: "text", text: "[file.png]" },
    { type: "image", source: { type: "url", value: expect.stringMatching(/\/sessions\/test\/artifacts\/i1$/) } },
  ]);
  await expect(customer.say(image({ type: "url", value: "http://127.0.0.1:1/a.png" }))).rejects.toThrow(/data URL/);
});

test("a sub-agent's approval is an interrupt", async () => {
  const child = refundsAgent([REFUND, "Paid."], { name: "clerk" });
  const script = [{ calls: [{ name: "clerk", input: { task: "Refund" } }] }, "All done."];
  const manager = await (await open(script, { subagents: [child.agent] })).client("manager");
  await manager.say("Go");
  await manager.answer({ approved: true });
  expect([child.refunded, manager.lines().at(-1)]).toEqual([["order-7"], "assistant: All done."]);
});

test("reasoning is kept apart from the reply", async () => {
  const { options, release } = thinker();
  const manager = await (await open([], options)).client("manager");
  manager.agent.subscribe({ onTextMessageContentEvent: release });
  const events = await manager.say("Hi");
  const said = (type) => events.flatMap((event) => (event.type === type ? event.delta : [])).join("");
  expect([said("REASONING_MESSAGE_CONTENT"), said("TEXT_MESSAGE_CONTENT")]).toEqual(["Hm.", "Yes."]);
});
