/** A tool call as the provider made it. `id` is the provider's own and is only ever echoed back to it. */
export interface ModelToolCall {
  readonly id: string;
  readonly name: string;
  /** JSON text, exactly as the model wrote it. It may be malformed. */
  readonly arguments: string;
}

/** An image or a PDF shown to the model beside a message. */
export interface ModelFile {
  readonly mediaType: string;
  readonly name: string;
  readonly base64: string;
}

/** An assistant message with tool calls is always followed at once by one `tool` message per call. */
export type ModelMessage =
  | { readonly role: "user"; readonly text: string; readonly files?: readonly ModelFile[] }
  | {
      readonly role: "assistant";
      readonly text: string;
      readonly toolCalls: readonly ModelToolCall[];
      readonly opaque?: unknown;
    }
  | { readonly role: "tool"; readonly callId: string; readonly text: string };

export interface ModelTool {
  readonly name: string;
  readonly description: string;
  /** JSON Schema of the input. */
  readonly parameters: Readonly<Record<string, unknown>>;
}

export interface ModelRequest {
  readonly instructions: string;
  readonly messages: readonly ModelMessage[];
  readonly tools: readonly ModelTool[];
  readonly maxOutputTokens?: number;
}

export interface Usage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** The part of `inputTokens` that the provider served from its prompt cache. */
  readonly cachedTokens?: number;
}

export interface ModelReply {
  readonly text: string;
  readonly toolCalls?: readonly ModelToolCall[];
  readonly usage?: Usage;
  /** The rationale that the model itself gave, if it gave one in readable form. */
  readonly reasoning?: string;
  /** JSON that the provider wants back. It is stored, and returned unchanged on this message in later requests. */
  readonly opaque?: unknown;
}

export interface ModelCall {
  readonly signal: AbortSignal;
  /** Shows text to watchers as it arrives, marked provisional. */
  readonly onToken: (text: string) => void;
}

/** A provider. `generate` makes one attempt: the runtime does the retrying, as a thrown `ModelError` directs. */
export interface Model {
  readonly name: string;
  /** Tokens of input and output that fit in one call. */
  readonly contextWindow?: number;
  /** Its own cap on a reply, for a request that has none. */
  readonly maxOutputTokens?: number;
  /** Money per million tokens, in the unit that budgets use. */
  readonly price?: { readonly input: number; readonly output: number; readonly cached?: number };
  /** Limits that hold across every node. */
  readonly limit?: { readonly concurrency?: number; readonly perSecond?: number };
  /** The named queue whose workers make the calls. */
  readonly queue?: string;
  /** It answers from a script, so its answers say nothing about quality. */
  readonly scripted?: true;
  generate(request: ModelRequest, call: ModelCall): Promise<ModelReply>;
}

/** `transient` is retried with backoff, `rejected` fails the run at once, and `too_long` starts a compaction. */
export type ModelErrorKind = "transient" | "rejected" | "too_long";

/** A failed call. People in the session read its message, so it must hold no key and none of the prompt. */
export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly kind: ModelErrorKind;
  readonly retryAfterMs: number | undefined;
  /** The provider had set to work, so budgets count the call in full. */
  billed: boolean;

  constructor(
    kind: ModelErrorKind,
    message: string,
    options: { retryAfterMs?: number; billed?: boolean; cause?: unknown } = {},
  ) {
    super(message, { cause: options.cause });
    this.kind = kind;
    this.retryAfterMs = options.retryAfterMs;
    this.billed = options.billed ?? false;
  }
}
