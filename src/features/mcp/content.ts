import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { readJson, sameValue, writeExactJson } from "../../agent/engine.ts";
import { type ToolContext, ToolError } from "../../agent/tool.ts";
import { MODEL_FILE_TYPES } from "../artifacts/media-type.ts";

/**
 * An MCP result as a tool's output. Files become artifacts. It is the text, or the structured content if the text only
 * repeats that, or else both. A workflow's step reads fields, so for a step the structured content alone is the output.
 */
export async function outputOf(
  result: CallToolResult,
  context: ToolContext,
  reader: "model" | "step",
): Promise<unknown> {
  const { content = [], structuredContent, isError } = result;
  const parts: string[] = [];
  for (const block of content) if (!repeats(block, structuredContent)) parts.push(await textOf(block, context));
  const text = parts.join("\n");
  const data = structuredContent === undefined ? [] : [writeExactJson(structuredContent)];
  if (isError) throw new ToolError([...parts, ...data].join("\n") || "The tool failed.");
  if (structuredContent === undefined) return text;
  return text === "" || reader === "step" ? structuredContent : { content: text, structuredContent };
}

/** Servers are asked to send structured content as text too, for older clients. */
function repeats(block: ContentBlock, structuredContent: unknown): boolean {
  try {
    return (
      structuredContent !== undefined && block.type === "text" && sameValue(readJson(block.text), structuredContent)
    );
  } catch {
    return false;
  }
}

function textOf(block: ContentBlock, context: ToolContext): string | Promise<string> {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") {
    const { name, title, uri, mimeType, description } = block;
    return [`[${name}](${uri})`, title, mimeType, description].filter(Boolean).join(", ");
  }
  if (block.type !== "resource") return keep(block.type, block.data, block.mimeType, context);
  const { resource } = block;
  if ("text" in resource) return `[resource ${resource.uri}]\n${resource.text}`;
  return keep("resource", resource.blob, resource.mimeType, context).then((text) => `${text} from ${resource.uri}`);
}

async function keep(
  name: string,
  base64: string,
  mediaType: string | undefined,
  context: ToolContext,
): Promise<string> {
  const showModel = MODEL_FILE_TYPES.has(mediaType ?? "") || mediaType?.startsWith("text/");
  // The tool has acted by now, so a file that cannot be kept must not pass for a refusal.
  return context.artifacts.put(Buffer.from(base64, "base64"), { name, mediaType, showModel }).then(
    ({ id, size }) => `[${name}: artifact ${id}, ${mediaType ?? "unknown type"}, ${size} bytes]`,
    () => `[${name}: it could not be stored]`,
  );
}
