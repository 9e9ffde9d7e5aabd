import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { writeExactJson } from "../agent/engine.ts";
import type { ModelCall, ModelReply, ModelRequest, Usage } from "../agent/models/model.ts";
import { invalid, Refusal, requestProblem } from "./request-rules.ts";

export interface ScriptedAnswer {
  readonly text?: string;
  /** `input` is sent as JSON. Give `arguments` in its place to send text as it is, malformed or not. */
  readonly calls?: readonly { readonly name: string; readonly input?: unknown; readonly arguments?: string }[];
  /** By default, one token for every four characters. */
  readonly usage?: Usage;
  readonly reasoning?: string;
  /** JSON that must come back unchanged with this reply's calls. */
  readonly opaque?: unknown;
}

/** Text, an answer, an error to throw, or a function that gives one of these. */
export type ScriptedReply<Answer = ScriptedAnswer> = string | Answer | Error | ScriptFunction<Answer>;

export type ScriptFunction<Answer = ScriptedAnswer> = (
  request: ModelRequest,
  call: ModelCall,
) => ScriptedReply<Answer> | Promise<ScriptedReply<Answer>>;

/** Replies that are used in order, or one function that answers every request. */
export type Script<Answer = ScriptedAnswer> = readonly ScriptedReply<Answer>[] | ScriptFunction<Answer>;

export type PlayedReply = ModelReply & Required<Pick<ModelReply, "toolCalls" | "usage">>;

/** Checks each request, and takes the script's next reply for it. An invalid request uses up no reply. */
export class ScriptPlayer<Answer extends ScriptedAnswer> {
  readonly #script: Script<Answer>;
  readonly #contextWindow: number;
  readonly #opaqueByCall = new Map<string, { model: string; opaque: unknown }>();
  /** Keeps ids apart from those that a session got before a restart. */
  readonly #idPrefix = `call_${randomBytes(4).toString("hex")}_`;
  #callCount = 0;
  #position = 0;

  constructor(script: Script<Answer>, contextWindow = Number.POSITIVE_INFINITY) {
    this.#script = script;
    this.#contextWindow = contextWindow;
  }

  async play(model: string, request: ModelRequest, call: ModelCall): Promise<{ answer?: Answer; reply: PlayedReply }> {
    const problem = requestProblem(request) ?? this.#opaqueProblem(model, request);
    if (problem) throw invalid(problem);
    const inputTokens = tokensIn(request);
    if (inputTokens > this.#contextWindow) {
      throw new Refusal("too_long", `${inputTokens} tokens do not fit a context window of ${this.#contextWindow}.`);
    }
    let next = this.#next();
    while (typeof next === "function") next = await next(request, call);
    if (next instanceof Error) throw next;
    if (typeof next === "string") return { reply: this.#reply(model, { text: next }, inputTokens) };
    if (!next) throw new Refusal("rejected", "The script's function returned no reply.");
    return { answer: next, reply: this.#reply(model, next, inputTokens) };
  }

  #next(): ScriptedReply<Answer> {
    if (typeof this.#script === "function") return this.#script;
    const reply = this.#script[this.#position++];
    if (reply !== undefined) return reply;
    const { length } = this.#script;
    throw new Refusal("rejected", `The script ran out: it has ${length} replies, and this is call ${this.#position}.`);
  }

  #reply(model: string, answer: ScriptedAnswer, inputTokens: number): PlayedReply {
    const { text = "", calls = [], usage, reasoning, opaque } = answer;
    const toolCalls = calls.map((call) => ({
      id: `${this.#idPrefix}${++this.#callCount}`,
      name: call.name,
      arguments: call.arguments ?? writeExactJson(call.input ?? {}),
    }));
    if (opaque !== undefined) for (const { id } of toolCalls) this.#opaqueByCall.set(id, { model, opaque });
    const outputTokens = Math.ceil(toolCalls.reduce((sum, call) => sum + call.arguments.length, text.length) / 4);
    return {
      text,
      toolCalls,
      usage: usage ?? { inputTokens, outputTokens },
      ...(reasoning !== undefined && { reasoning }),
      ...(opaque !== undefined && { opaque }),
    };
  }

  #opaqueProblem(model: string, { messages }: ModelRequest): string | undefined {
    for (const message of messages) {
      if (message.role !== "assistant") continue;
      for (const { id } of message.toolCalls) {
        const issued = this.#opaqueByCall.get(id);
        if (issued?.model === model && !isDeepStrictEqual(issued.opaque, message.opaque)) {
          return `the reasoning data that came with the call "${id}" was dropped or changed`;
        }
      }
    }
    return undefined;
  }
}

/** Splits text into words, each with the space that follows it. */
export function tokensOf(text: string): string[] {
  return text.match(/\S+\s*|\s+/g) ?? [];
}

function tokensIn({ instructions, messages }: ModelRequest): number {
  let characters = instructions.length;
  for (const message of messages) {
    characters += message.text.length;
    if (message.role === "assistant") for (const call of message.toolCalls) characters += call.arguments.length;
  }
  return Math.ceil(characters / 4);
}
