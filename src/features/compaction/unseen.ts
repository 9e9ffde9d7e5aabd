/** A fact counts until the acting model has seen it, and a summary of a fact is not the fact. */
import { lastReplyIn } from "../../agent/models/last-reply.ts";
import type { Block } from "../../agent/transcript.ts";
import { SHORTEST_FACT_CHARS, shortened } from "./window.ts";

/** Text from outside cannot imitate these tags, because `tagged` escapes them. */
const FACT_TAG = /^<(?:event|update)\b[^>]*>/;
const FACT_NAME = / (?:type|kind|tool)=("(?:[^"\\]|\\.)*")/;

/** The index of the first block that the model has not read in full: its last reply if that has results, or what follows. */
export function firstUnseen(blocks: readonly Block[]): number {
  const last = lastReplyIn(blocks);
  return blocks[last]?.messages.some(({ role }) => role === "tool") ? last : last + 1;
}

export function isFact({ messages }: Block): boolean {
  return FACT_TAG.test(messages[0]?.text ?? "");
}

/** How many of the oldest blocks must go for the rest to fit `chars` once each long text has been shortened. */
export function fewestToCut(blocks: readonly Block[], chars: number): number {
  let size = 0;
  for (let at = blocks.length - 1; at >= 0; at--) {
    for (const { text } of (blocks[at] as Block).messages) size += Math.min(text.length, SHORTEST_FACT_CHARS) + 16;
    if (size > chars) return at + 1;
  }
  return 0;
}

/**
 * The facts among these blocks, word for word, for a backlog so long that it has to be summarised unread. The latest
 * fact of every type is always there. Earlier ones follow while `chars` lasts, and the rest are counted by type.
 */
export function factLines(blocks: readonly Block[], chars: number): string[] {
  const facts = blocks.filter(isFact).map(({ messages }) => {
    const text = messages[0]?.text ?? "";
    const name = FACT_NAME.exec(FACT_TAG.exec(text)?.[0] ?? "")?.[1] ?? "updates";
    return { name, text: shortened(text, SHORTEST_FACT_CHARS) };
  });
  const kept = new Set(new Map(facts.map((fact) => [fact.name, fact])).values());
  let room = chars - [...kept].reduce((size, { text }) => size + text.length, 0);
  const omitted = new Map<string, number>();
  for (const fact of facts.toReversed()) {
    if (kept.has(fact)) continue;
    room -= fact.text.length;
    if (room >= 0) kept.add(fact);
    else omitted.set(fact.name, (omitted.get(fact.name) ?? 0) + 1);
  }
  return [
    ...[...omitted].map(([name, count]) => `${count} earlier ones of ${name} are only in the summary.`),
    ...facts.filter((fact) => kept.has(fact)).map(({ text }) => text),
  ];
}
