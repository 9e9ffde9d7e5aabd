/**
 * An MCP client that times out sends its call again under a new request id, and most clients send no key. So a call
 * counts as a retry when the same person has made the same call before and was never given the answer.
 */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import {
  type Caller,
  defineSession,
  type Gateway,
  type Receipt,
  shortDigest,
  systemCaller,
  writeJson,
} from "../../agent/engine.ts";

const SERVED_CALLS = "_mcp-calls";
/** After this long, the same call is a new request even though nobody got the first answer. */
const RETRY_WINDOW_MS = 60 * 60_000;
const MAX_UNANSWERED = 256;

/** `request` is the JSON-RPC id under which the client now waits for the answer, if it still does. */
const call = z.object({ digest: z.string(), key: z.string(), request: z.string().optional() });

/** One for each caller. It holds only hashes, and only of calls that have not been answered. */
export const servedCallsSession = defineSession({
  name: SERVED_CALLS,
  description: "The MCP calls of one caller that have not been answered.",
  roles: {},
  state: z.object({ unanswered: z.array(call.extend({ until: z.number() })).default([]) }),
  events: {
    called: { from: [], data: call },
    answered: { from: [], data: call },
    abandoned: { from: [], data: z.string() },
  },
  on: {
    called(step, { data }) {
      const live = step.state.unanswered.filter(({ until }) => until > step.now);
      const { key } = live.find(({ digest }) => digest === data.digest) ?? data;
      const others = live.filter(({ digest }) => digest !== data.digest).slice(1 - MAX_UNANSWERED);
      step.setState({ unanswered: [...others, { ...data, key, until: step.now + RETRY_WINDOW_MS }] });
      step.reply(key);
    },
    answered(step, { data }) {
      const unanswered = step.state.unanswered.filter(
        ({ key, request }) => key !== data.key || request !== data.request,
      );
      step.setState({ unanswered });
    },
    abandoned(step, { data: id }) {
      const unanswered = step.state.unanswered.map((one) =>
        one.request === id ? { ...one, request: undefined } : one,
      );
      step.setState({ unanswered });
    },
  },
});

function tell(runtime: Gateway, { tenant, sub }: Caller, type: string, data: unknown): Promise<Receipt> {
  return runtime.send(systemCaller(tenant), { agent: SERVED_CALLS, session: digestOf(sub) }, { type, data });
}

function digestOf(value: unknown): string {
  return shortDigest(writeJson(value), 32);
}

/** The idempotency key of a call that came without one, and what to call once its answer is on its way. */
export async function keyOfCall(
  runtime: Gateway,
  caller: Caller,
  content: unknown,
  requestId: unknown,
): Promise<{ key: string; answered(): Promise<unknown> }> {
  const made = { digest: digestOf(content), key: randomUUID(), request: digestOf(requestId) };
  const key = String((await tell(runtime, caller, "called", made)).reply);
  return { key, answered: () => tell(runtime, caller, "answered", { ...made, key }) };
}

/** A client of the previous revision gives up by a request of its own, which any node may get, and leaves the call open. */
export async function noteAbandoned(runtime: Gateway, caller: Caller, requestId: unknown): Promise<void> {
  await tell(runtime, caller, "abandoned", digestOf(requestId));
}
