/** People's messages, votes and answers as requests of the chat protocols, through the real HTTP handler. */
import type { Address, EventInput } from "../../src/agent/engine.ts";
import { type Caller, createHandler, Problem, type Runtime } from "../../src/index.ts";
import { unlessRefused } from "../../src/testing/promises/witnessed-client.ts";
import type { Performance } from "./performance.ts";

export const WAYS = ["useChat", "AG-UI", "A2A"] as const;
export type Way = (typeof WAYS)[number];

const MAX_TURNS = 1_000;

interface Sending {
  readonly session: string;
  readonly event: EventInput & { readonly data?: { text?: string; value?: unknown } };
  readonly key: string;
  /** The position of the session's latest message, which names its A2A task. */
  readonly seq: number | undefined;
}

const payloadOf = ({ type, data }: Sending["event"]) => (type === "answer" ? data : { approved: type === "approve" });

const REQUESTS: Record<Way, (sending: Sending) => [path: string, body: object]> = {
  useChat({ session, event: { type, item, data }, key }) {
    const vote = { state: "approval-responded", approval: { id: item, approved: type === "approve" } };
    const answer = { state: "output-available", toolCallId: item, output: data?.value };
    const message = item
      ? { role: "assistant", parts: [{ type: "tool-any", ...(type === "answer" ? answer : vote) }] }
      : { role: "user", parts: [{ type: "text", text: data.text }] };
    return ["chat", { id: session, messages: [{ id: key, ...message }] }];
  },
  "AG-UI"({ session, event, key }) {
    const said = event.item
      ? { messages: [], resume: [{ interruptId: event.item, status: "resolved", payload: payloadOf(event) }] }
      : { messages: [{ id: key, role: "user", content: event.data.text }] };
    return ["ag-ui", { threadId: session, runId: key, ...said }];
  },
  A2A({ session, event, key, seq = 1 }) {
    const said = event.item
      ? { taskId: `${session}:${seq}`, parts: [{ data: { id: event.item, ...payloadOf(event) } }] }
      : { contextId: session, parts: [{ text: event.data.text }] };
    const params = { message: { messageId: key, role: "ROLE_USER", ...said } };
    return ["a2a", { jsonrpc: "2.0", id: 1, method: "SendStreamingMessage", params }];
  },
};

/** A2A does not serve an agent that can only be a child. */
export function fits(way: Way, { agent }: Address, { type }: EventInput): boolean {
  return (way !== "A2A" || agent === "desk") && ["message", "approve", "reject", "answer"].includes(type);
}

/** One node's HTTP handler. Each reply is read for as long as it streams, and all of it counts as shown. */
class Door {
  /** What the handler has sent on. A protocol may pass over a vote that came too late, so its reply does not tell. */
  readonly sent: Promise<unknown>[] = [];
  readonly #handle: (request: Request) => Promise<Response>;

  constructor(runtime: Runtime) {
    const send: Runtime["send"] = (...args) => {
      const sending = runtime.send(...args);
      this.sent.push(sending);
      return sending;
    };
    const watched = new Proxy(runtime, {
      get: (target, name) => (name === "send" ? send : (target[name]?.bind?.(target) ?? target[name])),
    });
    this.#handle = createHandler(watched, { authenticate: ({ headers }) => JSON.parse(headers.get("x-caller")) });
  }

  post(caller: Caller, agent: string, [path, body]: [string, object]): Promise<Response> {
    const headers = { "content-type": "application/json", "a2a-version": "1.0", "x-caller": JSON.stringify(caller) };
    const url = `http://stories.test/v1/agents/${agent}/${path}`;
    return this.#handle(new Request(url, { method: "POST", headers, body: JSON.stringify(body) }));
  }
}

const doors = new WeakMap<Runtime, Door>();

/** The handler loads its code on first use, in real time, which must not pass within a story. */
async function doorOf(runtime: Runtime, caller: Caller): Promise<Door> {
  if (!doors.has(runtime)) {
    const door = new Door(runtime);
    await (await door.post(caller, "desk", ["a2a", { jsonrpc: "2.0", id: 1, method: "GetTask", params: {} }])).text();
    doors.set(runtime, door);
  }
  return doors.get(runtime);
}

/** The witness is told what the person meant, so a handler that makes something else of it breaks a promise. */
export async function sendBy(way: Way, play: Performance, caller: Caller, address: Address, event: EventInput) {
  const { runtime, witness } = play;
  const [node, key] = await runtime.call(async (...args) => args);
  const door = await doorOf(node, caller);
  const view = event.item ? await play.as(caller).view(address).catch(unlessRefused) : undefined;
  const journal = view ? await runtime.call((owner) => owner.admin.reader(address).range(0, view.seq)) : [];
  const seq = journal.findLast((entry) => entry.event.type === "message")?.seq;
  const request = REQUESTS[way]({ session: address.session, event, key, seq });
  const since = witness.now();
  const read = async ({ body, headers }: Response): Promise<void> => {
    // Anything but a stream is a refusal, which is not a reading of the session.
    const from = headers.get("content-type").startsWith("text/event-stream") ? address : undefined;
    for await (const text of body.pipeThrough(new TextDecoderStream()))
      witness.shown(caller, from, text, Math.max(since, play.stepBeganAt));
  };
  let answered = false;
  const exchange = witness.request({ by: caller, to: address, event, view }, async () => {
    door.sent.length = 0;
    const response = await door.post(caller, address.agent, request);
    void read(response);
    if (response.status === 500 && door.sent.length === 0) throw new Error(`${way} failed on ${event.type}.`);
    if (door.sent.length === 0) throw new Problem("not_possible", `${way} does not take it.`);
    await Promise.all(door.sent);
  });
  void Promise.allSettled([exchange]).then(() => (answered = true));
  for (let turns = 0; !answered; turns++) {
    if (turns === MAX_TURNS) throw new Error(`${way} gave no answer.`);
    await runtime.quiet();
  }
  await runtime.quiet();
  await exchange;
}
