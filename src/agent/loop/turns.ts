/** The two ends of a turn: preparing the model call, and taking its reply. */

import type { Step } from "../engine.ts";
import { shortDigest } from "../engine.ts";
import type { Gate } from "../gate/gate.ts";
import { readArguments } from "../gate/input.ts";
import type { MessageKind } from "../message.ts";
import { costOf, type TurnOrder, type TurnResult } from "../model-effect.ts";
import type { Model, ModelToolCall } from "../models/model.ts";
import { authorityOf } from "../run.ts";
import type { RunOwner } from "../run-record.ts";
import { prompt, record } from "../transcript.ts";
import { loop, type Run } from "./state.ts";

const MAX_CALLS_PER_TURN = 128;
const SENT = { ended: "sent" };
const NOT_ALONE =
  "The run has not ended, because you had not seen the outcome of your other calls. Read them, then call this alone.";

export interface TurnSetup extends RunOwner {
  readonly model: Model;
  readonly instructions: string | ((step: Step) => string);
  readonly toolNames: readonly string[];
  /** The tool that a task agent ends with. */
  readonly finishTool: string | undefined;
  readonly gate: Gate;
  readonly message: MessageKind;
}

export class Turns {
  readonly #setup: TurnSetup;
  readonly #fixedDigest: string | undefined;

  constructor(setup: TurnSetup) {
    this.#setup = setup;
    const { instructions, toolNames } = setup;
    this.#fixedDigest = typeof instructions === "string" ? digestOf(instructions, toolNames) : undefined;
  }

  /** Counts the turn, and returns what its model call needs beside the log. */
  prepare(step: Step, run: Run): TurnOrder {
    const { features, toolNames, gate, instructions: source } = this.#setup;
    step.setCause({ run: run.id, turn: step.mint("t") });
    let carried: Record<string, unknown> | undefined;
    for (const feature of features) {
      const value = feature.beforeTurn?.(step);
      if (value !== undefined) carried = { ...carried, [feature.name]: value };
    }
    const hidden = toolNames.filter((name) => !gate.offers(step, name));
    const tools = toolNames.filter((name) => !hidden.includes(name));
    const instructions = typeof source === "string" ? source : source(step);
    const setup = (hidden.length === 0 && this.#fixedDigest) || digestOf(instructions, tools);
    const { from, setup: recorded } = loop.get(step);
    if (setup !== recorded) record(step, { is: "setup", instructions, tools });
    const { as, trigger } = authorityOf(step);
    loop.patch(step, {
      run: { ...run, turns: run.turns + 1 },
      unseen: undefined,
      ending: undefined,
      saw: step.seq,
      setup,
    });
    return {
      as,
      trigger,
      instructions: typeof source === "string" ? undefined : instructions,
      from,
      hidden: hidden.length > 0 ? hidden : undefined,
      carried,
    };
  }

  /** Records the reply, and hands its calls to the gate. */
  replied(step: Step, reply: TurnResult): void {
    const { features, message, model, finishTool } = this.#setup;
    const { text, opaque, usage } = reply;
    const { run, saw } = loop.get(step) as { run: Run; saw: number };
    const calls = (reply.toolCalls ?? []).slice(0, MAX_CALLS_PER_TURN);
    loop.patch(step, {
      run: {
        ...run,
        inputTokens: run.inputTokens + (usage?.inputTokens ?? 0),
        outputTokens: run.outputTokens + (usage?.outputTokens ?? 0),
        cost: run.cost + costOf(model, reply),
        model: reply.model === model.name ? undefined : reply.model,
      },
      ending: calls.length === 0 ? { outcome: "completed", text } : undefined,
    });
    for (const feature of features) feature.afterTurn?.(step, reply, reply.notes?.[feature.name]);
    if (text !== "") step.add(message.create({ role: "assistant", text }), SENT);
    const proposed = calls.map((call) => ({ ...call, item: this.#propose(step, call, calls, saw) }));
    record(step, { is: "reply", saw, text, calls: proposed.length > 0 ? proposed : undefined, opaque });
    // With a person there, plain words may be a question to them. Otherwise nobody would ever answer.
    if (finishTool && calls.length === 0 && run.trigger.type !== "person" && !loop.get(step).open)
      prompt(step, `Call ${finishTool} with your result to end the task.`, authorityOf(step));
  }

  #propose(step: Step, call: ModelToolCall, all: readonly ModelToolCall[], saw: number): string {
    const { gate } = this.#setup;
    const { written, refusal } = readArguments(call.arguments);
    const isPremature =
      all.length > 1 &&
      gate.find(call.name)?.purpose === "ending" &&
      all.some((other) => other !== call && gate.find(other.name)?.purpose !== "record");
    return gate.propose(step, call.name, written, saw, { refusal: isPremature ? NOT_ALONE : refusal });
  }
}

function digestOf(instructions: string, tools: readonly string[]): string {
  return shortDigest(JSON.stringify([instructions, tools]), 12, "base64url");
}
