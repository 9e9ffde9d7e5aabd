import { createHash } from "node:crypto";
import { ModelError, type ModelFile, type ModelMessage, type ModelRequest, type ModelTool } from "./model.ts";
import { isJson } from "./openai-api.ts";

export const LEGAL_TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;

/** The stored form of reasoning data. Only the API, host and model named by `source` can read it. */
export interface StoredOpaque {
  readonly format: 1;
  readonly source: string;
  readonly data: unknown;
}

/** Makes a request acceptable to either API. Each message maps alone, so that a cached prefix stays the same. */
export function wireRequest(request: ModelRequest, source: string, maxOutputTokens?: number): ModelRequest {
  return {
    instructions: request.instructions,
    messages: request.messages.filter(saysSomething).map((message) => wireMessage(message, source)),
    tools: request.tools.map(wireTool),
    maxOutputTokens: request.maxOutputTokens ?? maxOutputTokens,
  };
}

/** The hash keeps `a.b` apart from `a_b`. */
export function wireName(name: string): string {
  if (LEGAL_TOOL_NAME.test(name)) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 8);
  return `${name.replace(/[^\w-]/g, "_").slice(0, 55)}_${hash}`;
}

export function wireFile({ mediaType, name, base64 }: ModelFile): { isImage: boolean; dataUrl: string } {
  const type = mediaType.toLowerCase();
  const isImage = type.startsWith("image/");
  if (!isImage && type !== "application/pdf") {
    throw new ModelError("rejected", `The model takes images and PDFs, and "${name}" is ${mediaType}.`);
  }
  return { isImage, dataUrl: `data:${type};base64,${base64}` };
}

export function saysSomething(message: ModelMessage): boolean {
  if (message.role === "tool" || message.text !== "") return true;
  return Boolean(message.role === "user" ? message.files?.length : message.toolCalls.length);
}

function wireMessage(message: ModelMessage, source: string): ModelMessage {
  if (message.role !== "assistant") return message;
  const stored = message.opaque as Partial<StoredOpaque> | null | undefined;
  return {
    ...message,
    opaque: stored?.format === 1 && stored.source === source ? stored.data : undefined,
    toolCalls: message.toolCalls.map((call) => ({
      id: call.id,
      name: wireName(call.name),
      // Servers that parse past calls would refuse every later request of the session over one malformed call.
      arguments: isJson(call.arguments) ? call.arguments : JSON.stringify({ malformed: call.arguments }),
    })),
  };
}

function wireTool({ name, description, parameters: { $schema: _, ...schema } }: ModelTool): ModelTool {
  if (schema.type !== "object") {
    throw new ModelError("rejected", `The input of the tool "${name}" must be an object: wrap it in z.object().`);
  }
  return { name: wireName(name), description, parameters: { ...schema, properties: schema.properties ?? {} } };
}
