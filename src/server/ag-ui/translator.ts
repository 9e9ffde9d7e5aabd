/** Turns the frames of a caller's view into the events of one AG-UI run. */
import type { AGUIEvent } from "@ag-ui/core";
import { type Frame, type ItemView, ROOT, type SessionView } from "../../agent/engine.ts";
import { applyFrame, NOTHING_YET } from "../../client/live-state.ts";
import { messageOf } from "../conversation/user-message.ts";
import { callOf, OWN_ID, resultOf } from "./messages.ts";

type Plain<Event> = Event extends { type: infer Type extends string }
  ? Omit<Event, "type"> & { type: `${Type}` }
  : never;

/** The protocol's own types, with text in place of its enum, so that none of its code is needed. */
export type RunEvent = Plain<AGUIEvent>;

export class Translator {
  readonly #emit: (event: RunEvent) => void;
  readonly #prefix: string;
  /** The text so far of each provisional message that is open. */
  readonly #texts = new Map<string, { readonly messageId: string; text: string }>();
  /** The message id of each stream of reasoning that is open. */
  readonly #thoughts = new Map<string, string>();
  #live = NOTHING_YET;
  #serial = 0;
  #state = "";

  constructor(runId: string, emit: (event: RunEvent) => void) {
    this.#emit = emit;
    this.#prefix = `${OWN_ID}${runId}:`;
  }

  get view(): SessionView | undefined {
    return this.#live.session;
  }

  take(frame: Frame): void {
    if (frame.type === "token" && frame.channel !== undefined) this.#think(frame.stream, frame.text);
    // Other items' provisional text is a tool's progress, and not the agent's words.
    else if (frame.type === "token") this.#write(frame.stream, frame.item === ROOT ? frame.text : "");
    else if (frame.type === "reset") this.closeTexts(frame.stream === undefined ? undefined : [frame.stream]);
    else this.#commit(frame);
  }

  #commit(frame: Frame): void {
    const before = new Map(this.view?.items.map((item) => [item.id, item]));
    this.#live = applyFrame(this.#live, frame);
    if (frame.type === "change") {
      for (const item of frame.items) this.#item(item, before.get(item.id), frame.ended ?? []);
      this.closeTexts(frame.ended ?? []);
    }
    this.#sendState();
  }

  closeTexts(streams: readonly string[] = [...this.#texts.keys(), ...this.#thoughts.keys()]): void {
    for (const stream of streams) {
      const open = this.#texts.get(stream);
      if (open) this.#emit({ type: "TEXT_MESSAGE_END", messageId: open.messageId });
      this.#texts.delete(stream);
      const messageId = this.#thoughts.get(stream);
      if (messageId === undefined) continue;
      this.#thoughts.delete(stream);
      this.#emit({ type: "REASONING_MESSAGE_END", messageId });
      this.#emit({ type: "REASONING_END", messageId });
    }
  }

  #think(stream: string, delta: string): void {
    const messageId = this.#thoughts.get(stream) ?? this.#mint();
    if (!this.#thoughts.has(stream)) {
      this.#thoughts.set(stream, messageId);
      this.#emit({ type: "REASONING_START", messageId });
      this.#emit({ type: "REASONING_MESSAGE_START", messageId, role: "reasoning" });
    }
    this.#emit({ type: "REASONING_MESSAGE_CONTENT", messageId, delta });
  }

  #item(item: ItemView, before: ItemView | undefined, ended: readonly string[]): void {
    const message = messageOf(item);
    if (message?.role === "assistant" && !before) {
      const begun = ended.find(
        (stream) => this.#texts.has(stream) && message.text.startsWith(this.#texts.get(stream)?.text ?? ""),
      );
      const stream = begun ?? item.id;
      this.#write(stream, message.text.slice(this.#texts.get(stream)?.text.length));
      this.closeTexts([stream]);
    }
    const toolCallId = item.id;
    const call = before ? undefined : callOf(item, this.view?.items ?? []);
    if (call) {
      this.#emit({
        type: "TOOL_CALL_START",
        toolCallId,
        toolCallName: call.function.name,
        parentMessageId: this.#mint(),
      });
      this.#emit({ type: "TOOL_CALL_ARGS", toolCallId, delta: call.function.arguments });
      this.#emit({ type: "TOOL_CALL_END", toolCallId });
    }
    const content = before && resultOf(before) !== undefined ? undefined : resultOf(item);
    if (content !== undefined)
      this.#emit({ type: "TOOL_CALL_RESULT", toolCallId, messageId: this.#mint(), content, role: "tool" });
  }

  #write(stream: string, delta: string): void {
    if (delta === "") return;
    const open = this.#texts.get(stream) ?? { messageId: this.#mint(), text: "" };
    const { messageId } = open;
    if (open.text === "") this.#emit({ type: "TEXT_MESSAGE_START", messageId, role: "assistant" });
    open.text += delta;
    this.#texts.set(stream, open);
    this.#emit({ type: "TEXT_MESSAGE_CONTENT", messageId, delta });
  }

  #sendState(): void {
    const { state, view, can, items } = this.view as SessionView;
    const snapshot = { state, view, can, items: items.filter(({ kind }) => kind !== "message" && kind !== "toolCall") };
    const text = JSON.stringify(snapshot);
    if (text !== this.#state) this.#emit({ type: "STATE_SNAPSHOT", snapshot });
    this.#state = text;
  }

  /** Streamed ids never match those of the closing snapshot, so a client takes that snapshot's order. */
  #mint(): string {
    return this.#prefix + ++this.#serial;
  }
}
