import type { Agent } from "../../agent/agent-config.ts";
import { checkOptions, DefinitionError, optionsOf } from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { type Model, ModelError, type ModelReply } from "../../agent/models/model.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { type Block, compact, withSummary } from "../../agent/transcript.ts";
import { actionPageItem, type Ledger, ledger } from "./completed-actions.ts";
import { EARLIER_ACTIONS, earlierActions, offeringSearch } from "./earlier-actions.ts";
import { type Compacted, withRecords } from "./kept.ts";
import { ModelCalls, type Next } from "./model-calls.ts";
import { summarise } from "./summary.ts";
import { fewestToCut, firstUnseen, isFact } from "./unseen.ts";
import { CHARS_PER_TOKEN, clipped, cutOf, DEFAULT_WINDOW_TOKENS, fixedSize, sizeOf } from "./window.ts";

export interface CompactionOptions {
  /** Tokens that a request may use. The default is the model's `contextWindow`, or else 128,000. */
  readonly window?: number;
  /** A longer tool result becomes an artifact. The default is an eighth of the window, up to 16,000 tokens. */
  readonly maxResultTokens?: number;
}

const OPTIONS = optionsOf<CompactionOptions>({ window: true, maxResultTokens: true });

/** The share of the window that a request may fill, and the share of that which stays verbatim after a cut. */
const FILL = 0.85;
const KEEP = 0.4;
/** How much smaller the next try is, and how many there are, when the provider says that a request is too long. */
const SHRINK = 0.6;
const MAX_TRIES = 6;

export function limitsOf(model: Model, options: CompactionOptions = {}): { window: number; resultChars: number } {
  checkOptions("`compaction`", options, OPTIONS);
  const window = options.window ?? model?.contextWindow ?? DEFAULT_WINDOW_TOKENS;
  const resultTokens = options.maxResultTokens ?? Math.min(window / 8, 16_000);
  if (!(window > 0 && resultTokens > 0))
    throw new DefinitionError("A context window and `maxResultTokens` are numbers of tokens above zero.");
  return { window, resultChars: Math.max(1_000, Math.floor(resultTokens * CHARS_PER_TOKEN)) };
}

/** Under the window it adds up the lengths of the messages and does nothing else. */
export function compactionFeature(window: number): Feature {
  let agent: Agent | undefined;
  const isRead = ({ tool: name, order }: ToolCallData): boolean => {
    const found = agent?.tools[name] ?? agent?.features.map(({ findTool }) => findTool?.(name)).find(Boolean);
    return (order?.effect ?? (found?.run && found.effect)) === "read";
  };
  return {
    name: "compaction",
    items: [actionPageItem],
    built(built) {
      agent = built;
    },
    findTool: (name) => (name === EARLIER_ACTIONS ? earlierActions : undefined),
    beforeTurn: (step) => ledger.get(step),
    aroundTurn(given, next) {
      const turn = (given.carried.compaction as Ledger | undefined)?.overflowed ? offeringSearch(given) : given;
      // A fallback or a fork's model may have a smaller window than the agent's own.
      const tokens = Math.min(window, turn.model.contextWindow ?? window);
      const inputTokens = Math.min(tokens * FILL, Math.max(tokens / 2, tokens - (turn.maxOutputTokens ?? 0)));
      const room = Math.floor(inputTokens * CHARS_PER_TOKEN);
      const size = fixedSize(turn) + sizeOf(turn.blocks);
      if (size > room) return squeeze(turn, next, isRead, room, false);
      return next(turn).catch((error: unknown) =>
        isTooLong(error) ? squeeze(turn, next, isRead, Math.floor(size * SHRINK), true) : Promise.reject(error),
      );
    },
    afterTurn(step, _, note) {
      if (!note) return;
      const { upTo, text, page, overflowed } = note as Compacted;
      compact(step, upTo, text);
      const id = page?.actions.length ? step.add(actionPageItem.create(page)) : page?.previous;
      ledger.set(step, { page: id, upTo, overflowed });
    },
  };
}

function isTooLong(error: unknown): boolean {
  return error instanceof ModelError && error.kind === "too_long";
}

/** Summarises the oldest blocks and makes the call. `refused` says that the provider has turned the request down as it stands. */
async function squeeze(
  turn: Turn,
  next: Next,
  isRead: (call: ToolCallData) => boolean,
  firstRoom: number,
  refused: boolean,
): Promise<ModelReply> {
  const calls = new ModelCalls(turn, next);
  const unseen = new Set(turn.blocks.slice(firstUnseen(turn.blocks)));
  let { blocks } = turn;
  /** The summary as the model wrote it, without what the records add. */
  let written: Block[] | undefined;
  let compacted: Compacted | undefined;
  for (let tries = 1, room = firstRoom; ; tries++, room = Math.floor(room * SHRINK)) {
    // Instructions that fill the room leave nothing to gain by squeezing the conversation to nothing.
    const free = Math.max(room - fixedSize(turn), Math.floor(room / 4));
    const old = oldestOf(blocks, unseen, free);
    try {
      if (sizeOf(old) > free / 4) {
        const source = written ? [...written, ...old.slice(1)] : old;
        const summary = await summarise(source, room, calls.aside).catch((error: unknown) => {
          if (refused || tries > 1 || isTooLong(error) || turn.context.signal.aborted) throw error;
        });
        // With no summary the context stays as it is, and may still fit.
        if (summary === undefined) return await calls.answer({ ...turn, blocks });
        const upTo = (old.at(-1) as Block).place;
        compacted = await withRecords(turn, { summary, upTo, unseen, isRead, freeChars: free });
        written = withSummary([], upTo, summary);
        blocks = withSummary(blocks, upTo, compacted.text);
      }
      const spared = blocks[0]?.messages[0]?.text.startsWith("<summary>") ? blocks[0] : undefined;
      const fitted = clipped(blocks, free, spared, (block) => unseen.has(block) && isFact(block));
      const reply = await calls.answer({ ...(compacted?.overflowed ? offeringSearch(turn) : turn), blocks: fitted });
      if (compacted) turn.notes.compaction = compacted;
      return reply;
    } catch (error) {
      if (!isTooLong(error) || tries === MAX_TRIES) throw error;
    }
  }
}

/** The blocks to summarise. Those that the model has not read are among them only if they cannot fit even in short. */
function oldestOf(blocks: readonly Block[], unseen: ReadonlySet<Block>, freeChars: number): readonly Block[] {
  const wanted = cutOf(blocks, freeChars * KEEP);
  const seen = blocks.filter((block) => !unseen.has(block)).length;
  return blocks.slice(0, fewestToCut(blocks, freeChars * KEEP) > seen ? wanted : Math.min(wanted, seen));
}
