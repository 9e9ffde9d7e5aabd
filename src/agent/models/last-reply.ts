import type { Block } from "../transcript.ts";

/**
 * The index of the model's last reply, or -1. The model has read all that comes before it. A reply's place lies between
 * two positions of the log, which tells it from a line that the runtime writes in the assistant's voice.
 */
export function lastReplyIn(blocks: readonly Block[]): number {
  return blocks.findLastIndex(({ place, messages }) => messages[0]?.role === "assistant" && !Number.isInteger(place));
}
