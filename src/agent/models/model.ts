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
  /** The part of `inputTokens` that the provider wrote to its prompt cache. */
  readonly cacheWriteTokens?: number;
  /** The part of `outputTokens` that the model spent on thinking. */
  readonly reasoningTokens?: number;
}

export interface ModelReply {
  readonly text: string;
  readonly toolCalls?: readonly ModelToolCall[];
  readonly usage?: Usage;
  /** The rationale that the model itself gave, if it gave one in readable form. */
  readonly reasoning?: string;
  /** JSON that the provider wants back. It is stored, and returned unchanged on this message in later requests. */
  readonly opaque?: unknown;
  /** Set by the runtime when a fallback answered: that model's name, and the money that the reply cost. */
  readonly model?: string;
  readonly cost?: number;
}

export interface ModelCall {
  readonly signal: AbortSignal;
  /** Shows text to watchers as it arrives, marked provisional. */
  readonly onToken: (text: string) => void;
  /** Shows the model's thinking as it arrives, to the roles that may see it. */
  readonly onReasoning?: (text: string) => void;
}

export interface ModelPrice {
  readonly input: number;
  readonly output: number;
  /** For input that is read from the prompt cache, and input that is written to it. Each defaults to `input`. */
  readonly cached?: number;
  readonly cacheWrite?: number;
}

/** A provider. `generate` makes one attempt: the runtime does the retrying, as a thrown `ModelError` directs. */
export interface Model {
  readonly name: string;
  /** Who serves it, for traces: `openai`, `anthropic` and so on. */
  readonly provider?: string;
  /** Tokens of input and output that fit in one call. */
  readonly contextWindow?: number;
  /** Its own cap on a reply, for a request that has none. */
  readonly maxOutputTokens?: number;
  /** Money per million tokens, in the unit that budgets use. */
  readonly price?: ModelPrice;
  /** Limits that hold across every node. */
  readonly limit?: { readonly concurrency?: number; readonly perSecond?: number };
  /** The named queue whose workers make the calls. */
  readonly queue?: string;
  /** It answers from a script, so its answers say nothing about quality. */
  readonly scripted?: true;
  /** Only on a list of models: its members, in the order in which they are tried. */
  readonly alternatives?: readonly Model[];
  generate(request: ModelRequest, call: ModelCall): Promise<ModelReply>;
}

/** `transient` is retried and then waited out, `rejected` fails the run at once, and `too_long` starts a compaction. */
export type ModelErrorKind = "transient" | "rejected" | "too_long";

/** Why a call failed. Operators resume and cancel runs by it. */
export type ModelErrorReason =
  /** The provider cannot be reached, or answers with an error of its own. */
  | "outage"
  | "rate_limit"
  /** The reply was empty, malformed or ended for an unknown reason. It is tried again, but not waited out. */
  | "bad_reply"
  /** The key is missing or refused. */
  | "key"
  | "quota"
  /** The model's name, address or options are wrong. */
  | "settings"
  /** The provider refused some text or file that it was sent. */
  | "content"
  /** A filter stopped the reply. */
  | "filtered"
  | "output_limit"
  | "too_long"
  /** Any other refusal. */
  | "request";

const USUAL_REASONS = { transient: "outage", rejected: "request", too_long: "too_long" } as const;

export interface ModelErrorOptions {
  /** The default is `outage` for a transient error, and `request` for a rejected one. */
  readonly reason?: ModelErrorReason;
  readonly retryAfterMs?: number;
  readonly billed?: boolean;
  /** With `{ providerSaid: text }`, auditors and the output of `troupe dev` get that text. */
  readonly cause?: unknown;
}

/**
 * A failed call. People in the session read its message, so it must hold no key and none of the prompt.
 *
 * @example
 * throw new ModelError("transient", "The provider is busy.", { reason: "rate_limit", retryAfterMs: 20_000 });
 */
export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly kind: ModelErrorKind;
  readonly reason: ModelErrorReason;
  readonly retryAfterMs: number | undefined;
  /** The provider had set to work, so budgets count the call in full. */
  billed: boolean;

  constructor(kind: ModelErrorKind, message: string, options: ModelErrorOptions = {}) {
    super(message, { cause: options.cause });
    this.kind = kind;
    this.reason = options.reason ?? USUAL_REASONS[kind];
    this.retryAfterMs = options.retryAfterMs;
    this.billed = options.billed ?? false;
  }

  /** The provider's own words. They may quote the prompt, so they are not for the people in the session. */
  get providerSaid(): string | undefined {
    const said = (this.cause as { providerSaid?: unknown } | null | undefined)?.providerSaid;
    return typeof said === "string" && said !== "" ? said : undefined;
  }
}
