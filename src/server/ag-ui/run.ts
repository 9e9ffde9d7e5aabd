/** One AG-UI run: it sends what is new, and follows the caller's view until the agent rests or needs them. */

import type { AgentView } from "../../agent/agent-config.ts";
import {
  type Caller,
  type Frame,
  type ItemView,
  LIMITS,
  Problem,
  type Runtime,
  type SessionRef,
  type SessionView,
  type Watcher,
} from "../../engine.ts";
import type { EventSink } from "../../http/event-stream.ts";
import { answersIn, messagesIn, type RunInput } from "./input.ts";
import { interruptsOf } from "./interrupts.ts";
import { transcriptOf } from "./messages.ts";
import { type RunEvent, Translator } from "./translator.ts";

/** The longest that a run follows its session. The session's work goes on. */
const FOLLOW_MS = 15 * 60_000;

export interface RunRequest {
  readonly runtime: Runtime;
  readonly caller: Caller;
  readonly agent: string;
  readonly input: RunInput;
  readonly trace?: string;
}

export class Run implements Watcher {
  readonly #request: RunRequest;
  readonly #ref: SessionRef;
  readonly #sink: EventSink;
  readonly #translator: Translator;
  /** Events wait here until all is stored, so that a refusal is a plain HTTP error. */
  #held: RunEvent[] | undefined = [];
  #storedSeq = 0;
  #lost: Problem | undefined;
  #over = false;

  constructor(request: RunRequest, sink: EventSink) {
    this.#request = request;
    this.#ref = { agent: request.agent, session: request.input.threadId };
    this.#sink = sink;
    this.#translator = new Translator(request.input.runId, (event) => this.#emit(event));
  }

  /** Resolves with the function that stops following. */
  async begin(): Promise<() => void> {
    const { runtime, caller, input, trace } = this.#request;
    const messages = messagesIn(input);
    const unwatch = await this.#watch();
    try {
      for (const { event, key } of [...answersIn(input, this.#translator.view?.items ?? []), ...messages]) {
        const receipt = await runtime.send(caller, this.#ref, event, { key, trace }).catch((error: unknown) => {
          // A client cannot go on until its interrupts are taken, so an answer that came too late is no error.
          if (!(error instanceof Problem && error.code === "not_possible" && event.item)) throw error;
          this.#emit({
            type: "CUSTOM",
            name: "troupe.refused",
            value: { interruptId: event.item, message: error.message },
          });
        });
        this.#storedSeq = Math.max(this.#storedSeq, receipt?.seq ?? 0);
      }
    } catch (error) {
      unwatch();
      throw error;
    }
    const held = this.#held ?? [];
    this.#held = undefined;
    this.#emit({ type: "RUN_STARTED", threadId: input.threadId, runId: input.runId, protocolVersion: "1.0" });
    for (const event of held) this.#emit(event);
    const cancel = runtime.clock.after(FOLLOW_MS, () => this.#finish());
    this.#check();
    return () => {
      unwatch();
      cancel();
    };
  }

  frame(frame: Frame): void {
    if (this.#over) return;
    this.#translator.take(frame);
    if ("seq" in frame) this.#check();
  }

  end(problem: Problem): void {
    this.#lost = problem;
    this.#check();
  }

  async #watch(): Promise<() => void> {
    const { runtime, caller, input } = this.#request;
    try {
      return await runtime.watch(caller, this.#ref, this);
    } catch (error) {
      if (!(error instanceof Problem && error.code === "not_found") || input.resume?.length) throw error;
      await runtime.start(caller, this.#ref, (input.forwardedProps as { input?: unknown } | undefined)?.input);
      return runtime.watch(caller, this.#ref, this);
    }
  }

  #check(): void {
    const { view } = this.#translator;
    if (this.#held) return;
    if (this.#lost || (view && view.seq >= this.#storedSeq && !isWorking(view))) void this.#finish();
  }

  async #finish(): Promise<void> {
    if (this.#over) return;
    this.#over = true;
    const { runtime, caller } = this.#request;
    this.#translator.closeTexts();
    try {
      if (this.#lost) throw this.#lost;
      const view = this.#translator.view as SessionView;
      const { items } = view.next ? await runtime.view(caller, this.#ref, { limit: LIMITS.pageMax }) : view;
      // It also takes back provisional text that did not stand, and brings what happened between runs.
      this.#emit({ type: "MESSAGES_SNAPSHOT", messages: transcriptOf(items) });
      this.#emit(this.#ending(view));
    } catch (error) {
      if (!(error instanceof Problem)) runtime.logger.error({ ...this.#ref, err: error }, "An AG-UI run failed");
      const { code, message } =
        error instanceof Problem ? error : new Problem("internal", "The run could not be followed.");
      this.#emit({ type: "RUN_ERROR", code, message });
    }
    this.#sink.end();
  }

  #ending({ state, view, items }: SessionView): RunEvent {
    const { threadId, runId, resume } = this.#request.input;
    const { error, result } = (view ?? {}) as AgentView;
    if (state === "failed")
      return { type: "RUN_ERROR", code: error?.code, message: error?.message ?? "The run failed." };
    const passed = (resume ?? []).filter(({ status }) => status === "cancelled").map(({ interruptId }) => interruptId);
    const interrupts = interruptsOf(items).filter(({ id }) => !passed.includes(id));
    if (interrupts.length > 0)
      return { type: "RUN_FINISHED", threadId, runId, outcome: { type: "interrupt", interrupts } };
    return { type: "RUN_FINISHED", threadId, runId, result: result ?? undefined, outcome: { type: "success" } };
  }

  #emit(event: RunEvent): void {
    if (this.#held) this.#held.push(event);
    else this.#sink.send(event);
  }
}

function isWorking({ state, items }: SessionView): boolean {
  if (state === "thinking" || state === "acting") return true;
  return state === "waiting" && items.some(isUnderWay) && interruptsOf(items).length === 0;
}

/** A sub-agent that needs a person may wait for days. */
function isUnderWay({ kind, state, view }: ItemView): boolean {
  if (state !== "running") return false;
  return kind === "toolCall" || (kind === "delegation" && !(view as { waitsFor?: unknown[] } | null)?.waitsFor?.length);
}
