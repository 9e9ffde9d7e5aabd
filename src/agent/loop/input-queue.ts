/**
 * Decides whom each input's turn acts for, and keeps the one queue of input that has to wait.
 *
 * A turn answers one sender. The model reads the whole log, so whatever the log holds unseen must be that sender's.
 * Another sender's input stays out of the log until its own turn. Only a fact that may invalidate an approval is
 * logged at once, since no later proposal may be made without it.
 */
import { z } from "zod";
import { alsoRequestedBy, asRequested, inherited, isRevoked, isSameSender } from "../authority.ts";
import { type Caller, defineItem, type ItemOf, type Sender, type Step } from "../engine.ts";
import type { Feature } from "../feature.ts";
import type { MessageData, MessageKind } from "../message.ts";
import { authorityOf } from "../run.ts";
import { attribution, record } from "../transcript.ts";
import { type Arrival, type Arrivals, anyArrivals, arrivalsOf, type InputLine } from "./arrivals.ts";
import { type Authority, loop } from "./state.ts";

const MAX_WAITING_MESSAGES = 1_000;
const PERSON = Object.freeze({ type: "person" });
const EVENT = Object.freeze({ type: "event" });

const inputData = z.object({
  authority: z.custom<Authority>(),
  /** What the model is to be shown: a line, or a message item. With neither, the log has it already. */
  line: z.custom<InputLine>().optional(),
  message: z.string().optional(),
  /** A request may begin a run of its own. Any other input goes on with the run under way. */
  request: z.boolean().optional(),
  /** It waits for the run to end, not only for the turn. */
  ownRun: z.boolean().optional(),
});

type Input = z.output<typeof inputData>;
export type WaitingInput = ItemOf<typeof waitingInput>;

export const waitingInput = defineItem({
  kind: "waitingInput",
  data: inputData,
  events: { take: { from: [] }, drop: { from: [] } },
  machine: (chart) =>
    chart({
      initial: "waiting",
      states: {
        waiting: { on: { take: "taken", drop: "dropped" } },
        taken: { type: "final" },
        dropped: { type: "final" },
      },
    }),
  views: { operator: ({ data }) => ({ for: data.authority.as.sub }) },
});

export interface QueueSetup {
  readonly message: MessageKind;
  readonly features: readonly Feature[];
  /** The roles whose events are requests. */
  readonly requesterRoles: readonly string[];
}

export class InputQueue {
  readonly #setup: QueueSetup;
  readonly #limiters: readonly Feature[];

  constructor(setup: QueueSetup) {
    this.#setup = setup;
    this.#limiters = setup.features.filter((feature) => feature.accepts);
  }

  /** Adds a person's message, and returns whether the next turn will see it. */
  message(step: Step, sender: Sender, content: { text: string; files?: string[] }, ownRun: boolean): boolean {
    this.admitArrivals(step);
    const { message } = this.#setup;
    const data: MessageData = { role: "user", ...content, from: sender.sub, roles: [...sender.roles] };
    const accepts = this.#accepts(step);
    const authority = accepts
      ? alsoRequestedBy(authorityOf(step), [sender.sub])
      : asRequested(step, { as: step.caller ?? step.startedBy, trigger: PERSON });
    const input = { authority, request: true, ownRun: (ownRun && !accepts) || undefined };
    if (accepts === "nothing" || this.#mayJoin(step, input)) {
      step.add(message.create(data), { ended: "sent" });
      if (accepts === "nothing") record(step, lineOf(data));
      else this.#hear(step, input, lineOf(data));
      return accepts !== "nothing";
    }
    if ((loop.get(step).waiting ?? 0) >= MAX_WAITING_MESSAGES)
      step.refuse(`${MAX_WAITING_MESSAGES} messages are already waiting for the agent.`, "overloaded");
    this.#enqueue(step, { ...input, message: step.add(message.create(data)) });
    if (!ownRun) arrivalsOf(step).messageWaits = true;
    return false;
  }

