import { hash } from "node:crypto";
import type { EffectFailure, Sender, Step } from "../engine.ts";
import type { Calls } from "./calls.ts";
import type { MessageData, MessageKind } from "./message.ts";
import { costOf, type TurnOrder, type TurnResult } from "./model-effect.ts";
import type { Model } from "./models/model.ts";
import type { Narrator } from "./narrator.ts";
import { loop, type Run, type RunEnd } from "./run.ts";
import { beginRun, type RunOwner, recordRun } from "./run-record.ts";
import { parseArguments } from "./tool-checks.ts";
import { attribution, prompt, record } from "./transcript.ts";

export type WhileBusy = "fold" | "queue" | "interrupt" | "refuse";

export interface LoopSetup extends RunOwner {
  readonly model: Model;
  readonly instructions: string | ((step: Step) => string);
  readonly toolNames: readonly string[];
  readonly maxTurns: number;
  readonly whileBusy: WhileBusy;
  /** The tool that a task agent ends with. */
  readonly finishTool: string | undefined;
  readonly calls: Calls;
  readonly narrator: Narrator;
  readonly message: MessageKind;
}

const MAX_CALLS_PER_TURN = 128;
const SENT = { ended: "sent" };
const MAX_QUEUED = 1_000;
const AT_REST: readonly string[] = ["idle", "done"];

/** What the states of the run loop's chart do, and the decision of where it goes next. */
export class RunLoop {
  readonly #setup: LoopSetup;
  readonly #fixedSetup: string | undefined;

  constructor(setup: LoopSetup) {
    this.#setup = setup;
    this.#fixedSetup =
      typeof setup.instructions === "string" ? digestOf(setup.instructions, setup.toolNames) : undefined;
  }

  message(step: Step, sender: Sender, { text, files }: { text: string; files?: string[] }): void {
    const { message, whileBusy } = this.#setup;
    const { run, queued = 0 } = loop.get(step);
    const busy = step.chartState === "thinking" || step.chartState === "acting";
    const data: MessageData = { role: "user", text, files, from: sender.sub, roles: [...sender.roles] };
    if (whileBusy === "queue" && run && step.chartState !== "failed") {
      if (queued >= MAX_QUEUED) step.refuse(`${MAX_QUEUED} messages are already waiting for the agent.`, "overloaded");
      step.add(message.create(data));
      loop.patch(step, {
        queued: queued + 1,
        queuedAs: { ...loop.get(step).queuedAs, [sender.sub]: step.caller ?? step.startedBy },
      });
      return;
    }
    step.add(message.create(data), SENT);
    if (whileBusy === "interrupt" && busy) {
      this.#stopCalls(step, "A new message interrupted it.", (state) => state !== "awaitingApproval");
      step.raise({ type: "loop.act" });
    }
    if (step.chartState === "failed") step.raise({ type: "resume" });
    this.#hear(step, data, step.caller);
  }

