import { ModelError, type ModelMessage, type ModelRequest, type ModelTool } from "../agent/models/model.ts";
import { LEGAL_TOOL_NAME, saysSomething } from "../agent/models/portable-request.ts";

const MAX_TOOLS = 128;
const MEDIA_TYPE = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

/** A request that was refused, as opposed to an error that the script asked for. */
export class Refusal extends ModelError {}

export function invalid(problem: string): Refusal {
  return new Refusal("rejected", `Invalid model request: ${problem}.`);
}

/** Says why a strict provider would refuse the request, or nothing if it is valid. */
export function requestProblem({ tools, messages }: ModelRequest): string | undefined {
  return toolsProblem(tools) ?? messagesProblem(messages);
}

function toolsProblem(tools: readonly ModelTool[]): string | undefined {
  if (tools.length > MAX_TOOLS) return `there are ${tools.length} tools, and the most is ${MAX_TOOLS}`;
  const names = new Set<string>();
  for (const { name, parameters } of tools) {
    if (!LEGAL_TOOL_NAME.test(name)) return `the tool name "${name}" does not match ${LEGAL_TOOL_NAME}`;
    if (names.has(name)) return `two tools are named "${name}"`;
    names.add(name);
    if (parameters.type !== "object" || ["anyOf", "oneOf", "allOf", "enum", "not"].some((key) => key in parameters)) {
      return `the parameters of the tool "${name}" are not a plain object schema`;
    }
  }
  return undefined;
}

function messagesProblem(messages: readonly ModelMessage[]): string | undefined {
  if (messages.length === 0) return "there are no messages";
  const seen = new Set<string>();
  const unanswered = new Set<string>();
  for (const [position, message] of messages.entries()) {
    if (typeof message.text !== "string" || !saysSomething(message)) return `message ${position} is empty`;
    if (message.role === "tool") {
      if (unanswered.delete(message.callId)) continue;
      return `message ${position} is a result for "${message.callId}", but no such call awaits one`;
    }
    if (unanswered.size > 0) break;
    if (message.role === "user") {
      const file = message.files?.find(({ mediaType, base64 }) => !MEDIA_TYPE.test(mediaType) || !base64);
      if (file) return `message ${position} has a file that is empty or of an unsupported type (${file.mediaType})`;
      continue;
    }
    for (const { id, name } of message.toolCalls) {
      if (!id) return `message ${position} has a call with no id`;
      if (seen.has(id)) return `the call id "${id}" is used twice`;
      if (!LEGAL_TOOL_NAME.test(name)) return `the tool name "${name}" does not match ${LEGAL_TOOL_NAME}`;
      seen.add(id);
      unanswered.add(id);
    }
  }
  const [missing] = unanswered;
  return missing && `the call "${missing}" is not followed by its result`;
}
