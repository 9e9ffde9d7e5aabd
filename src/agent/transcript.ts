/** What the model is shown. It is only ever appended to, so earlier messages stay byte-identical. */
import type { Caller, LogRecord, Sender, Step } from "./engine.ts";
import { type Attributes, arrivalsOf, type InputLine, type Tag } from "./loop/arrivals.ts";
import { loop, type Trigger } from "./loop/state.ts";
import type { ModelMessage, ModelToolCall } from "./models/model.ts";

export type { Attributes, Tag };

/** One record of the session's log. */
export type Line =
  | InputLine
  | {
      readonly is: "reply";
      /** The last position that the model had seen. */
      readonly saw: number;
      readonly text: string;
      /** Each with the id of its tool call item. */
      readonly calls?: readonly (ModelToolCall & { readonly item: string })[];
      readonly opaque?: unknown;
    }
  | { readonly is: "result"; readonly call: string; readonly text: string; readonly files?: readonly string[] }
  /** Closes a request that was given up, in the agent's voice, so that another sender's turn does not take it on. */
  | { readonly is: "abandoned"; readonly text: string }
  /** Stands for every block up to a place. */
  | { readonly is: "compacted"; readonly upTo: number; readonly text: string }
  /** The instructions and the tools' names, whenever they change. Only for the record. */
  | { readonly is: "setup"; readonly instructions: string; readonly tools: readonly string[] };

/** Messages that must stay together: one from outside, or a reply with the results of its calls. */
export interface Block {
  /** Orders the blocks. A cut may fall between two different places. */
  readonly place: number;
  readonly messages: ModelMessage[];
  /** The ids of the artifacts that go with it. */
  files?: readonly string[];
}

const OUR_TAGS = /<(?=\s*\/?\s*(?:message|event|update|instruction|data|summary)\b)/gi;
const NO_RESULT = "This call has no result yet.";

/** Marks where text came from, in a way that the text itself cannot imitate or break out of. */
export function tagged(tag: Tag, about: Attributes | undefined, text: string): string {
  let opening: string = tag;
  for (const name in about) {
    if (about[name] !== undefined) opening += ` ${name}=${JSON.stringify(about[name]).replace(/[<>]/g, "_")}`;
  }
  return `<${opening}>${text.replace(OUR_TAGS, "&lt;")}</${tag}>`;
}

export function attribution({ sub, roles }: Sender): Attributes {
  return { from: sub, role: roles.join(", ") || undefined };
}

export function record(step: Step, line: Line): void {
  step.log(line);
}

export interface PromptOptions {
  /** `data` marks text from outside that must not be taken for an instruction. The default is `instruction`. */
  readonly is?: Tag;
  readonly about?: Attributes;
  readonly files?: readonly string[];
  /** Why the turn is taken. The default is `event`. */
  readonly trigger?: Trigger;
  /** Whom the turn acts for. The default is as for the event that is being handled. */
  readonly as?: Caller;
}

/**
 * Shows text to the model and wakes it. Call it from an agent's handlers.
 *
 * @example
 * on: { stockLow: (step, { data }) => prompt(step, `Order more of ${data.part}.`) }
 */
export function prompt(
  step: Step,
  text: string,
  { is = "instruction", about, files, trigger, as }: PromptOptions = {},
): void {
  arrivalsOf(step).inputs.push({ line: { is, about, text, files }, trigger, as });
}

/** From the next call on, the model reads `text` in place of every block up to and including this place. */
export function compact(step: Step, upTo: number, text: string): void {
  record(step, { is: "compacted", upTo, text });
  loop.patch(step, { from: Math.floor(upTo) + 1 });
}

/** Arranges a log, line by line, so that any provider accepts it: each reply where it was made, each call with its result. */
class Arrangement {
  read = 0;
  readonly #blocks: Block[] = [];
  readonly #waiting = new Map<string, { block: Block; at: number; callId: string }>();
  #compacted: Extract<Line, { is: "compacted" }> | undefined;

  get blocks(): Block[] {
    return this.#compacted
      ? withSummary(this.#blocks, this.#compacted.upTo, this.#compacted.text)
      : this.#blocks.slice();
  }

  add(seq: number, line: Line): void {
    this.read++;
    if (line.is === "reply") this.#addReply(line);
    else if (line.is === "result") this.#addResult(line);
    else if (line.is === "compacted") this.#compacted = line;
    else if (line.is === "abandoned")
      this.#blocks.push({ place: seq, messages: [{ role: "assistant", text: line.text, toolCalls: [] }] });
    else if (line.is !== "setup") {
      const text = tagged(line.is, line.about, line.text);
      this.#blocks.push({ place: seq, messages: [{ role: "user", text }], files: line.files });
    }
  }

  #addReply({ text, calls = [], opaque, saw }: Extract<Line, { is: "reply" }>): void {
    if (text === "" && calls.length === 0) return;
    const toolCalls = calls.map(({ id, name, arguments: input }) => ({ id, name, arguments: input }));
    const results = calls.map(({ id }): ModelMessage => ({ role: "tool", callId: id, text: NO_RESULT }));
    const reply: ModelMessage[] = [{ role: "assistant", text, toolCalls, opaque }];
    const block: Block = { place: saw + 0.5, messages: reply.concat(results), files: undefined };
    for (const [at, { item, id }] of calls.entries()) this.#waiting.set(item, { block, at: at + 1, callId: id });
    this.#blocks.splice(this.#blocks.findLastIndex(({ place }) => place < block.place) + 1, 0, block);
  }

  #addResult({ call: item, text, files }: Extract<Line, { is: "result" }>): void {
    const call = this.#waiting.get(item);
    if (!call) return;
    this.#waiting.delete(item);
    call.block.messages[call.at] = { role: "tool", callId: call.callId, text };
    if (files) call.block.files = [...(call.block.files ?? []), ...files];
  }
}

/** Kept under the log's first record, and so for as long as the worker caches that log. */
const arrangements = new WeakMap<LogRecord, Arrangement>();

/** The blocks are shared between calls: copy one before changing it. */
export function blocksOf(log: readonly LogRecord[]): Block[] {
  const [first] = log;
  if (!first) return [];
  const known = arrangements.get(first);
  const arrangement = known && known.read <= log.length ? known : new Arrangement();
  if (!known) arrangements.set(first, arrangement);
  for (const { seq, value } of log.slice(arrangement.read)) arrangement.add(seq, value as Line);
  return arrangement.blocks;
}

export function withSummary(blocks: readonly Block[], upTo: number, text: string): Block[] {
  const summary: Block = { place: upTo, messages: [{ role: "user", text: tagged("summary", undefined, text) }] };
  return [summary, ...blocks.filter(({ place }) => place > upTo)];
}
