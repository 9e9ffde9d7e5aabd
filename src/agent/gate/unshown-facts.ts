/**
 * A fact counts until the acting model has seen it. An event with a handler is not shown to the model unless a tool
 * names it as an invalidator, but a policy names its invalidators only when it asks, and a deploy may add more. So the
 * session notes the first event of each type that went unshown. An approval that names such a type is invalidated as
 * it is made, the model is shown those events, and events of that type are shown from then on.
 */
import { z } from "zod";
import type { AgentEvent } from "../agent-config.ts";
import type { ApprovalData } from "../approval.ts";
import {
  type Delivered,
  defineItem,
  type EventDefinitions,
  type ItemKind,
  type ItemTypes,
  type Step,
  writeJson,
} from "../engine.ts";
import type { InputLine } from "../loop/arrivals.ts";
import { memory } from "../memory.ts";
import { attribution, record } from "../transcript.ts";

type Fact = NonNullable<ApprovalData["fact"]>;

const REPLAY_EVENTS = { end: { from: [] } } as const;
/** By type of event: the first that went unshown, and the position from which the model has been shown them. */
const unshown = memory<Readonly<Record<string, { readonly first?: Fact; readonly shownAt?: number }>>>(
  "unshownFacts",
  {},
);

/** With `model: false`, the model learns that the event came, and nothing of its data. */
export function eventLine({ type, data, sender, topic }: Delivered, definition: AgentEvent | undefined): InputLine {
  const about = { type, topic, ...(sender && attribution(sender)) };
  return { is: "event", about, text: data === undefined || definition?.model === false ? "" : writeJson(data) };
}

/** Handles an event that does not wake the model. */
export function noteUnshown(step: Step, event: Delivered, definition: AgentEvent | undefined): void {
  const known = unshown.get(step);
  const { type, seq, sender } = event;
  if (!Object.hasOwn(known, type))
    unshown.set(step, { ...known, [type]: { first: { type, seq, by: sender?.sub ?? "" } } });
  else if (known[type]?.shownAt !== undefined) record(step, eventLine(event, definition));
}

export class UnshownFacts {
  /** Hears the stored events of some types once more, puts them in the model's log, and ends. */
  readonly kind: ItemKind<ItemTypes & { events: typeof REPLAY_EVENTS }>;

  constructor(facts: EventDefinitions) {
    this.kind = defineItem({
      kind: "factReplay",
      data: z.object({ types: z.array(z.string()) }),
      events: REPLAY_EVENTS,
      listens: facts as Record<never, never>,
      actions: {
        show({ step, data, event }) {
          if (data.types.includes(event.type)) record(step, eventLine(event as Delivered, facts[event.type]));
        },
      },
      machine: (chart) =>
        chart({
          initial: "replaying",
          states: { replaying: { on: { end: "done", "*": { actions: "show" } } }, done: { type: "final" } },
        }),
    });
  }

  /** Shows the model these types of event from now on. Returns one that a turn which saw up to `since` was not shown. */
  reveal(step: Step, types: readonly string[], since: number): Fact | undefined {
    const known = unshown.get(step);
    const hidden = types.filter((type) => known[type]?.shownAt === undefined);
    if (hidden.length > 0) {
      const shown = hidden.map((type) => [type, { first: known[type]?.first, shownAt: step.seq }] as const);
      unshown.set(step, { ...known, ...Object.fromEntries(shown) });
      this.#replay(
        step,
        hidden.flatMap((type) => known[type]?.first ?? []),
      );
    }
    // Other calls of the same reply, and earlier calls that ask again later, were proposed without them too.
    const missed = types
      .map((type) => known[type])
      .find((entry) => entry?.first && (entry.shownAt ?? Infinity) > since);
    return missed?.first;
  }

  #replay(step: Step, firsts: readonly Fact[]): void {
    if (firsts.length === 0) return;
    const since = Math.min(...firsts.map(({ seq }) => seq)) - 1;
    const id = step.add(this.kind.create({ types: firsts.map(({ type }) => type) }), { since });
    step.tell(this.kind, id, { type: "end" });
  }
}
