/** A turn's content in parts, any of which can be left out of a request while the rest stays valid. */

import { shortDigest } from "../../agent/engine.ts";
import type { Turn } from "../../agent/feature.ts";
import { lastReplyIn } from "../../agent/models/last-reply.ts";
import type { ModelMessage } from "../../agent/models/model.ts";
import type { Block } from "../../agent/transcript.ts";

export type PartKind = "file" | "message" | "event" | "result" | "reply" | "instruction" | "tool";

export interface Part {
  /** The same on every turn, however compaction shortens the part. */
  readonly key: string;
  readonly kind: PartKind;
  /** Of a file or a tool. */
  readonly name?: string;
  /** The model has not yet answered a request that held it. */
  readonly isNew?: boolean;
}

const WHY = "the model's provider refused it";
const TEXT_LEFT_OUT = `[Left out, because ${WHY}. Do not guess at it or act on what it may have changed.]`;
/** The tags that say where a text came from stay, so the model still learns that an event of that type has happened. */
const TAGGED = /^(<\w+(?: [^>]*)?>)?(.*?)(<\/\w+>)?$/s;

export function partsOf(turn: Turn): Part[] {
  const parts: Part[] = [];
  without(turn, (part) => parts.push(part) < 0);
  return parts;
}

/** The turn with a note in the place of each part that `isLeftOut`. The agent's own instructions and tools always stay. */
export function without(turn: Turn, isLeftOut: (part: Part) => boolean): Turn {
  const own = new Set(turn.ownInstructions.split("\n"));
  const lines = turn.instructions.split("\n").map((line) => {
    const [, opening = "", text = "", closing = ""] = TAGGED.exec(line) ?? [];
    const gone = text !== "" && !own.has(line) && isLeftOut({ key: `i${digest(text)}`, kind: "instruction" });
    return gone ? `${opening}[A line is left out, because ${WHY}.]${closing}` : line;
  });
  // Only the tools of MCP servers have a description that the app's author did not write.
  const refusedTools = turn.tools.filter(
    (tool) =>
      tool.name.includes("__") && isLeftOut({ key: `t${digest(JSON.stringify(tool))}`, kind: "tool", name: tool.name }),
  );
  if (refusedTools.length > 0)
    lines.push("", `These tools are left out, because ${WHY}: ${refusedTools.map(({ name }) => name).join(", ")}.`);

  const lastReply = lastReplyIn(turn.blocks);
  const atPlace = new Map<string, number>();
  const blocks = turn.blocks.map((block, at): Block => {
    const place = `${block.place}${block.messages[0]?.text.startsWith("<summary>") ? "s" : ""}`;
    const nth = atPlace.get(place) ?? 0;
    atPlace.set(place, nth + 1);
    const messages = block.messages.map((message, position) =>
      messageWithout(message, `${place}/${nth}/${position}`, at >= lastReply, isLeftOut),
    );
    return { ...block, messages };
  });
  return {
    ...turn,
    instructions: lines.join("\n"),
    tools: turn.tools.filter((tool) => !refusedTools.includes(tool)),
    blocks,
  };
}

function messageWithout(
  message: ModelMessage,
  key: string,
  isNew: boolean,
  isLeftOut: (part: Part) => boolean,
): ModelMessage {
  if (message.role === "tool")
    return isLeftOut({ key, kind: "result", isNew }) ? { ...message, text: TEXT_LEFT_OUT } : message;
  if (message.role === "assistant") {
    if (!isLeftOut({ key, kind: "reply", isNew })) return message;
    const toolCalls = message.toolCalls.map((call) => ({ ...call, arguments: "{}" }));
    return { role: "assistant", text: TEXT_LEFT_OUT, toolCalls };
  }
  const refused = (message.files ?? []).filter(({ name, base64 }) =>
    isLeftOut({ key: `${key}/${digest(`${name} ${base64.length}`)}`, kind: "file", name, isNew }),
  );
  const text = isLeftOut({ key, kind: /^<(event|update)\b/.test(message.text) ? "event" : "message", isNew })
    ? message.text.replace(TAGGED, (_, opening = "", __, closing = "") => opening + TEXT_LEFT_OUT + closing)
    : message.text;
  if (refused.length === 0) return { ...message, text };
  const files = message.files?.filter((file) => !refused.includes(file));
  const note = `[${refused.length} of the files above are not attached, because the model's provider refused them.]`;
  return { role: "user", text: `${text}\n${note}`, files: files?.length ? files : undefined };
}

function digest(text: string): string {
  return shortDigest(text, 12, "base64url");
}
