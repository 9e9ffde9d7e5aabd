/** Brings a client's copy of one reply up to date, in the chunks that versions 6 and 7 of the AI SDK both read. */
import type { UIMessageChunk } from "ai";
import { isToolPart, type KeyedPart, type Part, startsStep, type ToolPart } from "./parts.ts";
import type { SentMessage } from "./request.ts";

/** Version 6 cannot take text back, so text that did not stand is marked for the reader. */
const DROPPED = "\n\n[That answer was dropped.]";

export class ChunkWriter {
  readonly #send: (chunk: UIMessageChunk) => void;
  /** The JSON of each part as it was last sent. */
  readonly #sent = new Map<string, string>();
  /** The texts and file URLs that the client had before this stream. */
  readonly #held: string[] = [];
  /** The calls that the client has in this reply, and those that it has in others, which this stream cannot change. */
  readonly #calls = new Set<string>();
  readonly #callsElsewhere = new Set<string>();
  /** The calls of the client's last step. A call's input can be sent again only within its step. */
  #stepCalls = new Set<string>();
  #step: Map<string, Part> | undefined;
  #draft: { readonly id: string; text: string } | undefined;
  #thought: { readonly id: string; text: string } | undefined;
  #textCount = 0;

  /** `known` is the reply as the client has it, and then the client's later messages. */
  constructor(send: (chunk: UIMessageChunk) => void, known: readonly SentMessage[]) {
    this.#send = send;
    for (const message of known.filter(({ role }) => role === "assistant")) {
      for (const { type, text, url, toolCallId } of message.parts) {
        if (type === "text" || type === "file") this.#held.push(text ?? url ?? "");
        if (toolCallId !== undefined) (message === known[0] ? this.#calls : this.#callsElsewhere).add(toolCallId);
      }
    }
    const parts = known[0]?.parts ?? [];
    const lastStep = parts.slice(parts.findLastIndex(({ type }) => type === "step-start") + 1);
    this.#stepCalls = new Set(lastStep.flatMap(({ toolCallId }) => toolCallId ?? []));
  }

  /** Sends what has changed in the stored parts. */
  update(parts: readonly KeyedPart[]): void {
    for (const [key, part] of parts) {
      const json = part.type === "text" ? "" : JSON.stringify(part);
      const before = this.#sent.get(key);
      if (before === json) continue;
      this.#sent.set(key, json);
      if (isToolPart(part)) this.#call(part);
      else if (part.type !== "text" && part.type !== "file") this.#send(part);
      else if (before !== undefined || this.#wasHeld(part.type === "text" ? part.text : part.url)) continue;
      else if (part.type === "file") this.#send(part);
      else this.#finishText(part.text);
    }
  }

  /** Sends more of what the model is writing. A retry that begins the same way goes on in the same part. */
  draft(text: string): void {
    if (text === "" || this.#draft?.text.startsWith(text)) return;
    this.#extend(text);
  }

  /** Sends more of what the model is thinking. With no text, that thought is over. */
  think(text: string): void {
    if (this.#thought && !text.startsWith(this.#thought.text)) {
      this.#send({ type: "reasoning-end", id: this.#thought.id });
      this.#thought = undefined;
    }
    if (text === (this.#thought?.text ?? "")) return;
    if (!this.#thought) {
      const id = `reasoning-${++this.#textCount}`;
      this.#enterStep(id, { type: "text", text });
      this.#thought = { id, text: "" };
      this.#send({ type: "reasoning-start", id });
    }
    this.#send({ type: "reasoning-delta", id: this.#thought.id, delta: text.slice(this.#thought.text.length) });
    this.#thought.text = text;
  }

  finish(): void {
    this.think("");
    this.#dropDraft();
    if (this.#step) this.#send({ type: "finish-step" });
  }

  #wasHeld(content: string): boolean {
    const at = this.#held.indexOf(content);
    if (at >= 0) this.#held.splice(at, 1);
    return at >= 0;
  }

  #finishText(text: string): void {
    this.#send({ type: "text-end", id: this.#extend(text) });
    this.#draft = undefined;
  }

  /** Makes the open text equal to `text`, and returns its id. */
  #extend(text: string): string {
    if (this.#draft && !text.startsWith(this.#draft.text)) this.#dropDraft();
    if (!this.#draft) {
      this.#draft = { id: `text-${++this.#textCount}`, text: "" };
      this.#enterStep(this.#draft.id, { type: "text", text });
      this.#send({ type: "text-start", id: this.#draft.id });
    }
    const { id } = this.#draft;
    const delta = text.slice(this.#draft.text.length);
    if (delta !== "") this.#send({ type: "text-delta", id, delta });
    this.#draft.text = text;
    return id;
  }

  #dropDraft(): void {
    if (!this.#draft) return;
    const { id } = this.#draft;
    this.#draft = undefined;
    this.#send({ type: "text-delta", id, delta: DROPPED });
    this.#send({ type: "text-end", id, providerMetadata: { troupe: { dropped: true } } });
  }

  #enterStep(key: string, part: Part): void {
    if (startsStep(this.#step && [...this.#step.values()], part)) {
      // The end of a step closes the client's open parts.
      this.think("");
      if (this.#step) this.#send({ type: "finish-step" });
      this.#send({ type: "start-step" });
      this.#step = new Map();
      this.#stepCalls = new Set();
    }
    this.#step?.set(key, part);
  }

  #call(part: ToolPart): void {
    const { type, toolCallId, state, input, output, errorText = "", providerExecuted, toolMetadata, approval } = part;
    if (this.#callsElsewhere.has(toolCallId)) return;
    const isOpen = state === "input-available" || state === "approval-requested";
    // A client runs its tool only on seeing the input, so such a call is shown anew once its step has passed.
    if (!this.#calls.has(toolCallId) || (!providerExecuted && !this.#stepCalls.has(toolCallId))) {
      this.#dropDraft();
      this.#enterStep(toolCallId, part);
      this.#stepCalls.add(toolCallId);
    } else if (this.#step?.has(toolCallId)) {
      this.#step.set(toolCallId, part);
    }
    if (this.#stepCalls.has(toolCallId) && (isOpen || !this.#calls.has(toolCallId))) {
      const toolName = type.slice("tool-".length);
      this.#send({ type: "tool-input-available", toolCallId, toolName, input, providerExecuted, toolMetadata });
    }
    this.#calls.add(toolCallId);
    // An output that is marked as the server's own is not one that the client would send back.
    const ended = { toolCallId, providerExecuted: true, toolMetadata: {} };
    if (state === "output-available") this.#send({ type: "tool-output-available", ...ended, output });
    else if (state === "output-error") this.#send({ type: "tool-output-error", ...ended, errorText });
    else if (state === "output-denied") this.#send({ type: "tool-output-denied", toolCallId });
    else if (approval) this.#send({ type: "tool-approval-request", toolCallId, approvalId: approval.id });
  }
}
