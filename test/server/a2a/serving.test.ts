import { randomUUID } from "node:crypto";
import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { ModelError } from "troupe-runtime";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { callerAt, tokenFor } from "../api.ts";
import { PNG, REFUND, refundsAgent, serveRefunds, slowReply } from "../chat-agent.ts";

const AGENT = "/v1/agents/refunds";
const CARD = "/.well-known/agent-card.json";

async function open(script, more = {}) {
  const served = await serveRefunds(script, more);
  async function clientAs(role, who?) {
    const authorization = `Bearer ${await tokenFor(role, who)}`;
    const fetchImpl = (url, init) => fetch(url, { ...init, headers: { ...init.headers, authorization } });
    const factory = new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] });
    return factory.createFromUrl(`${served.url}${AGENT}/`);
  }
  return { ...served, clientAs };
}

const message = (part, fields = {}, request = {}) =>
  SendMessageRequest.fromJSON({
    ...request,
    message: {
      messageId: randomUUID(),
      role: "ROLE_USER",
      parts: typeof part === "string" ? [{ text: part }] : [part],
      ...fields,
    },
  });
const stateOf = ({ status }) => TaskState[status.state].replace("TASK_STATE_", "");
const valuesOf = ({ parts }) => parts.map(({ content }) => content.value);
const outcome = (task) => [stateOf(task), ...task.artifacts.flatMap(valuesOf)];

test("a context is a session, each run is a task that keeps its outcome, and a repeat acts once", async () => {
  const { clientAs, model } = await open(["Hello.", new ModelError("rejected", "No.")]);
  const client = await clientAs("customer");
  const hello = message("Hi");
  const first = await client.sendMessage(hello);
  const photo = { raw: PNG.toString("base64"), mediaType: "image/png" };
  const second = await client.sendMessage(message(photo, { contextId: first.contextId }));
  expect([outcome(first), outcome(second)]).toEqual([["COMPLETED", "Hello."], ["FAILED"]]);
  expect(valuesOf(second.status.message)[0]).toMatch(/No\./);
  expect(JSON.stringify(model.requests[1])).toMatch(/Hello\..*image\/png/);

  const turns = model.requests.length;
  for (const again of [await client.sendMessage(hello), await client.getTask({ id: first.id })])
    expect([again.id, outcome(again), again.history.flatMap(valuesOf)]).toEqual([
      first.id,
      outcome(first),
      ["Hi", "Hello."],
    ]);
  expect(model.requests).toHaveLength(turns);
  await expect(client.sendMessage(message("More", { taskId: first.id }))).rejects.toThrow(/has ended/);
  await expect(client.cancelTask({ id: first.id })).rejects.toThrow(/has ended/);
});

test("words stream, and a second subscriber joins in the middle", async () => {
  const slow = slowReply("One ", "two.");
  const { clientAs, s } = await open([slow.reply]);
  const client = await clientAs("customer");
  const collect = (stream) => {
    const events = [];
    const ended = (async () => {
      for await (const { payload } of stream) events.push(payload.value);
    })();
    return {
      events,
      ended,
      text: () => events.flatMap(({ artifact }) => (artifact ? valuesOf(artifact) : [])).join(""),
    };
  };
  const first = collect(client.sendMessageStream(message("Count")));
  await expect.poll(first.text).toBe("One ");
  const second = collect(client.resubscribeTask({ id: first.events[0].id }));
  await expect.poll(second.text).toBe("One ");
  slow.release();
  for (const { events, ended, text } of [first, second]) {
    await ended;
    expect([stateOf(events[0]), text(), stateOf(events.at(-1))]).toEqual(["WORKING", "One two.", "COMPLETED"]);
  }
  await expect.poll(() => s.runtime.stats().watchers).toBe(0);
});

test("an approval is input-required, and only a decision from an approver settles it", async () => {
  const { clientAs, refunded } = await open([{ calls: [REFUND] }, "It still waits.", "Done."]);
  const [customer, manager] = [await clientAs("customer"), await clientAs("manager")];
  const task = await customer.sendMessage(message("Refund"));
  const reply = (client, part) => client.sendMessage(message(part, { taskId: task.id }));
  expect([stateOf(task), task.status.message.metadata]).toEqual(["INPUT_REQUIRED", { waitsFor: "others" }]);
  await expect(reply(customer, { data: { approved: true } })).rejects.toThrow(/No such approval/);
  const asked = await reply(manager, "yes");
  expect(valuesOf(asked.status.message)[1]).toMatchObject({ kind: "approval", input: REFUND.input });
  expect(refunded).toEqual([]);

  const { id } = valuesOf(asked.status.message)[1];
  await expect(reply(manager, { data: { approved: true } })).rejects.toThrow(/with the `id`/);
  await expect(reply(manager, { data: { id: "i1", approved: true } })).rejects.toThrow(/No such approval/);
  expect(outcome(await reply(manager, { data: { id, approved: true } }))).toEqual(["COMPLETED", "Done."]);
  expect(JSON.stringify(await customer.getTask({ id: task.id }))).not.toMatch(/order-7|receipt/);
  expect(refunded).toEqual(["order-7"]);
});

