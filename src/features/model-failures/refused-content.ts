/** What a provider refuses would be sent again on every turn. So it is found and left out, and the session goes on. */
import { z } from "zod";
import { defineItem, type Step } from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { totalUsage } from "../../agent/models/cost.ts";
import { logFailure } from "../../agent/models/failure.ts";
import { ModelError, type ModelReply } from "../../agent/models/model.ts";
import { type Part, type PartKind, without } from "./parts.ts";
import { RefusalSearch } from "./refusal-search.ts";
import { type Suspicion, suspicionOf } from "./suspicion.ts";

/** Older ones have long been compacted away. */
const MAX_REMEMBERED = 256;

interface Refusals {
  /** The keys of the parts that are left out, each after the name of the model that refused it. */
  readonly keys?: readonly string[];
  /** How many turns in a row the model has failed. */
  readonly failures?: number;
}

const refusals = memory<Refusals | undefined>("refusals", undefined);

/**
 * A fact counts until the model has seen it. So once an event has been left out unread, the run takes no further action,
 * whoever named that event as an invalidator. A person who writes after the notice lifts that.
 */
const missedEvent = memory<true | undefined>("missedEvent", undefined);
const NO_ACTION =
  "An event came that you could not be shown, and it may rule this out. Take no action. Tell the people here, and wait for their word.";
/** These only speak to people. */
const HARMLESS_TOOLS = new Set(["ask_person", "decline_to_act", "finish"]);

const forgetMissedEvent = (step: Step): void => void (missedEvent.get(step) && missedEvent.set(step, undefined));

const leftOutData = z.object({
  model: z.string(),
  parts: z.array(z.object({ kind: z.custom<PartKind>(), name: z.string().optional() })),
  /** One of the parts was an event that the model had not read. */
  missedEvent: z.boolean().optional(),
  providerSaid: z.string().optional(),
});
type Note = z.output<typeof leftOutData> & { readonly keys: readonly string[] };

export interface LeftOutView {
  readonly model: string;
  readonly text: string;
}

const NOUNS: Readonly<Record<PartKind, string>> = {
  file: "a file",
  message: "a message",
  event: "an event",
  result: "a tool's result",
  reply: "an earlier reply",
  instruction: "a lesson or another added instruction",
  tool: "a tool",
};

/** The name of a tool's file may not be for every role, so people are told only what kind of thing it was. */
function show({ data: { model, parts, missedEvent: missed } }: { data: z.output<typeof leftOutData> }): LeftOutView {
  const what = new Intl.ListFormat("en").format(new Set(parts.map(({ kind }) => NOUNS[kind])));
  const halt = missed ? " It takes no further action in this run unless somebody writes to it." : "";
  return { model, text: `The model's provider refused ${what}, so the agent goes on without it.${halt}` };
}

/**
 * Two features, which go on either side of compaction. The outer one leaves out what is known to be refused, so that
 * no summary is asked of it. The inner one searches, and can hand compaction an overflow that it has found.
 */
export function refusedContentFeatures(readers: readonly string[]): readonly [outer: Feature, inner: Feature] {
  const views = Object.fromEntries([...readers, "operator"].map((role) => [role, show]));
  const leftOut = defineItem({ kind: "leftOut", data: leftOutData, views });
  const outer: Feature = {
    name: "leftOut",
    beforeTurn: (step) => refusals.get(step)?.keys,
    aroundTurn(turn, next) {
      if (!turn.carried.leftOut) return next(turn);
      const known = new Set(turn.carried.leftOut as readonly string[]);
      return next(without(turn, ({ key }) => known.has(`${turn.model.name} ${key}`)));
    },
  };
  const inner: Feature = {
    name: "refusals",
    items: [leftOut],
    on: { message: forgetMissedEvent },
    onRunEnd: (step, _, { outcome }) => (outcome === "failed" ? undefined : forgetMissedEvent(step)),
    gate: (step, { name, tool }) =>
      missedEvent.get(step) && !HARMLESS_TOOLS.has(name) && !(tool.run && tool.effect === "read")
        ? { deny: NO_ACTION }
        : undefined,
    beforeTurn: (step) => refusals.get(step)?.failures,
    aroundTurn: (turn, next) =>
      next(turn).catch((error: unknown) => {
        const failures = (turn.carried.refusals as number | undefined) ?? 0;
        const suspicion = error instanceof ModelError && suspicionOf(turn, error, failures);
        if (!suspicion) throw error;
        return recover(turn, next, error, suspicion);
      }),
    afterTurn(step, _, note) {
      const before = refusals.get(step);
      if (!note && !before?.failures) return;
      const { keys: found = [], ...data } = (note ?? {}) as Note;
      if (note) step.add(leftOut.create(data));
      if (data.missedEvent) missedEvent.set(step, true);
      const keys = [...(before?.keys ?? []), ...found.map((key) => `${data.model} ${key}`)].slice(-MAX_REMEMBERED);
      refusals.set(step, keys.length > 0 ? { keys } : undefined);
    },
    onTurnFailed(step, { detail }) {
      const before = refusals.get(step);
      if (detail) refusals.set(step, { ...before, failures: (before?.failures ?? 0) + 1 });
      return undefined;
    },
  };
  return [outer, inner];
}

async function recover(
  turn: Turn,
  next: (turn: Turn) => Promise<ModelReply>,
  refusal: ModelError,
  { parts: suspects, symptom, confirms, mayOverflow, lastResort }: Suspicion,
): Promise<ModelReply> {
  const search = new RefusalSearch(turn, next, symptom);
  if (await search.refuses([])) throw refusal;
  const refused = new Map<string, Part>();
  for (;;) {
    const rest = suspects.filter(({ key }) => !refused.has(key));
    const found = await search.culprits(rest);
    const culprits = found.length === 0 && lastResort ? rest : found;
    if (culprits.length === 0) {
      const overflows = mayOverflow && (await search.refuses(rest));
      throw overflows ? new ModelError("too_long", refusal.message, { cause: refusal.cause }) : refusal;
    }
    if (confirms && ((await search.refuses([])) || !(await search.refuses(culprits)))) throw refusal;
    for (const part of culprits) refused.set(part.key, part);
    try {
      const reply = await next(without(turn, ({ key }) => refused.has(key)));
      logFailure(refusal, turn.model.name, turn.context);
      const parts = [...refused.values()].map(({ kind, name }) => ({ kind, name }));
      const { providerSaid } = refusal;
      const missedEvent = [...refused.values()].some(({ kind, isNew }) => kind === "event" && isNew) || undefined;
      turn.notes.refusals = {
        model: turn.model.name,
        keys: [...refused.keys()],
        parts,
        missedEvent,
        providerSaid,
      } satisfies Note;
      return { ...reply, usage: totalUsage([reply.usage, ...search.usages]) };
    } catch (error) {
      if (!symptom(error)) throw error;
    }
  }
}
