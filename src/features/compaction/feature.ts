import type { Feature, Turn } from "../../agent/feature.ts";
import { type Model, ModelError, type ModelReply } from "../../agent/models/model.ts";
import { type Block, compact, withSummary } from "../../agent/transcript.ts";
import { DefinitionError } from "../../engine.ts";
import { ModelCalls, type Next } from "./model-calls.ts";
import { openItems } from "./open-items.ts";
import { summarise } from "./summary.ts";
import { CHARS_PER_TOKEN, clipped, cutOf, DEFAULT_WINDOW_TOKENS, fixedSize, sizeOf } from "./window.ts";

export interface CompactionOptions {
  /** Tokens that a request may use. The default is the model's `contextWindow`, or else 128,000. */
  readonly window?: number;
  /** A longer tool result becomes an artifact. The default is an eighth of the window, up to 16,000 tokens. */
  readonly maxResultTokens?: number;
}

/** The share of the window that a request may fill, and the share of that which stays verbatim after a cut. */
const FILL = 0.85;
const KEEP = 0.4;
/** How much smaller the next try is, and how many there are, when the provider says that a request is too long. */
const SHRINK = 0.6;
const MAX_TRIES = 6;

export function limitsOf(model: Model, options: CompactionOptions = {}): { window: number; resultChars: number } {
  const window = options.window ?? model?.contextWindow ?? DEFAULT_WINDOW_TOKENS;
  const resultTokens = options.maxResultTokens ?? Math.min(window / 8, 16_000);
  if (!(window > 0 && resultTokens > 0))
    throw new DefinitionError("A context window and `maxResultTokens` are numbers of tokens above zero.");
  return { window, resultChars: Math.max(1_000, Math.floor(resultTokens * CHARS_PER_TOKEN)) };
}

/** Under the window it adds up the lengths of the messages and does nothing else. */
export function compactionFeature(window: number): Feature {
  return {
    name: "compaction",
    aroundTurn(turn, next) {
      const inputTokens = Math.min(window * FILL, Math.max(window / 2, window - (turn.maxOutputTokens ?? 0)));
      const room = Math.floor(inputTokens * CHARS_PER_TOKEN);
      const size = fixedSize(turn) + sizeOf(turn.blocks);
      if (size > room) return squeeze(turn, next, room, false);
      return next(turn).catch((error: unknown) =>
        isTooLong(error) ? squeeze(turn, next, Math.floor(size * SHRINK), true) : Promise.reject(error),
      );
    },
    afterTurn(step, _, note) {
      const summary = note as { upTo: number; text: string } | undefined;
      if (summary) compact(step, summary.upTo, summary.text);
    },
  };
}

function isTooLong(error: unknown): boolean {
  return error instanceof ModelError && error.kind === "too_long";
}

/** `refused` says that the provider has already turned the request down as it stands. */
async function squeeze(turn: Turn, next: Next, firstRoom: number, refused: boolean): Promise<ModelReply> {
  const calls = new ModelCalls(turn, next);
  let { blocks } = turn;
  let note: { upTo: number; text: string } | undefined;
  for (let tries = 1, room = firstRoom; ; tries++, room = Math.floor(room * SHRINK)) {
    // Instructions that fill the room leave nothing to gain by squeezing the conversation to nothing.
    const free = Math.max(room - fixedSize(turn), Math.floor(room / 4));
    const old = blocks.slice(0, cutOf(blocks, free * KEEP));
    try {
      if (sizeOf(old) > free / 4) {
        const summary = await summarise(old, room, calls.aside).catch((error: unknown) => {
          if (refused || tries > 1 || isTooLong(error) || turn.context.signal.aborted) throw error;
        });
        // With no summary the context stays as it is, and may still fit.
        if (summary === undefined) return await calls.answer(blocks);
        note = { upTo: (old.at(-1) as Block).place, text: await withKept(turn, summary, old, free) };
        blocks = withSummary(blocks, note.upTo, note.text);
      }
      const spared = blocks[0]?.messages[0]?.text.startsWith("<summary>") ? blocks[0] : undefined;
      const reply = await calls.answer(clipped(blocks, free, spared));
      if (note) turn.notes.compaction = note;
      return reply;
    } catch (error) {
      if (!isTooLong(error) || tries === MAX_TRIES) throw error;
    }
  }
}

async function withKept(turn: Turn, summary: string, gone: readonly Block[], freeChars: number): Promise<string> {
  const open = await openItems(turn.context, freeChars / 5);
  const artifacts = new Set([
    ...((turn.carried.largeResults as string[] | undefined) ?? []),
    ...gone.flatMap(({ files = [] }) => files).slice(-20),
  ]);
  return [
    summary,
    open.length > 0 && `Open when this was written, from the session's records:\n${open.join("\n")}`,
    artifacts.size > 0 && `Artifacts: ${[...artifacts].join(", ")}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}