test("a sub-agent's question is answered in words, and a task can be cancelled", async () => {
  const ask = { calls: [{ name: "ask_person", input: { question: "How many?", answer: "number" } }] };
  const child = refundsAgent([ask, "Three."], { name: "clerk", questions: true, whenUnsure: { delegation: "ask" } });
  const script = [{ calls: [{ name: "clerk", input: { task: "Order" } }] }, "Ordered.", { calls: [REFUND] }];
  const client = await (await open(script, { subagents: [child.agent] })).clientAs("customer");
  const task = await client.sendMessage(message("Order"));
  expect([stateOf(task), valuesOf(task.status.message)[0]]).toEqual(["INPUT_REQUIRED", "How many?"]);
  expect(outcome(await client.sendMessage(message("3", { taskId: task.id })))).toEqual(["COMPLETED", "Ordered."]);
  const waiting = await client.sendMessage(message("Refund", { contextId: task.contextId }));
  expect(stateOf(await client.cancelTask({ id: waiting.id }))).toBe("CANCELED");
});

test("a reader's approval of a sub-agent's call is answered when the task has ended", async () => {
  const roles = { customer: { sessions: "own", chat: true }, manager: { sessions: "all", read: true } };
  const late = () => new Promise((resolve) => setTimeout(resolve, 100, "Paid."));
  const child = refundsAgent([{ calls: [REFUND] }, late], { name: "clerk", roles });
  const script = [{ calls: [{ name: "clerk", input: { task: "Refund" } }] }, "All done."];
  const { clientAs } = await open(script, { subagents: [child.agent], roles });
  const { id: taskId } = await (await clientAs("customer")).sendMessage(message("Go"));
  const manager = await clientAs("manager");
  const { id } = valuesOf((await manager.getTask({ id: taskId })).status.message)[1];
  const ended = await manager.sendMessage(message({ data: { id, approved: true } }, { taskId }));
  expect(outcome(ended)).toEqual(["COMPLETED", "All done."]);
});

test("a data part is a task agent's input, and its result is an artifact", async () => {
  const typed = { input: z.object({ orderId: z.string() }), result: z.object({ paid: z.boolean() }) };
  const client = await (await open([{ calls: [{ name: "finish", input: { paid: true } }] }], typed)).clientAs(
    "customer",
  );
  expect(outcome(await client.sendMessage(message({ data: { orderId: "7" } })))).toEqual(["COMPLETED", { paid: true }]);
  await expect(client.sendMessage(message({ data: { orderId: 7 } }))).rejects.toThrow(/orderId/);
});

test("a tenant named in a request counts for nothing, and another person's task does not exist", async () => {
  const { clientAs, http, model } = await open(["Private.", "Hello."]);
  const task = await (await clientAs("customer")).sendMessage(message("Secret"));
  const outsider = await clientAs("manager", { tenant: "other" });
  for (const client of [outsider, await clientAs("customer", { sub: "stranger" })])
    await expect(client.getTask({ id: task.id, tenant: "default" })).rejects.toThrow(/no such session/);
  await outsider.sendMessage(message("Hi", { contextId: task.contextId }, { tenant: "default" }));
  expect(JSON.stringify(model.requests[1])).not.toContain("Secret");

  const rpc = async (body, headers?) =>
    (await http("customer").call("POST", `${AGENT}/a2a`, body, headers)).body.error.code;
  const get = { jsonrpc: "2.0", id: 1, method: "GetTask", params: { id: `${task.contextId}:999` } };
  const codes = [
    await rpc("{"),
    await rpc([]),
    await rpc(get),
    await rpc(get, { "a2a-version": "9.0" }),
    await rpc({ ...get, method: "Nothing" }),
  ];
  expect(codes).toEqual([-32700, -32602, -32001, -32009, -32601]);
});

test("a card tells a stranger only where to call, and uses the public address", async () => {
  const { url, http, clientAs } = await open([]);
  const anonymous = async (agent) => (await callerAt(url).get(`/v1/agents/${agent}${CARD}`)).text;
  expect((await anonymous("refunds")).replaceAll("refunds", "none")).toBe(await anonymous("none"));
  expect((await (await clientAs("customer")).getAgentCard()).description).toBe("Refunds orders.");
  expect((await http("nobody").get(AGENT + CARD)).status).toBe(404);
  vi.stubEnv("TROUPE_PUBLIC_URL", "https://agents.test/troupe/");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { body } = await http("customer").get(AGENT + CARD);
  expect(body.supportedInterfaces[0].url).toBe(`https://agents.test/troupe${AGENT}/a2a`);
});
