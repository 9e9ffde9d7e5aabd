/** One AG-UI run: it sends what is new, and follows the caller's view until the agent rests or needs them. */
import type { AgentView } from "../../agent/agent-config.ts";
import { Problem } from "../../agent/engine.ts";
import { OFFER_TOOLS } from "../../features/front-end-tools/feature.ts";
import type { EventSink } from "../../http/event-stream.ts";
import { type Conversation, problemFor } from "../conversation/conversation.ts";
import { failureOf, type Prompt } from "../conversation/prompts.ts";
import { artifactPath } from "../conversation/user-message.ts";
import { answerOf, messagesIn, type RunInput, toolResultsFor } from "./input.ts";
import { interruptsOf } from "./interrupts.ts";
import { transcriptOf } from "./messages.ts";
import { type RunEvent, Translator } from "./translator.ts";

export class Run {
  readonly #conversation: Conversation;
  readonly #input: RunInput;
  readonly #baseUrl: string;
  readonly #sink: EventSink;
  readonly #translator: Translator;
  /** Events wait here until all is stored, so that a refusal is a plain HTTP error. */
  #held: RunEvent[] | undefined = [];

  constructor(conversation: Conversation, input: RunInput, baseUrl: string, sink: EventSink) {
    this.#conversation = conversation;
    this.#input = input;
    this.#baseUrl = baseUrl;
    this.#sink = sink;
    this.#translator = new Translator(input.runId, (event) => this.#emit(event));
    conversation.onFrame = (frame) => this.#translator.take(frame);
  }

  /** Resolves with the function that stops following. */
  async begin(): Promise<() => void> {
    await this.#conversation.closeOnError(this.#store());
    const { threadId, runId } = this.#input;
    const held = this.#held ?? [];
    this.#held = undefined;
    this.#emit({ type: "RUN_STARTED", threadId, runId, protocolVersion: "1.0" });
    for (const event of held) this.#emit(event);
    void this.#follow();
    return () => this.#conversation.close();
  }

  async #store(): Promise<void> {
    const conversation = this.#conversation;
    const { session } = conversation.participant;
    const { resume, runId, tools, forwardedProps } = this.#input;
    const messages = messagesIn(session, this.#input);
    const input = (forwardedProps as { input?: unknown } | undefined)?.input;
    await conversation.open(resume?.length ? undefined : { input });
    if (conversation.view.can.includes(OFFER_TOOLS))
      await conversation.send({ type: OFFER_TOOLS, data: { tools: tools ?? [] } });
    const { prompts } = await conversation.standing();
    // A cancelled interrupt decides nothing: its item stays pending.
    const answers = (resume ?? [])
      .filter(({ status }) => status === "resolved")
      .map(({ interruptId: id, payload }) => {
        const prompt = prompts.find((open) => open.id === id);
        const kind = prompt?.kind ?? conversation.view.items.find((item) => item.id === id)?.kind;
        const isOver = !prompt && id.includes("/");
        return { id, to: prompt ?? { session, item: id }, event: isOver ? undefined : answerOf(kind, payload) };
      });
    for (const { id, to, event } of answers) {
      const message = event ? await conversation.answer(to, event, `ag-ui:resume:${runId}:${to.item}`) : "It is over.";
      if (message) this.#emit({ type: "CUSTOM", name: "troupe.refused", value: { interruptId: id, message } });
    }
    for (const prompt of prompts) await this.#giveResult(prompt);
    for (const message of messages) await conversation.say(message);
  }

  async #giveResult(prompt: Prompt): Promise<void> {
    const readings = toolResultsFor(prompt, this.#input);
    for (const event of readings) {
      try {
        return void (await this.#conversation.answer(prompt, event));
      } catch (error) {
        if (!(error instanceof Problem && error.code === "invalid_event") || event === readings.at(-1)) throw error;
      }
    }
  }

  async #follow(): Promise<void> {
    const conversation = this.#conversation;
    const urlOf = (id: string): string => this.#baseUrl + artifactPath(conversation.participant.session, id);
    try {
      const { prompts } = await conversation.rest().finally(() => {
        conversation.onFrame = () => {};
        this.#translator.closeTexts();
      });
      const ending = this.#ending(prompts);
      await conversation.loadBackTo(undefined);
      // It also takes back provisional text that did not stand, and brings what happened between runs.
      this.#emit({ type: "MESSAGES_SNAPSHOT", messages: transcriptOf(conversation.view.items, urlOf) });
      this.#emit(ending);
    } catch (error) {
      const { code, message } = problemFor(conversation.participant, error);
      this.#emit({ type: "RUN_ERROR", code, message });
    }
    this.#sink.end();
  }

  #ending(prompts: readonly Prompt[]): RunEvent {
    const { threadId, runId, resume } = this.#input;
    const { view } = this.#conversation;
    const failure = view.state === "failed" ? failureOf(view) : undefined;
    if (failure) return { type: "RUN_ERROR", ...failure };
    const passed = (resume ?? []).filter(({ status }) => status === "cancelled").map(({ interruptId }) => interruptId);
    const interrupts = interruptsOf(prompts).filter(({ id }) => !passed.includes(id));
    if (interrupts.length > 0)
      return { type: "RUN_FINISHED", threadId, runId, outcome: { type: "interrupt", interrupts } };
    const calls = prompts.filter(({ kind }) => kind === "clientTool").map(({ id }) => id);
    const outcome = { type: "success", ...(calls.length > 0 && { pendingToolCallIds: calls }) } as const;
    return { type: "RUN_FINISHED", threadId, runId, result: (view.view as AgentView)?.result ?? undefined, outcome };
  }

  #emit(event: RunEvent): void {
    if (this.#held) this.#held.push(event);
    else if ("delta" in event) this.#sink.sendToken(event);
    else this.#sink.send(event);
  }
}
