/** One call of an agent as an MCP tool, from its arguments to its answer. */
import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Agent, AgentView } from "../../agent/agent-config.ts";
import {
  type Caller,
  jsonForm,
  Problem,
  type Runtime,
  type SessionView,
  shortDigest,
  writeJson,
} from "../../agent/engine.ts";
import type { MessageData } from "../../agent/message.ts";
import { keyOfCall } from "../../features/mcp/served-calls.ts";

/** Each lasts up to a minute. */
const MAX_WAITS = 30;

export interface Arguments {
  readonly message?: string;
  readonly input?: unknown;
  readonly session?: string;
}

export interface CallOptions {
  /** The client's own idempotency key, if it sent one. */
  readonly key: string | undefined;
  readonly requestId: unknown;
  /** Aborts when the client has left or has cancelled the call. */
  readonly signal: AbortSignal;
  progress(message: string): void;
}

export async function callAgent(
  runtime: Runtime,
  caller: Caller,
  agent: Agent,
  { message, input, session: given }: Arguments,
  { key: ownKey, requestId, signal, progress }: CallOptions,
): Promise<CallToolResult> {
  const asks = message !== undefined || input !== undefined;
  if (!asks && given === undefined)
    throw new Problem(
      "invalid_request",
      `Give ${agent.input ? "`input`" : "a `message`"}, or the \`session\` of an earlier answer.`,
    );
  const unkeyed =
    asks && ownKey === undefined
      ? await keyOfCall(runtime, caller, [agent.name, given, message, input], requestId)
      : undefined;
  const key = ownKey ?? unkeyed?.key;
  // The id follows from the key, so a retry on any node finds the session that the first try started.
  const session = given ?? `mcp-${shortDigest(writeJson([caller.sub, key]), 32)}`;
  const ref = { agent: agent.name, session };
  if (input !== undefined) await runtime.start(caller, ref, input);
  if (message !== undefined) await runtime.send(caller, ref, { type: "message", data: { text: message } }, { key });
  progress(`Working in session "${session}".`);

  let view = await runtime.settled(caller, ref);
  for (let waits = 1; view.settled === false && waits < MAX_WAITS && !signal.aborted; waits++)
    view = await runtime.settled(caller, ref);
  if (!signal.aborted) await unkeyed?.answered();
  return answerOf(session, view);
}

function answerOf(session: string, view: SessionView): CallToolResult {
  const { state } = view;
  const { error, result } = (view.view ?? {}) as AgentView;
  const reply = replyIn(view);
  const ended = state === "idle" || state === "done";
  const parts = [
    result === undefined ? reply : writeJson(result),
    error?.message,
    !ended &&
      state !== "failed" &&
      `The run is not over: it is ${state}. Call again with session "${session}" to see how it stands.`,
  ];
  return {
    isError: state === "failed",
    content: [{ type: "text", text: parts.filter(Boolean).join("\n\n") || "Done." }],
    structuredContent: { session, state, reply, result: jsonForm(result) },
  };
}

/** What the agent last said, unless somebody has spoken since. */
function replyIn({ items }: SessionView): string | undefined {
  const last = items.findLast(({ kind }) => kind === "message")?.view as MessageData | null | undefined;
  return last?.role === "assistant" ? last.text : undefined;
}
