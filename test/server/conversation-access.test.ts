/** Every protocol that brings a message or a decision, tried by every kind of caller with a request that is valid. */
import { expect, test } from "vitest";
import { callerAt } from "./api.ts";
import { REFUND, serveRefunds } from "./chat-agent.ts";

const AGENT = "/v1/agents/refunds";
const SESSION = `${AGENT}/sessions/s`;
const rpc = (method, params) => ["POST", `${AGENT}/a2a`, { jsonrpc: "2.0", id: 1, method, params }];
const a2a = (method, part, ids) =>
  rpc(method, { tenant: "default", message: { messageId: "m", role: "ROLE_USER", parts: [part], ...ids } });
const chat = (role, part) => ["POST", `${AGENT}/chat`, { id: "s", messages: [{ id: "m", role, parts: [part] }] }];
const agUi = (more) => ["POST", `${AGENT}/ag-ui`, { threadId: "s", runId: "r", messages: [], ...more }];
const cloudEvent = (fields) => [
  "POST",
  `${SESSION}/events`,
  { specversion: "1.0", id: "1", source: "/s", ...fields },
  { "content-type": "application/cloudevents+json" },
];

/** The owner's message is at position 1, and its call and approval are the items i2 and i3. */
const WAYS = {
  "useChat history": ["read", ["GET", `${AGENT}/chat/s`]],
  "useChat resume": ["read", ["GET", `${AGENT}/chat/s/stream`]],
  "useChat message": ["write", chat("user", { type: "text", text: "Hi" })],
  "useChat file": ["write", chat("user", { type: "file", url: "data:text/plain;base64,aGk=" })],
  "useChat approval": [
    "decide",
    chat("assistant", {
      type: "tool-refund",
      toolCallId: "i2",
      state: "approval-responded",
      approval: { id: "i3", approved: true },
    }),
  ],
  "AG-UI run": ["read", agUi({})],
  "AG-UI message": ["write", agUi({ messages: [{ id: "m", role: "user", content: "Hi" }] })],
  "AG-UI approval": [
    "decide",
    agUi({ resume: [{ interruptId: "i3", status: "resolved", payload: { approved: true } }] }),
  ],
  "A2A task": ["read", rpc("GetTask", { id: "s:1" })],
  "A2A subscription": ["read", rpc("SubscribeToTask", { id: "s:1" })],
  "A2A message": ["write", a2a("SendMessage", { text: "Hi" }, { contextId: "s" })],
  "A2A streamed message": ["write", a2a("SendStreamingMessage", { text: "Hi" }, { taskId: "s:1" })],
  "A2A cancel": ["write", rpc("CancelTask", { id: "s:1" })],
  "A2A approval": ["decide", a2a("SendMessage", { data: { id: "i3", approved: true } }, { taskId: "s:1" })],
  "CloudEvent message": ["write", cloudEvent({ type: "message", data: { text: "Hi" } })],
  "CloudEvent approval": ["decide", cloudEvent({ type: "approve", item: "i3" })],
};

test.for(Object.entries(WAYS))("%s keeps to its callers", async ([, [kind, [method, path, body, headers]]]) => {
  const roles = {
    customer: { sessions: "own", chat: true },
    manager: { sessions: "all", chat: true },
    reader: { sessions: "all", read: true },
    shop: { sessions: "all" },
  };
  const script = ({ messages }) =>
    JSON.stringify(messages.at(-1)).includes("kept-text") ? { calls: [REFUND] } : "Fine.";
  const { url, http, refunded } = await serveRefunds(script, { roles });
  await http("customer").call("POST", `${SESSION}/events?wait=settled`, {
    type: "message",
    data: { text: "kept-text" },
  });
  const seq = async () => (await http("manager").get(SESSION)).body.seq;
  const before = await seq();
  const attempt = (caller) => caller.call(method, path, body, headers, { whole: true });
  expect((await attempt(callerAt(url))).status).toBe(401);

  const tried = [
    [http("customer", { sub: "stranger" }), /kept-text|order-7/],
    [http("customer+manager", { sub: "customer", tenant: "other" }), /kept-text|order-7/],
    [http("nobody"), /kept-text|order-7/],
    [http("shop"), /kept-text|order-7/],
    [http("reader"), /order-7/],
    ...(kind === "write"
      ? []
      : [
          [http("customer"), /order-7/],
          [http("operator"), /kept-text|order-7/],
        ]),
  ];
  for (const [caller, hidden] of tried) {
    const { status, text } = await attempt(caller);
    expect(status, text).toBeLessThan(500);
    expect(text).not.toMatch(hidden);
  }
  expect([await seq(), refunded]).toEqual([before, []]);

  // The same request works for somebody who may make it, so the refusals above were not for its form.
  expect((await attempt(http("manager"))).status).toBeLessThan(300);
  if (kind === "write") expect(await seq()).toBeGreaterThan(before);
  if (kind === "decide") await expect.poll(() => refunded).toEqual(["order-7"]);
});
