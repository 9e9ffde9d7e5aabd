import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { type ToolContext, ToolError } from "../../agent/tool.ts";

/** An MCP result as a tool's output: its structured content if it has any, or else text. Files become artifacts. */
export async function outputOf(result: CallToolResult, context: ToolContext): Promise<unknown> {
  const { content = [], structuredContent, isError } = result;
  const parts: string[] = [];
  for (const block of content) parts.push(await textOf(block, context));
  const text = parts.join("\n");
  if (isError) throw new ToolError(text || "The tool failed.");
  return structuredContent !== undefined && content.every(({ type }) => type === "text") ? structuredContent : text;
}

function textOf(block: ContentBlock, context: ToolContext): string | Promise<string> {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[${block.name}](${block.uri})`;
  if (block.type !== "resource") return keep(block.type, block.data, block.mimeType, context);
  const { resource } = block;
  return "text" in resource ? resource.text : keep("resource", resource.blob, resource.mimeType, context);
}

async function keep(
  name: string,
  base64: string,
  mediaType: string | undefined,
  context: ToolContext,
): Promise<string> {
  const showModel = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/.test(mediaType ?? "");
  // The tool has acted by now, so a file that cannot be kept must not pass for a refusal.
  return context.artifacts.put(Buffer.from(base64, "base64"), { name, mediaType, showModel }).then(
    ({ id, size }) => `[${name}: artifact ${id}, ${mediaType ?? "unknown type"}, ${size} bytes]`,
    () => `[${name}: it could not be stored]`,
  );
}
