/** Measures a request in characters, which costs nothing, and leaves the last word to the provider. */

import type { Turn } from "../../agent/feature.ts";
import type { ModelMessage, ModelTool } from "../../agent/models/model.ts";
import type { Block } from "../../agent/transcript.ts";

export const CHARS_PER_TOKEN = 3.5;
/** Assumed of a model that states no `contextWindow`. */
export const DEFAULT_WINDOW_TOKENS = 128_000;
const MESSAGE_OVERHEAD = 16;
const FILE_CHARS = 4_000;
const SHORTEST_TEXT = 64;
/** Enough of a fact for its tag and the start of its data. */
export const SHORTEST_FACT_CHARS = 400;

const schemaSizes = new WeakMap<object, number>();

function toolSize({ name, description, parameters }: ModelTool): number {
  const schema = schemaSizes.get(parameters) ?? JSON.stringify(parameters).length;
  schemaSizes.set(parameters, schema);
  return name.length + description.length + schema;
}

/** What compaction cannot shrink. */
export function fixedSize({ instructions, tools }: Turn): number {
  let size = instructions.length;
  for (const tool of tools) size += toolSize(tool);
  return size;
}

export function sizeOf(blocks: readonly Block[]): number {
  let size = 0;
  for (const { messages, files } of blocks) {
    size += (files?.length ?? 0) * FILE_CHARS;
    for (const message of messages) {
      size += message.text.length + MESSAGE_OVERHEAD;
      if (message.role === "assistant") for (const call of message.toolCalls) size += call.arguments.length;
    }
  }
  return size;
}

/**
 * How many of the oldest blocks must go for the rest to fit `keepChars`. The blocks of the last place always stay,
 * and those of one place stay together.
 */
export function cutOf(blocks: readonly Block[], keepChars: number): number {
  let cut: number | undefined;
  for (let at = blocks.length - 1, kept = 0; at > 0; at--) {
    const block = blocks[at] as Block;
    kept += sizeOf([block]);
    if (cut !== undefined && kept > keepChars) break;
    if (blocks[at - 1]?.place !== block.place) cut = at;
  }
  return cut ?? 0;
}

/** Keeps both ends of a text, since a closing tag or a conclusion is at the far one. */
export function shortened(text: string, chars: number): string {
  if (text.length <= chars) return text;
  const mark = `\n[${text.length - chars} characters left out]\n`;
  const tail = Math.max(0, Math.floor((chars - mark.length) / 3));
  const kept = text.slice(0, tail * 2) + mark + text.slice(text.length - tail);
  return kept.replace(/\p{Surrogate}/gu, "");
}

/**
 * The last resort, for single messages that no cut can make fit: the longest texts lose their middles. The `spared`
 * block is never shortened, and the `precious` ones only once the others are as short as they can be.
 */
export function clipped(
  blocks: readonly Block[],
  chars: number,
  spared: Block | undefined,
  precious: (block: Block) => boolean,
): readonly Block[] {
  let result = blocks;
  for (const [turnOfPrecious, shortest] of [
    [false, SHORTEST_TEXT],
    [true, SHORTEST_FACT_CHARS],
  ] as const) {
    const before = result;
    for (let each = chars; sizeOf(result) > chars && each >= shortest; each = Math.floor(each * 0.7)) {
      result = before.map((block, at) =>
        block === spared || precious(blocks[at] as Block) !== turnOfPrecious
          ? block
          : { ...block, messages: block.messages.map((message) => clip(message, each)) },
      );
    }
  }
  return result;
}

function clip(message: ModelMessage, chars: number): ModelMessage {
  const text = shortened(message.text, chars);
  if (message.role !== "assistant") return { ...message, text };
  const toolCalls = message.toolCalls.map((call) =>
    call.arguments.length > chars
      ? { ...call, arguments: JSON.stringify({ shortened: shortened(call.arguments, Math.floor(chars / 2)) }) }
      : call,
  );
  return { ...message, text, toolCalls };
}
