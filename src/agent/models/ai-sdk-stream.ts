/** Puts the parts of an AI SDK model's stream together. */
import type { ProviderData, Slot } from "./ai-sdk-prompt.ts";
import type { ModelCall, Usage } from "./model.ts";
import { isJson } from "./portable-request.ts";
import { type Draft, type DraftCall, type Ending, usageOf } from "./reply.ts";

/** The fields that are read, of every type of part in every specification. */
export interface StreamPart {
  readonly type: string;
  readonly id?: string;
  readonly delta?: string;
  readonly providerMetadata?: ProviderData;
  readonly toolCallId?: string;
  readonly toolName?: string;
  readonly input?: string;
  readonly providerExecuted?: boolean;
  readonly result?: unknown;
  readonly isError?: boolean;
  readonly preliminary?: boolean;
  readonly finishReason?: string | { readonly unified: string; readonly raw?: string };
  readonly usage?: FlatUsage | NestedUsage;
  readonly error?: unknown;
}

interface FlatUsage {
  readonly inputTokens?: number;
  readonly outputTokens?: number;
  readonly totalTokens?: number;
  readonly reasoningTokens?: number;
  readonly cachedInputTokens?: number;
}

interface NestedUsage {
  readonly inputTokens: { readonly total?: number; readonly cacheRead?: number; readonly cacheWrite?: number };
  readonly outputTokens: { readonly total?: number; readonly reasoning?: number };
}

const ENDINGS = new Map<string, Ending>([
  ["stop", "complete"],
  ["tool-calls", "complete"],
  ["length", "token_limit"],
  ["content-filter", "filtered"],
]);
/** How a stream ends that was cut: the provider's package throws nothing. */
const CUT = /^(unknown|other|interrupted)$/;

export class AiSdkReader {
  readonly #call: ModelCall;
  readonly #slots: Slot[] = [];
  /** The parts of text and of reasoning, by their type and id. */
  readonly #blocks = new Map<string, Slot>();
  readonly #calls: DraftCall[] = [];
  readonly #unfinishedCalls = new Set<string | undefined>();
  #text = "";
  #finish: StreamPart | undefined;

  constructor(call: ModelCall) {
    this.#call = call;
  }

  read(part: StreamPart): void {
    const { type, toolCallId, toolName, providerMetadata: providerOptions } = part;
    if (/^(text|reasoning)-(start|delta|end)$/.test(type)) this.#readBlock(part);
    else if (type === "tool-input-start") this.#unfinishedCalls.add(part.id);
    else if (type === "tool-call") this.#readCall(part);
    else if (type === "finish") this.#finish = part;
    else if (type === "tool-result" && !part.preliminary) {
      const output = { type: part.isError ? "error-json" : "json", value: part.result };
      this.#slots.push({ type: "verbatim", part: { type, toolCallId, toolName, output }, providerOptions });
    } else if (type === "custom") {
      this.#slots.push({ type: "verbatim", part: { ...part, providerMetadata: undefined }, providerOptions });
    }
  }

  draft(): Draft {
    const given = this.#finish?.finishReason;
    const { unified, raw } = typeof given === "object" ? given : { unified: given, raw: undefined };
    const worthKeeping = this.#slots.some(
      (slot) => slot.providerOptions || slot.type === "reasoning" || "part" in slot,
    );
    return {
      ending: this.#endingOf(unified, raw),
      finishReason: raw ?? unified,
      text: this.#text,
      calls: this.#calls,
      usage: this.#finish?.usage && usageIn(this.#finish.usage, this.#finish.providerMetadata),
      reasoning: this.#slots.flatMap((slot) => (slot.type === "reasoning" && slot.text) || []).join("\n\n"),
      opaque: worthKeeping ? this.#slots : undefined,
    };
  }

  #endingOf(unified: string | undefined, raw: string | undefined): Ending | undefined {
    if (unified === undefined || (CUT.test(unified) && raw === undefined)) return undefined;
    if (raw === "model_context_window_exceeded") return "window_full";
    // Claude pauses a long turn of its own tools, and the package reports that as a stop.
    const ending = raw === "pause_turn" ? undefined : ENDINGS.get(unified);
    return ending === "complete" && this.#unfinishedCalls.size > 0 ? "unknown" : (ending ?? "unknown");
  }

  #readBlock({ type, id, delta = "", providerMetadata }: StreamPart): void {
    const isText = type.startsWith("text");
    const key = `${isText} ${id}`;
    let slot = type.endsWith("start") ? undefined : this.#blocks.get(key);
    if (!slot) {
      slot = isText ? { type: "text", length: 0 } : { type: "reasoning", text: "" };
      this.#blocks.set(key, slot);
      this.#slots.push(slot);
    }
    // Claude's signature comes on a delta of its own, with no text.
    for (const [provider, data] of Object.entries(providerMetadata ?? {}))
      slot.providerOptions = { ...slot.providerOptions, [provider]: { ...slot.providerOptions?.[provider], ...data } };
    if (delta === "") return;
    if (slot.type === "text") {
      slot.length += delta.length;
      this.#text += delta;
      this.#call.onToken(delta);
    } else if (slot.type === "reasoning") {
      slot.text += delta;
      this.#call.onReasoning?.(delta);
    }
  }

  #readCall({
    toolCallId,
    toolName,
    input = "",
    providerExecuted,
    providerMetadata: providerOptions,
  }: StreamPart): void {
    this.#unfinishedCalls.delete(toolCallId);
    if (providerExecuted) {
      const part = {
        type: "tool-call",
        toolCallId,
        toolName,
        input: isJson(input) ? JSON.parse(input) : {},
        providerExecuted,
      };
      this.#slots.push({ type: "verbatim", part, providerOptions });
    } else {
      this.#calls.push({ id: toolCallId ?? "", name: toolName ?? "", arguments: input });
      this.#slots.push({ type: "call", providerOptions });
    }
  }
}

function usageIn(usage: FlatUsage | NestedUsage, metadata: ProviderData | undefined): Usage {
  if (isNested(usage)) {
    const { inputTokens: input, outputTokens: output } = usage;
    return usageOf({
      inputTokens: input.total,
      outputTokens: output.total,
      cachedTokens: input.cacheRead,
      cacheWriteTokens: input.cacheWrite,
      reasoningTokens: output.reasoning,
    });
  }
  // In v2 Claude's input leaves out what was read from or written to the cache, and Gemini's output leaves out thinking.
  const { inputTokens = 0, outputTokens = 0, totalTokens = 0, cachedInputTokens = 0, reasoningTokens } = usage;
  const claude = metadata?.anthropic ?? (metadata?.bedrock?.usage as ProviderData[string] | undefined);
  const cacheWriteTokens = Number(claude?.cacheCreationInputTokens ?? claude?.cacheWriteInputTokens ?? 0);
  const allInput = claude ? inputTokens + cachedInputTokens + cacheWriteTokens : inputTokens;
  return usageOf({
    inputTokens: allInput,
    outputTokens: Math.max(outputTokens, inputTokens > 0 ? totalTokens - allInput : 0),
    cachedTokens: cachedInputTokens,
    cacheWriteTokens,
    reasoningTokens,
  });
}

function isNested(usage: FlatUsage | NestedUsage): usage is NestedUsage {
  return typeof usage.inputTokens === "object" && usage.inputTokens !== null;
}
