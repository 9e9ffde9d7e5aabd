/** Calls to a remote agent. This module loads the official SDK, so it is itself loaded only when needed. */
import { type AgentCard, type Message, type Part, SendMessageRequest, type Task, TaskState } from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { A2A_ERROR_CODE, A2AError, toJsonRpcError } from "@a2a-js/sdk/errors";
import { LRUCache } from "lru-cache";
import { jsonForm, LIMITS, messageOf, readJson, writeJson } from "../../agent/engine.ts";
import { ToolError } from "../../agent/tool.ts";
import type { RemoteAgentConfig } from "./config.ts";
import type { RemoteIds, RemoteStatus } from "./remote-task.ts";

const MAX_TEXT = 200_000;
/** After one of these, the remote agent has done nothing. */
const REFUSED_STATUSES = [400, 401, 403, 404, 405, 413, 415];
const NEVER_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"];
const legacyCompat = { enabled: true };

const cards = new LRUCache<string, AgentCard>({ max: 256, ttl: 300_000 });

const STATES: Readonly<Partial<Record<TaskState, RemoteStatus["remoteState"]>>> = {
  [TaskState.TASK_STATE_COMPLETED]: "succeeded",
  [TaskState.TASK_STATE_FAILED]: "failed",
  [TaskState.TASK_STATE_REJECTED]: "declined",
  [TaskState.TASK_STATE_CANCELED]: "cancelled",
  [TaskState.TASK_STATE_INPUT_REQUIRED]: "asking",
  [TaskState.TASK_STATE_AUTH_REQUIRED]: "waiting",
};

export interface Connection {
  readonly config: RemoteAgentConfig;
  readonly token: string | undefined;
  readonly signal: AbortSignal;
}

/** Throws a `ToolError` only if the agent surely did not take the message. */
export async function sendMessage(
  to: Connection,
  messageId: string,
  text: string,
  ids?: RemoteIds,
): Promise<RemoteStatus> {
  const client = await clientOf(to).catch((error: unknown) => {
    throw error instanceof ToolError
      ? error
      : new ToolError(`Its card cannot be read: ${messageOf(error)}`, { retry: {} });
  });
  const message = { messageId, role: "ROLE_USER", parts: [{ text }], ...ids };
  const request = SendMessageRequest.fromJSON({ message, configuration: { returnImmediately: true } });
  const answer = await client.sendMessage(request).catch((error: unknown) => {
    const mayHaveActed = [A2A_ERROR_CODE.INTERNAL_ERROR, A2A_ERROR_CODE.INVALID_AGENT_RESPONSE, undefined];
    throw mayHaveActed.some((code) => code === codeOf(error))
      ? error
      : new ToolError(`It refused: ${messageOf(error)}`);
  });
  if (!("messageId" in answer)) return statusOf(answer);
  return { remoteState: "succeeded", text: textOf(answer.parts), taskId: "", contextId: answer.contextId };
}

export async function getTask(from: Connection, ids: RemoteIds): Promise<RemoteStatus> {
  try {
    return statusOf(await (await clientOf(from)).getTask({ tenant: "", id: ids.taskId, historyLength: 0 }));
  } catch (error) {
    if (codeOf(error) !== A2A_ERROR_CODE.TASK_NOT_FOUND) throw error;
    return { ...ids, remoteState: "lost", text: "It no longer knows the task." };
  }
}

/** Resolves with how the task stands afterwards, since it may have ended first. */
export async function cancelTask(at: Connection, ids: RemoteIds): Promise<RemoteStatus> {
  try {
    return statusOf(await (await clientOf(at)).cancelTask({ tenant: "", id: ids.taskId, metadata: undefined }));
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    return getTask(at, ids);
  }
}

function codeOf(error: unknown): number | undefined {
  return error instanceof A2AError ? toJsonRpcError(error).code : undefined;
}

function statusOf({ id: taskId, contextId, status, artifacts }: Task): RemoteStatus {
  const state = STATES[status?.state ?? TaskState.TASK_STATE_UNSPECIFIED] ?? "working";
  const remoteState = state === "asking" && isForPeople(status?.message) ? "waiting" : state;
  const made = state === "succeeded" ? textOf(artifacts.flatMap(({ parts }) => parts)) : "";
  const isOpen = remoteState === "working" || remoteState === "waiting";
  return { taskId, contextId, remoteState, text: isOpen ? "" : made || textOf(status?.message?.parts ?? []) };
}

/** A Troupe agent says when it waits for a decision, which no model may make. */
function isForPeople(message: Message | undefined): boolean {
  return ["approval", "others"].includes(message?.metadata?.waitsFor);
}

function textOf(parts: readonly Part[]): string {
  const pieces = parts.map(({ content, filename }) => {
    if (content?.$case === "text") return content.value;
    return `\n${content?.$case === "data" ? writeJson(content.value) : `[A file, not read: ${filename || "unnamed"}]`}\n`;
  });
  const text = pieces.join("").trim();
  return text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}\n[The rest was cut off.]` : text;
}

async function clientOf(connection: Connection): Promise<Client> {
  const url = new URL(connection.config.url);
  if (!url.pathname.endsWith(".json")) url.pathname = url.pathname.replace(/\/?$/, "/.well-known/agent-card.json");
  const options = { fetchImpl: fetchFor(connection), legacyCompat };
  const card = cards.get(url.href) ?? (await new DefaultAgentCardResolver(options).resolve(url.href, url.href));
  if (!cards.has(url.href)) cards.set(url.href, card);
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  return new ClientFactory({ transports, clientConfig: { polling: true } }).createFromAgentCard(card);
}

/** Keeps the token to the agent's origins, bounds each answer, and reads its numbers exactly. */
function fetchFor({ config, token, signal }: Connection): typeof fetch {
  const allowed = [new URL(config.url).origin, ...(config.origins ?? [])];
  return async (address, init) => {
    const { origin } = new URL(address instanceof Request ? address.url : address);
    if (!allowed.includes(origin))
      throw new ToolError(`Its card points to ${origin}, which \`origins\` does not list.`);
    const headers = new Headers(init?.headers);
    if (token) headers.set("authorization", `Bearer ${token}`);
    const response = await fetch(address, { ...init, headers, signal, redirect: "error" }).catch((error: Error) => {
      const { code = "" } = (error.cause ?? {}) as NodeJS.ErrnoException;
      throw NEVER_CONNECTED.includes(code) ? new ToolError("It cannot be reached.", { retry: {} }) : error;
    });
    const text = await boundedText(response);
    const { status } = response;
    if (status === 429) throw new ToolError("It is overloaded.", { retry: {} });
    // The SDK reads the protocol's own errors, also those that come with such a status.
    if (REFUSED_STATUSES.includes(status) && !text.includes('"error"'))
      throw new ToolError(`It refused with ${status}.`);
    const json = async (): Promise<unknown> => jsonForm(readJson(text, { inexact: "text" }));
    return Object.assign(new Response(text || null, response), { json });
  };
}

async function boundedText({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    size += chunk.length;
    if (size > LIMITS.resultBytes) throw new Error(`The remote agent's answer is over ${LIMITS.resultBytes} bytes.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
