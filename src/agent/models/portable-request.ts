/** Makes a request that any provider accepts, whichever model made the earlier replies. */

import { hash } from "node:crypto";
import { shortDigest } from "../engine.ts";
import { alternating } from "./message-order.ts";
import { ModelError, type ModelFile, type ModelMessage, type ModelRequest, type ModelTool } from "./model.ts";
import { portableSchema } from "./portable-schema.ts";
import { wellFormedRequest } from "./well-formed.ts";

export const LEGAL_TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;
const LEGAL_CALL_ID = /^[A-Za-z0-9_-]{1,40}$/;
const SHORT_CALL_ID = /^[A-Za-z0-9]{9}$/;

/** The stored form of reasoning data. Only the API, host and model named by `source` can read it. */
export interface StoredOpaque {
  readonly format: 1;
  readonly source: string;
  readonly data?: unknown;
  /** The size of the request that this reply answered, in the server's tokens and in our pieces of text. */
  readonly measured?: readonly [tokens: number, pieces: number];
}

export interface Target {
  readonly source: string;
  readonly maxOutputTokens?: number;
  /** Mistral takes only call ids of nine letters and digits. */
  readonly shortCallIds?: boolean;
}

/** Earlier messages always map to the same bytes, so that a provider's cached prefix stays valid. */
export function portableRequest(request: ModelRequest, target: Target): ModelRequest {
  const { instructions, messages, tools, maxOutputTokens = target.maxOutputTokens } = wellFormedRequest(request);
  return {
    instructions,
    messages: alternating(messages.filter(saysSomething).map((message) => wireMessage(message, target))),
    tools: tools.map(wireTool),
    maxOutputTokens,
  };
}

/** The hash keeps `a.b` apart from `a_b`. */
export function wireName(name: string): string {
  if (LEGAL_TOOL_NAME.test(name)) return name;
  return `${name.replace(/[^\w-]/g, "_").slice(0, 55)}_${shortDigest(name, 8)}`;
}

/** An id that every provider takes. */
export function shortCallId(id: string): string {
  return hash("sha512", id, "base64").replace(/\W/g, "").slice(0, 9);
}

export function saysSomething(message: ModelMessage): boolean {
  if (message.role === "tool" || message.text !== "") return true;
  return Boolean(message.role === "user" ? message.files?.length : message.toolCalls.length);
}

export function ownOpaque(opaque: unknown, source: string): StoredOpaque | undefined {
  const stored = opaque as StoredOpaque | null | undefined;
  return stored?.format === 1 && stored.source === source ? stored : undefined;
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function wireMessage(message: ModelMessage, { source, shortCallIds }: Target): ModelMessage {
  const wireId = (id: string): string =>
    (shortCallIds ? SHORT_CALL_ID : LEGAL_CALL_ID).test(id) ? id : shortCallId(id);
  if (message.role === "tool") return { ...message, callId: wireId(message.callId), text: message.text || "Done." };
  if (message.role === "user") {
    for (const file of message.files ?? []) checkFile(file);
    return message;
  }
  return {
    ...message,
    opaque: ownOpaque(message.opaque, source)?.data,
    toolCalls: message.toolCalls.map(({ id, name, arguments: text }) => ({
      id: wireId(id),
      name: wireName(name),
      // Servers that parse past calls would refuse every later request of the session over one malformed call.
      arguments: /^\s*\{/.test(text) && isJson(text) ? text : JSON.stringify({ malformed: text }),
    })),
  };
}

function checkFile({ name, mediaType }: ModelFile): void {
  if (/^(image\/|application\/pdf$)/i.test(mediaType)) return;
  throw new ModelError("rejected", `The model takes images and PDFs, and "${name}" is ${mediaType}.`, {
    reason: "content",
  });
}

function wireTool({ name, description, parameters }: ModelTool): ModelTool {
  if (parameters.type !== "object") {
    throw new ModelError("rejected", `The input of the tool "${name}" must be an object: wrap it in z.object().`, {
      reason: "settings",
    });
  }
  return { name: wireName(name), description, parameters: portableSchema(parameters) };
}
