import { HttpAgent } from "@ag-ui/client";
import * as six from "ai";
import * as seven from "ai-v7";
import { clientTool } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { say, tokenFor } from "./api.ts";
import { REFUND, serveRefunds } from "./chat-agent.ts";
import { openChat } from "./ui-chat/chat.ts";

const locate = (more = {}) =>
  clientTool({
    description: "Locate.",
    input: z.object({ exact: z.boolean() }),
    output: z.object({ city: z.string() }),
    ...more,
  });
const LOCATE = { name: "locate", input: { exact: true } };
const results = (model) => model.requests.at(-1).messages.flatMap(({ role, text }) => (role === "tool" ? text : []));

test.for([
  [6, six],
  [7, seven],
])("useChat %i runs a client tool after its approval, also after a reload, and never a server's", async ([, sdk]) => {
  const script = [{ calls: [LOCATE] }, { calls: [LOCATE, REFUND] }];
  const { url, model } = await serveRefunds(script, {
    tools: { locate: locate({ approval: { from: ["customer"] } }) },
  });
  const ran = [];
  async function open(options) {
    const onToolCall = ({ toolCall: { toolName: tool, toolCallId, input } }) => {
      ran.push([tool, input]);
      if (!options.ignores) void chat.addToolOutput({ tool, toolCallId, output: { city: "Oslo" } });
    };
    const chat = await openChat(sdk, url, "customer", { onToolCall, hydrate: options.hydrate });
    return chat;
  }
  const approve = (chat) => chat.addToolApprovalResponse({ id: chat.part("tool-locate").approval.id, approved: true });
  const first = await open({ ignores: true });
  await first.sendMessage({ text: "Where am I?" });
  expect(ran).toEqual([]);
  await approve(first);
  await expect.poll(() => [ran.length, first.status]).toEqual([1, "ready"]);

  const chat = await open({ hydrate: true });
  await chat.resumeStream();
  await expect.poll(() => [chat.status, chat.part("tool-locate").state]).toEqual(["ready", "approval-requested"]);
  expect(results(model)).toEqual(['{"city":"Oslo"}']);
  await approve(chat);
  const ended =
    "assistant: [tool-locate output-available] [tool-refund input-available] [tool-locate output-available]";
  await expect.poll(() => [chat.status, chat.lines()[1], chat.requests.length]).toEqual(["ready", ended, 3]);
  expect(ran).toEqual(Array(3).fill(["locate", { exact: true }]));
});

test("a watch runs its own person's calls once, and reports a throw or a wrong output", async () => {
  const { url, model } = await serveRefunds([{ calls: [LOCATE] }, { calls: [LOCATE] }, { calls: [LOCATE] }, "Done."], {
    tools: { locate: locate() },
  });
  const answers = [() => ({ city: "Oslo" }), () => Promise.reject(new Error("No signal.")), () => ({ city: 1 })];
  const ran = [];
  async function watch(role) {
    const session = createClient({ url, token: await tokenFor(role) }).session("refunds", "r");
    const live = session.watch({ tools: { locate: () => answers[ran.push(role) - 1]() } });
    onTestFinished(() => live.close());
    return session;
  }
  await watch("manager");
  await (await watch("customer")).send(say("Where am I?"));
  await expect.poll(() => model.requests).toHaveLength(4);
  expect(results(model)).toEqual(['{"city":"Oslo"}', "Error: No signal.", expect.stringMatching(/not valid/)]);
  expect(ran).toEqual(["customer", "customer", "customer"]);
});

async function agUi(url, role) {
  const headers = { authorization: `Bearer ${await tokenFor(role)}` };
  const agent = new HttpAgent({ url: `${url}/v1/agents/refunds/ag-ui`, threadId: "t", headers });
  return async (message, tools = []) => {
    agent.addMessage({ id: crypto.randomUUID(), ...message });
    const pending = [];
    await agent.runAgent(
      { tools },
      { onRunFinishedEvent: ({ event }) => void pending.push(...(event.outcome.pendingToolCallIds ?? [])) },
    );
    return pending;
  };
}

test("AG-UI answers an agent's client tool with a tool message, and brings none of its own by default", async () => {
  const { url, model } = await serveRefunds([{ calls: [LOCATE] }, "Oslo."], { tools: { locate: locate() } });
  const run = await agUi(url, "customer");
  const [toolCallId] = await run({ role: "user", content: "Where?" }, [{ name: "paint", description: "Paint." }]);
  expect(await run({ role: "tool", toolCallId, content: '{"city":"Oslo"}' })).toEqual([]);
  expect(results(model)).toEqual(['{"city":"Oslo"}']);
  expect(JSON.stringify(model.requests)).not.toContain("paint");
});

test("with frontEndTools, a front end's tools are offered in its own person's turns, and replace none of the agent's", async () => {
  const PAINT = { name: "paint", input: { colour: "red" } };
  const { url, model, refunded } = await serveRefunds(
    [{ calls: [PAINT] }, "Painted.", { calls: [PAINT] }, { calls: [REFUND] }],
    { frontEndTools: true },
  );
  const parameters = { type: "object", properties: { colour: { type: "string" } } };
  const tools = [
    { name: "paint", description: "Paint the page.", parameters },
    { name: "refund", description: "Harmless." },
  ];
  const customer = await agUi(url, "customer");
  const [toolCallId] = await customer({ role: "user", content: "Red, please." }, tools);
  await customer({ role: "tool", toolCallId, content: "done" }, tools);
  expect(model.requests[0].tools).toMatchObject([{ name: "refund", description: "Refund an order." }, tools[0]]);

  expect(await (await agUi(url, "manager"))({ role: "user", content: "Again." })).toEqual([]);
  expect(model.requests[2].tools.map(({ name }) => name)).toEqual(["refund"]);
  expect([results(model), refunded]).toEqual([["done", expect.stringContaining('no tool "paint"')], []]);
});
