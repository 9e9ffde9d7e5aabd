import { once } from "node:events";
import { createServer } from "node:http";
import { AgentCard, Task } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";
import { defineAgent, defineApp, forkSession } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { tokenFor } from "../../server/api.ts";
import { REFUND, serveRefunds } from "../../server/chat-agent.ts";
import { stage } from "../../support/stage.ts";

const TOKEN = "a-token-of-the-billing-team";
const OPERATOR = { sub: "olga", tenant: "default", roles: ["operator"] };
const call = (input) => ({ calls: [{ name: "billing", input }] });

/** An agent on the official SDK's server. `reply` gives the state and the words for each message. */
async function startRemote(reply, { endpoint, intercept = (_, __, next) => next() } = {}) {
  const app = express();
  const server = createServer(app).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const [heard, tokens, store] = [[], new Set(), new InMemoryTaskStore()];
  const statusOf = (state, text) => ({
    state: `TASK_STATE_${state}`,
    message: { messageId: "m", role: "ROLE_AGENT", parts: [{ text }] },
  });
  let finish: (state: string, text: string) => void;
  const executor = {
    async execute({ taskId, contextId, userMessage }, bus) {
      heard.push({ taskId, text: userMessage.parts[0].content.value });
      const task = (state, text) => Task.fromJSON({ id: taskId, contextId, status: statusOf(state, text) });
      bus.publish(AgentEvent.task(task("WORKING", "")));
      const [state, text] =
        reply(heard.length) ?? (await new Promise((resolve) => (finish = (...end) => resolve(end))));
      bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: task(state, text).status }));
      bus.finished();
    },
    cancelTask: async () => finish("CANCELED", "Stopped."),
  };
  const supportedInterfaces = [{ url: endpoint ?? `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
  const handler = new DefaultRequestHandler(
    AgentCard.fromJSON({ name: "b", supportedInterfaces, capabilities: {} }),
    store,
    executor,
  );
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: handler }));
  app.use("/rpc", (request, response, next) => {
    tokens.add(request.headers.authorization);
    intercept(request, response, next);
  });
  app.use("/rpc", jsonRpcHandler({ requestHandler: handler, userBuilder: UserBuilder.noAuthentication }));
  return { url, heard, tokens, finish: (state, text) => finish(state, text) };
}

async function startDesk(script, billing, app = {}) {
  const model = scriptedModel(script);
  const desk = defineAgent({
    name: "desk",
    model,
    instructions: "Help.",
    roles: { user: { sessions: "own", chat: true }, manager: { sessions: "all" } },
    events: { changed: { from: ["manager"] } },
    remoteAgents: { billing: { description: "Bills.", ...billing } },
  });
  const s = await stage(defineApp({ agents: [desk], ...app }));
  const told = () => model.requests.at(-1).messages.findLast(({ role }) => role === "tool")?.text;
  /** Lets the timers of polling run until the model has been called this often. */
  const untilTurn = (turns) => expect.poll(() => s.advance("1s").then(() => model.requests.length)).toBe(turns);
  return { s, told, untilTurn };
}

test("a remote task waits for approval, outlives a restart, and is sent once", async () => {
  const remote = await startRemote(() => undefined);
  const billing = { url: remote.url, auth: { credential: "billing" }, approval: { from: ["manager"] } };
  const app = { credentials: { billing: { of: "app", issue: () => TOKEN } } };
  const { s, told, untilTurn } = await startDesk([call({ message: "Bill 7" }), "Billed."], billing, app);
  await s.as("user").say("Bill");
  expect(remote.heard).toEqual([]);
  await s.as("manager").ask({ type: "approve", item: (await s.as("manager").item("approval")).id });
  await s.advance("2s");
  await s.restart();
  remote.finish("COMPLETED", `Invoice 12, for ${TOKEN}`);
  await untilTurn(2);
  expect(told()).toMatch(/Invoice 12/);
  expect(told()).not.toContain(TOKEN);
  expect([remote.heard.length, [...remote.tokens]]).toEqual([1, [`Bearer ${TOKEN}`]]);
});

test("a question comes back to the model, whose reply can name only a task of this session", async () => {
  const remote = await startRemote((count) =>
    count === 1 ? ["INPUT_REQUIRED", "Which month?"] : ["COMPLETED", "Billed."],
  );
  const replying = ({ messages }) => call({ message: "May", task: /task \W*(i\d+)/.exec(JSON.stringify(messages))[1] });
  const script = [
    call({ message: "Bill" }),
    () => call({ message: "May", task: remote.heard[0].taskId }),
    replying,
    "Done.",
  ];
  const { s, told, untilTurn } = await startDesk(script, { url: remote.url });
  await s.as("user").say("Bill");
  await untilTurn(4);
  const [{ taskId }] = remote.heard;
  expect([remote.heard, told()]).toEqual([
    [
      { taskId, text: "Bill" },
      { taskId, text: "May" },
    ],
    "Billed.",
  ]);
});

test("a cancel reaches the remote task", async () => {
  const remote = await startRemote(() => undefined);
  const { s } = await startDesk([call({ message: "Bill" }), "Stopped."], { url: remote.url });
  await s.as("user").say("Bill");
  await s.as("user").ask({ type: "cancel" });
  await expect.poll(async () => (await s.as("user").item("remoteTask")).state).toBe("cancelled");
});

test("a silent agent and a lost task need an operator, and the message is not sent again meanwhile", async () => {
  let silent = false;
  const intercept = (_, response, next) => (silent ? response.sendStatus(403) : next());
  const remote = await startRemote(() => undefined, { intercept });
  const bill = call({ message: "Bill" });
  const { s, told, untilTurn } = await startDesk([bill, bill, "Unsure.", bill], { url: remote.url });
  const attention = async () => (await s.runtime.list(OPERATOR, "attention")).entries.map(({ summary }) => summary);
  const listed = async (need) => {
    await expect.poll(() => s.advance("5m").then(attention), { timeout: 20_000 }).toMatchObject([{ need }]);
    return (await attention())[0].item;
  };
  await s.as("user").say("Bill");
  silent = true;
  await s.as("operator").ask({ type: "cancel", item: await listed("remoteSilent") });
  const item = await listed("remoteOutcome");
  await untilTurn(3);
  expect(told()).toMatch(/may already have acted/);
  silent = false;
  await s.as("operator").ask({ type: "checked", item });
  await s.as("user").say("Bill again");
  expect([remote.heard.length, await attention()]).toEqual([2, []]);
});

test("nobody's token is used by a fork, or after they are removed", async () => {
  const remote = await startRemote(() => undefined);
  const script = ["Hello.", call({ message: "Bill" }), "Ended.", "Ended."];
  const { s } = await startDesk(script, { url: remote.url, auth: ({ sub }) => sub });
  const stateIn = async (session) => (await s.as("operator", { session }).item("remoteTask")).state;
  await s.as("user").say("Hi");
  await s.as("user").ask({ type: "addMember", data: { sub: "bob" } });
  await s.as("user", { sub: "bob" }).say("Bill");
  await forkSession(s.runtime, OPERATOR, { agent: "desk", session: "test" }, { session: "trial" });
  await expect.poll(() => stateIn("trial")).toBe("lost");
  expect(await stateIn("test")).toBe("running");
  await s.as("user").ask({ type: "removeMember", data: { sub: "bob" } });
  await expect.poll(() => stateIn("test")).toBe("cancelled");
});

test("a message in doubt is not sent again, while a refusal, a policy and a card that points elsewhere just fail", async () => {
  let requests = 0;
  const cut = await startRemote(() => undefined, { intercept: (request) => ++requests && request.socket.destroy() });
  const refusing = await startRemote(() => undefined, { intercept: (_, response) => response.sendStatus(403) });
  const pointing = await startRemote(() => undefined, { endpoint: `${cut.url}/rpc` });
  const cases = [
    [cut, {}, "unknown"],
    [refusing, {}, "failed"],
    [pointing, {}, "failed"],
    [cut, { policy: () => ({ deny: "No." }) }, "failed"],
  ];
  for (const [{ url }, app, state] of cases) {
    const { s } = await startDesk([call({ message: "Bill" }), "Sorry."], { url, auth: TOKEN }, app);
    await s.as("user").say("Bill");
    expect((await s.as("user").item("toolCall")).state).toBe(state);
  }
  expect(requests).toBe(1);
});

test("one Troupe agent waits while another's approver decides, and acts there as the person who asked", async () => {
  const remote = await serveRefunds([{ calls: [REFUND] }, "Refunded."]);
  const auth = ({ sub }) => tokenFor("customer", { sub });
  const billing = { url: `${remote.url}/v1/agents/refunds`, auth, effect: "idempotent" };
  const { s, told, untilTurn } = await startDesk([call({ message: "Refund 7" }), "Done."], billing);
  await s.as("user").say("Refund");
  await expect
    .poll(() => s.advance("1s").then(async () => (await s.as("user").item("remoteTask")).view.waitsForPeople))
    .toBe(true);
  const [{ session, item }] = (await remote.http("manager").get("/v1/lists/inbox")).body.entries;
  const path = `/v1/agents/refunds/sessions/${session}`;
  await remote.http("manager").send(path, { type: "approve", item });
  await untilTurn(2);
  expect([told(), remote.refunded]).toEqual(["Refunded.", ["order-7"]]);
  expect((await remote.http("manager").get(path)).body.items[0].view.from).toBe("user");
});