  /** Logs or queues what the step's handlers have prompted. */
  admitArrivals(step: Step): void {
    const arrivals = anyArrivals(step);
    if (!arrivals?.inputs.length) return;
    const accepts = arrivals.assigned ? undefined : this.#accepts(step);
    for (const arrival of arrivals.inputs.splice(0)) {
      const { line, invalidates, trigger } = arrival;
      // A task agent that has given its result is not woken by news of what it left behind.
      const afterResult = step.chartState === "done" && !trigger && !arrivals.assigned;
      if (accepts === "nothing" || afterResult || (arrivals.cancels && !arrivals.assigned)) {
        record(step, line);
        continue;
      }
      const input = accepts === "facts" ? factFor(authorityOf(step), arrivals) : inputOf(step, arrival, arrivals);
      // An assignment is answered by the next run to end, so it goes ahead of input that waits for a run.
      const overtakes = input.request && arrivals.assigned !== undefined;
      if (this.#mayJoin(step, input, overtakes)) this.#hear(step, input, line);
      else if (!invalidates) this.#enqueue(step, { ...input, line });
      else {
        record(step, line);
        // The current sender's next turn reads it too, so its sender has had a say in what that turn proposes.
        const { run, unseen } = loop.get(step);
        if (run || unseen) loop.patch(step, { authority: factFor(authorityOf(step), arrivals).authority });
        this.#enqueue(step, { authority: input.authority });
      }
    }
    // An assignment that a run's end brings in is a new matter, which nothing else of this step belongs to.
    arrivals.assigned = undefined;
  }

  /** The oldest input that may have the next turn. */
  next(step: Step): WaitingInput | undefined {
    const { waiting, run } = loop.get(step);
    return waiting ? step.open(waitingInput).find(({ data }) => !(data.ownRun && run)) : undefined;
  }

  /** Logs the next input, with what the same sender sent straight after it, and makes the next turn theirs. */
  takeNext(step: Step): void {
    const { run, saw = 0 } = loop.get(step);
    let first: Input | undefined;
    for (const item of step.open(waitingInput)) {
      if (item.data.ownRun && run) continue;
      const input = { ...item.data, authority: inherited(step, item.data.authority, item.seq) };
      if (first && (first.ownRun || input.ownRun || !isSameSender(first.authority, input.authority))) return;
      if (isRevoked(step, input.authority, this.#setup.requesterRoles)) {
        this.#drop(step, item);
        continue;
      }
      if (!first) loop.patch(step, { authority: input.authority, ending: undefined });
      first ??= input;
      this.#leave(step, item, "take");
      // After a reply that has seen the fact already, a provider needs something new to answer.
      this.#hear(step, input, this.#release(step, input) ?? (item.seq <= saw ? RECONSIDER : undefined));
    }
  }

  /** Empties the queue. Messages are cancelled; what else waited goes on record for a later turn. */
  dropAll(step: Step): void {
    if (loop.get(step).waiting) for (const item of step.open(waitingInput)) this.#drop(step, item);
  }

  /** Moves the messages that release 0.1.0 had queued into the queue. */
  adoptQueuedMessages(step: Step): void {
    const { queuedAs } = loop.get(step);
    if (!queuedAs) return;
    loop.patch(step, { queuedAs: undefined });
    for (const { id, data } of step.open(this.#setup.message)) {
      const as: Caller = queuedAs[data.from ?? ""] ?? step.startedBy;
      this.#enqueue(step, {
        authority: asRequested(step, { as, trigger: PERSON }),
        message: id,
        request: true,
        ownRun: true,
      });
    }
  }

  #accepts(step: Step): "facts" | "nothing" | undefined {
    let accepts: "facts" | "nothing" | undefined;
    for (const feature of this.#limiters) if (accepts !== "nothing") accepts = feature.accepts?.(step) ?? accepts;
    return accepts;
  }

  #mayJoin(step: Step, { authority, request, ownRun }: Input, overtakes = false): boolean {
    const { run, unseen, waiting } = loop.get(step);
    if (!run && !unseen) return overtakes || !waiting;
    if ((ownRun && run) || !isSameSender(authorityOf(step), authority)) return false;
    // A request does not overtake those of others, or one sender could keep the agent to themselves.
    return !request || overtakes || !this.next(step);
  }