  /** Decides what comes next, whenever a step has nothing left to do. */
  advance(step: Step): void {
    const { chartState } = step;
    if (chartState === "thinking" || chartState === "paused" || chartState === "failed") return;
    const { run, next, fresh, results, holds, open, ending, queued } = loop.get(step);
    if (!run && (!(fresh || queued) || (chartState === "done" && !next && !queued))) return;
    const calls = open ? step.open(this.#setup.calls.toolCall) : [];
    const go = (type: string, state: string): void => {
      if (run && chartState !== state) step.raise({ type });
    };
    const undecided = calls.filter(({ state }) => state === "awaitingApproval" || state === "running");
    if (calls.some(({ state, data }) => state === "running" && !data.told)) go("loop.act", "acting");
    else if (holds && Object.values(holds).some(({ skipped }) => !skipped)) go("loop.wait", "waiting");
    // A result that was given without seeing the latest input is stale, so the model gets another turn.
    else if (run && ending && !fresh && undecided.length === 0) this.#end(step, run, ending);
    else if (fresh || (results && undecided.every(({ data }) => data.told))) this.#think(step, calls);
    else if (undecided.length > 0) go("loop.wait", "waiting");
    else if (run) this.#end(step, run, ending ?? { outcome: "completed" });
    else this.#releaseQueued(step);
  }

  replied(step: Step, reply: TurnResult): void {
    const { features, message, calls, model, finishTool } = this.#setup;
    const { text, opaque, usage } = reply;
    const state = loop.get(step);
    const run = state.run as Run;
    const saw = state.saw as number;
    const inputTokens = run.inputTokens + (usage?.inputTokens ?? 0);
    const outputTokens = run.outputTokens + (usage?.outputTokens ?? 0);
    const made = (reply.toolCalls ?? []).slice(0, MAX_CALLS_PER_TURN);
    const ending = made.length === 0 ? ({ outcome: "completed", text } as const) : undefined;
    loop.patch(step, { run: { ...run, inputTokens, outputTokens, cost: run.cost + costOf(model, reply) }, ending });
    for (const feature of features) feature.afterTurn?.(step, reply, reply.notes?.[feature.name]);
    if (text !== "") step.add(message.create({ role: "assistant", text }), SENT);
    const proposed = made.map((call) => {
      const { input, malformed } = parseArguments(call.arguments);
      return { ...call, item: calls.propose(step, call.name, input, saw, malformed) };
    });
    record(step, { is: "reply", saw, text, calls: proposed.length > 0 ? proposed : undefined, opaque });
    // With a person there, plain words may be a question to them. Otherwise nobody would ever answer.
    if (finishTool && made.length === 0 && run.trigger.type !== "person" && !loop.get(step).open) {
      prompt(step, `Call ${finishTool} with your result to end the task.`);
    }
  }

  failed(step: Step, { code, message }: Pick<EffectFailure, "code" | "message">): void {
    // Only a provider's own errors are written for people; any other throw may hold anything.
    const shown = code === "error" ? "The model call failed unexpectedly. The node's log has the cause." : message;
    loop.patch(step, { fresh: true, error: { code, message: shown } });
    if (code !== "paused") recordRun(step, this.#setup, loop.get(step).run as Run, { outcome: "failed", text: shown });
  }

  /** A model call that was cut short keeps the text that people have already seen. */
  abandoned(step: Step, text: string | undefined): void {
    if (text) step.add(this.#setup.message.create({ role: "assistant", text }), { ended: "cancelled" });
  }

  pause(step: Step): void {
    const { toolCall } = this.#setup.calls;
    if (step.chartState === "thinking") loop.patch(step, { fresh: true });
    for (const { id } of step.open(toolCall)) {
      if (step.item(toolCall, id)?.state === "running") step.tell(toolCall, id, { type: "hold" });
    }
  }

  resumed(step: Step): void {
    const { calls } = this.#setup;
    const { run, error } = loop.get(step);
    loop.patch(step, {
      error: undefined,
      turnsFrom: error?.code === "max_turns" ? run?.turns : loop.get(step).turnsFrom,
    });
    for (const { id, state } of step.open(calls.toolCall)) if (state === "queued") calls.proceed(step, id);
    if (!run) step.raise({ type: "loop.rest" });
  }

  cancel(step: Step): void {
    const { message, narrator } = this.#setup;
    this.#stopCalls(step, "The run was cancelled.", () => true);
    for (const { id } of step.open(message)) step.tell(message, id, { type: "drop" });
    if (loop.get(step).holds) narrator.skip(step);
    step.raise({ type: "runCancelled" });
    loop.patch(step, { cancelling: true, queued: undefined, queuedAs: undefined, error: undefined });
  }

  /** Ends a cancelled run once its items have had their say, so that nothing they tell the model wakes it. */
  afterCancel(step: Step): void {
    const { run } = loop.get(step);
    this.#setup.narrator.coverOpenCalls(step, step.open(this.#setup.calls.toolCall));
    loop.patch(step, { cancelling: undefined, fresh: undefined, results: undefined, next: undefined });
    if (run) this.#end(step, run, { outcome: "cancelled" });
  }

  #hear(step: Step, { text, files, from, roles }: MessageData, as: Step["caller"]): void {
    const { run, next, askers = [] } = loop.get(step);
    const sub = from as string;
    // The limit is on what the agent does unattended, so a person who speaks starts it anew.
    if (run) loop.patch(step, { turnsFrom: run.turns });
    const earlier = run || next?.trigger.type === "person" ? askers : [];
    if (earlier.length !== askers.length || !askers.includes(sub))
      loop.patch(step, { askers: [...new Set([...earlier, sub])] });
    prompt(step, text, {
      is: "message",
      about: attribution({ sub, roles: roles ?? [] }),
      files,
      trigger: { type: "person" },
      as,
    });
  }

  #releaseQueued(step: Step): void {
    const { message } = this.#setup;
    const [first, ...rest] = step.open(message);
    const { queuedAs } = loop.get(step);
    loop.patch(step, { queued: rest.length || undefined, queuedAs: rest.length > 0 ? queuedAs : undefined });
    if (!first) return;
    step.tell(message, first.id, { type: "release" });
    this.#hear(step, first.data, queuedAs?.[first.data.from as string]);
  }

  #stopCalls(step: Step, reason: string, applies: (state: string) => boolean): void {
    const { toolCall } = this.#setup.calls;
    for (const { id, state } of step.open(toolCall))
      if (applies(state)) step.tell(toolCall, id, { type: "stop", data: { reason } });
  }

