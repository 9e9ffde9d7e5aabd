/**
 * Ollama drops the oldest messages of a request that does not fit its window, and says nothing. The only sign is that
 * it reports fewer input tokens than the text can have had. That is treated as an overflow, so the session compacts.
 */
import { ModelError, type ModelMessage, type ModelRequest } from "./model.ts";
import { ownOpaque, type StoredOpaque } from "./portable-request.ts";

/** Tokenizers split text at least into words, short runs of digits and runs of punctuation. */
const PIECE = /\p{L}{1,8}|\d{1,3}|[^\s\p{L}\d]+/gu;
/** The fewest tokens that a piece comes to, on average, with a wide margin. */
const TOKENS_PER_PIECE = 0.7;
/** A count this small comes from a stand-in for a server, and says nothing. */
const MIN_REPORTED_TOKENS = 128;
/** From this size on a request's count is stored with its reply, to compare later counts with. */
const MEASURED_FROM_TOKENS = 1_000;
/** How many tokens must be missing against the estimate from the text alone, and against an earlier count. */
const MARGINS = { estimated: 1_000, measured: 200 };

/** Throws if the server cannot have read the whole request. Returns what to store with the reply, if anything. */
export function checkHistory(request: ModelRequest, inputTokens: number, source: string): StoredOpaque["measured"] {
  if (inputTokens <= MIN_REPORTED_TOKENS) return undefined;
  let pieces = piecesIn(request.instructions) + request.tools.length;
  let earlier: StoredOpaque["measured"];
  for (const message of request.messages) {
    const measured = message.role === "assistant" ? ownOpaque(message.opaque, source)?.measured : undefined;
    // An earlier count holds only while the text before that reply is what it was.
    if (measured?.[1] === pieces && measured[0] !== inputTokens) earlier ??= measured;
    pieces += piecesOf(message);
  }
  const [tokens, upTo] = earlier ?? [0, 0];
  const missing = tokens + (pieces - upTo) * TOKENS_PER_PIECE - inputTokens;
  if (missing > (earlier ? MARGINS.measured : MARGINS.estimated)) {
    throw new ModelError(
      "too_long",
      `The server read only ${inputTokens} tokens of a longer request. Give it a larger context, or set contextWindow to its size.`,
    );
  }
  // One count is enough. Files and thinking are left out, since templates drop those from past turns.
  const plain = request.messages.every((message) =>
    message.role === "user" ? !message.files : message.role === "tool" || !ownOpaque(message.opaque, source)?.data,
  );
  return !earlier && plain && inputTokens >= MEASURED_FROM_TOKENS ? [inputTokens, pieces] : undefined;
}

function piecesOf(message: ModelMessage): number {
  const calls = message.role === "assistant" ? message.toolCalls : [];
  return calls.reduce((sum, call) => sum + piecesIn(call.arguments), piecesIn(message.text));
}

function piecesIn(text: string): number {
  return Math.min(text.match(PIECE)?.length ?? 0, Math.ceil(text.length / 4));
}