  #hear(step: Step, { authority, request }: Input, line: InputLine | undefined): void {
    const { run, unseen, turnsFrom, abandonedBy, holds } = loop.get(step);
    if (abandonedBy !== undefined && abandonedBy !== authority.as.sub) record(step, ABANDONED);
    if (line) record(step, line);
    let current = run || unseen ? authorityOf(step) : authority;
    // While a run only waits for approvals, the next turn is taken because of this input, not because a person spoke.
    if (
      !request &&
      !unseen &&
      !holds &&
      step.chartState === "waiting" &&
      ["person", "event"].includes(current.trigger.type)
    )
      current = { ...current, trigger: authority.trigger };
    // A request carries its sender's latest claims, and makes a turn that a mere event began theirs.
    const joined = request
      ? {
          ...current,
          as: authority.as,
          trigger: current.trigger.type === "event" ? authority.trigger : current.trigger,
        }
      : current;
    loop.patch(step, {
      unseen: "input",
      abandonedBy: undefined,
      authority: alsoRequestedBy(joined, authority.requestedBy),
      // The limit is on what the agent does unattended, so a person who speaks starts it anew.
      turnsFrom: line?.is === "message" ? run?.turns : turnsFrom,
    });
  }

  #enqueue(step: Step, input: Input): void {
    step.add(waitingInput.create(input));
    loop.patch(step, { waiting: (loop.get(step).waiting ?? 0) + 1 });
  }

  #leave(step: Step, { id }: WaitingInput, type: "take" | "drop"): void {
    step.tell(waitingInput, id, { type });
    loop.patch(step, { waiting: (loop.get(step).waiting ?? 0) - 1 || undefined });
  }

  #release(step: Step, { line, message: id }: Input): InputLine | undefined {
    const message = id === undefined ? undefined : step.item(this.#setup.message, id);
    if (!message) return line;
    step.tell(this.#setup.message, message.id, { type: "release" });
    return lineOf(message.data);
  }

  #drop(step: Step, item: WaitingInput): void {
    const { line, message, request } = item.data;
    this.#leave(step, item, "drop");
    if (message !== undefined) step.tell(this.#setup.message, message, { type: "drop" });
    // A request that is logged would be read by the next turn as if it were that sender's.
    else if (line && !request) record(step, line);
  }
}

const ABANDONED = { is: "abandoned", text: "That request was withdrawn, so I will not act on it." } as const;
const RECONSIDER: InputLine = { is: "instruction", text: "Consider what the events above call for, if anything." };

function lineOf({ text, files, from = "", roles = [] }: MessageData): InputLine {
  return { is: "message", about: attribution({ sub: from, roles }), text, files };
}

function inputOf(step: Step, { as, trigger = EVENT, followsUp, ofCall }: Arrival, arrivals: Arrivals): Input {
  const { assigned, applying, sender, changedFor } = arrivals;
  if (assigned && !followsUp) return { authority: asRequested(step, assigned), request: true };
  const requester = as ?? (sender?.requests && !applying ? sender.caller : undefined);
  if (requester && !ofCall) return { authority: asRequested(step, { as: requester, trigger }), request: true };
  const cause = followsUp ?? applying ?? changedFor;
  // A run that begins with news of an earlier one's work is begun by that news, not by a person.
  const authority = cause && loop.get(step).run ? cause : { ...(cause ?? { as: step.startedBy }), trigger };
  return factFor(authority, arrivals);
}

function factFor(authority: Authority, { sender }: Arrivals): Input {
  return { authority: alsoRequestedBy(authority, sender && [sender.caller.sub]) };
}