  #think(step: Step, openCalls: Parameters<Narrator["coverOpenCalls"]>[1]): void {
    const { features, narrator, maxTurns, toolNames, calls, instructions: source } = this.#setup;
    const run = loop.get(step).run ?? beginRun(step, this.#setup, { type: "event" });
    if (run.turns - (loop.get(step).turnsFrom ?? 0) >= maxTurns) {
      step.raise({ type: "loop.fail" });
      this.failed(step, {
        code: "max_turns",
        message: `The run reached its limit of ${maxTurns} turns. Resume it to allow as many more.`,
      });
      return;
    }
    narrator.coverOpenCalls(step, openCalls);
    step.setCause({ run: run.id, turn: step.mint("t") });
    let carried: Record<string, unknown> | undefined;
    for (const feature of features) {
      const value = feature.beforeTurn?.(step);
      if (value !== undefined) carried = { ...carried, [feature.name]: value };
    }
    const hidden = toolNames.filter((name) => !calls.offers(step, name));
    const tools = toolNames.filter((name) => !hidden.includes(name));
    const instructions = typeof source === "string" ? source : source(step);
    const setup = (hidden.length === 0 && this.#fixedSetup) || digestOf(instructions, tools);
    const { from, setup: recorded } = loop.get(step);
    if (setup !== recorded) record(step, { is: "setup", instructions, tools });
    loop.patch(step, {
      run: { ...run, turns: run.turns + 1 },
      fresh: undefined,
      results: undefined,
      ending: undefined,
      saw: step.seq,
      setup,
    });
    const order: TurnOrder = {
      as: run.as,
      trigger: run.trigger,
      instructions: typeof source === "string" ? undefined : instructions,
      from,
      hidden: hidden.length > 0 ? hidden : undefined,
      carried,
    };
    step.raise({ type: "loop.think", data: order });
  }

  #end(step: Step, run: Run, end: RunEnd): void {
    const { result } = end;
    const as = isStarter(step, run) ? undefined : run.as;
    loop.patch(step, {
      run: undefined,
      ending: undefined,
      fresh: undefined,
      results: undefined,
      saw: undefined,
      as,
      result,
    });
    if (!AT_REST.includes(step.chartState)) step.raise({ type: result === undefined ? "loop.rest" : "loop.finish" });
    recordRun(step, this.#setup, run, end);
    step.setCause({});
  }
}

function isStarter({ startedBy }: Step, { as }: Run): boolean {
  return (
    as.sub === startedBy.sub &&
    as.system === startedBy.system &&
    as.roles.join() === startedBy.roles.join() &&
    !as.claims &&
    !startedBy.claims
  );
}

function digestOf(instructions: string, tools: readonly string[]): string {
  return hash("sha256", JSON.stringify([instructions, tools]), "base64url").slice(0, 12);
}
