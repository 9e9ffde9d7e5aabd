import { z } from "zod";
import type { ModelFile, ModelMessage, ModelRequest } from "../agent/models/model.ts";
import { invalid } from "./request-rules.ts";

const dataUrl = z.string().regex(/^data:[^;]+;base64,[A-Za-z0-9+/]*={0,2}$/);
const pdf = { filename: z.string().min(1), file_data: dataUrl };
const call = { name: z.string(), arguments: z.string() };
const tool = {
  name: z.string(),
  description: z.string().default(""),
  parameters: z.looseObject({ properties: z.looseObject({}) }),
};
const common = { model: z.string().min(1), stream: z.literal(true) };

const chatPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("text"), text: z.string() }),
  z.strictObject({ type: z.literal("image_url"), image_url: z.object({ url: dataUrl }) }),
  z.strictObject({ type: z.literal("file"), file: z.strictObject(pdf) }),
]);
const chatMessage = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer"]), content: z.string() }),
  z.strictObject({ role: z.literal("user"), content: z.union([z.string(), z.array(chatPart)]) }),
  z.strictObject({ role: z.literal("tool"), tool_call_id: z.string(), content: z.string() }),
  z.object({
    role: z.literal("assistant"),
    content: z.string().nullish(),
    reasoning_details: z.array(z.object({ data: z.string().optional() })).optional(),
    tool_calls: z
      .array(z.object({ id: z.string().max(40), type: z.literal("function"), function: z.strictObject(call) }))
      .min(1)
      .optional(),
  }),
]);
const chatBody = z.object({
  ...common,
  messages: z.array(chatMessage),
  tools: z
    .array(z.strictObject({ type: z.literal("function"), function: z.object(tool) }))
    .min(1)
    .optional(),
  max_completion_tokens: z.int().positive().optional(),
  max_tokens: z.int().positive().optional(),
});

const inputPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("input_text"), text: z.string() }),
  z.object({ type: z.literal("input_image"), image_url: dataUrl }),
  z.strictObject({ type: z.literal("input_file"), ...pdf }),
]);
const outputPart = z.object({ type: z.literal("output_text"), text: z.string() });
const messageType = z.literal("message").default("message");
const inputItem = z.union([
  z.object({ type: messageType, role: z.literal("user"), content: z.union([z.string(), z.array(inputPart)]) }),
  z.object({ type: messageType, role: z.literal("assistant"), content: z.union([z.string(), z.array(outputPart)]) }),
  z.object({ type: z.literal("function_call"), call_id: z.string().max(64), ...call }),
  z.strictObject({ type: z.literal("function_call_output"), call_id: z.string(), output: z.string() }),
  z.object({
    type: z.literal("reasoning"),
    id: z.string(),
    summary: z.array(z.unknown()),
    encrypted_content: z.string(),
  }),
]);
const responsesBody = z.object({
  ...common,
  instructions: z.string().default(""),
  input: z.array(inputItem),
  tools: z.array(z.object({ type: z.literal("function"), ...tool })).default([]),
  max_output_tokens: z.int().min(16).optional(),
});

/** Stands in for a provider's encryption of its reasoning. */
export function seal(opaque: unknown): string {
  return Buffer.from(JSON.stringify({ opaque })).toString("base64");
}

function unseal(sealed: string): unknown {
  try {
    return JSON.parse(Buffer.from(sealed, "base64").toString()).opaque;
  } catch {
    throw invalid("the encrypted reasoning could not be verified");
  }
}

export function readChatRequest(json: unknown): ModelRequest {
  const body = parse(chatBody, json);
  const instructions: string[] = [];
  const messages: ModelMessage[] = [];
  for (const message of body.messages) {
    if (message.role === "user") {
      messages.push(userMessage(message.content));
    } else if (message.role === "tool") {
      messages.push({ role: "tool", callId: message.tool_call_id, text: message.content });
    } else if (message.role === "assistant") {
      const sealed = message.reasoning_details?.[0]?.data;
      const toolCalls = message.tool_calls?.map(({ id, function: call }) => ({ id, ...call })) ?? [];
      messages.push({ role: "assistant", text: message.content ?? "", toolCalls, opaque: sealed && unseal(sealed) });
    } else {
      instructions.push(message.content);
    }
  }
  const tools = body.tools?.map((tool) => tool.function) ?? [];
  return {
    instructions: instructions.join("\n"),
    messages,
    tools,
    maxOutputTokens: body.max_completion_tokens ?? body.max_tokens,
  };
}

export function readResponsesRequest(json: unknown): ModelRequest {
  const body = parse(responsesBody, json);
  const messages: ModelMessage[] = [];
  // Consecutive items from the model make up one message.
  const modelsMessage = (): Extract<ModelMessage, { role: "assistant" }> => {
    const last = messages.at(-1);
    if (last?.role !== "assistant") return { role: "assistant", text: "", toolCalls: [] };
    messages.pop();
    return last;
  };
  for (const [position, item] of body.input.entries()) {
    if (item.type === "function_call_output") {
      messages.push({ role: "tool", callId: item.call_id, text: item.output });
    } else if (item.type === "reasoning") {
      const next = body.input[position + 1];
      if (!next || next.type === "function_call_output" || (next.type === "message" && next.role === "user")) {
        throw invalid(`the reasoning item "${item.id}" lacks the item that followed it`);
      }
      messages.push({ ...modelsMessage(), opaque: unseal(item.encrypted_content) });
    } else if (item.type === "function_call") {
      const message = modelsMessage();
      const call = { id: item.call_id, name: item.name, arguments: item.arguments };
      messages.push({ ...message, toolCalls: [...message.toolCalls, call] });
    } else if (item.role === "user") {
      messages.push(userMessage(item.content));
    } else {
      const message = modelsMessage();
      const text = typeof item.content === "string" ? item.content : item.content.map((part) => part.text).join("");
      messages.push({ ...message, text: message.text + text });
    }
  }
  const tools = body.tools.map(({ type: _, ...tool }) => tool);
  return { instructions: body.instructions, messages, tools, maxOutputTokens: body.max_output_tokens };
}

function userMessage(content: string | z.infer<typeof chatPart | typeof inputPart>[]): ModelMessage {
  if (typeof content === "string") return { role: "user", text: content };
  const files: ModelFile[] = [];
  let text = "";
  for (const part of content) {
    if ("text" in part) text += part.text;
    else if (part.type === "image_url") files.push(fileOf("image", part.image_url.url));
    else if (part.type === "input_image") files.push(fileOf("image", part.image_url));
    else if (part.type === "file") files.push(fileOf(part.file.filename, part.file.file_data));
    else files.push(fileOf(part.filename, part.file_data));
  }
  return { role: "user", text, files };
}

function fileOf(name: string, url: string): ModelFile {
  const [mediaType = "", base64 = ""] = url.slice("data:".length).split(";base64,");
  return { name, mediaType, base64 };
}

function parse<T>(schema: z.ZodType<T>, json: unknown): T {
  const result = schema.safeParse(json);
  if (!result.success) throw invalid(z.prettifyError(result.error));
  return result.data;
}
