/** What a provider refuses would be sent again on every turn. So it is found and left out, and the session goes on. */
import { z } from "zod";
import type { Feature, Turn } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { totalUsage } from "../../agent/models/cost.ts";
import { logFailure, type ModelFailureDetail } from "../../agent/models/failure.ts";
import { ModelError, type ModelReply } from "../../agent/models/model.ts";
import { defineItem } from "../../engine.ts";
import { type Part, type PartKind, partsOf, without } from "./parts.ts";
import { isRefusal, RefusalSearch } from "./refusal-search.ts";

/** Older ones have long been compacted away. */
const MAX_REMEMBERED = 256;
/** From this size on, a refusal that gives no cause may be an overflow in words that are not known. */
const LARGE_CHARS = 4_000;

interface Refusals {
  /** The keys of the parts that are left out, each after the name of the model that refused it. */
  readonly keys?: readonly string[];
  /** The last turn failed on a refusal. */
  readonly failed?: true;
}

const refusals = memory<Refusals | undefined>("refusals", undefined);

const leftOutData = z.object({
  model: z.string(),
  parts: z.array(z.object({ kind: z.custom<PartKind>(), name: z.string().optional() })),
  providerSaid: z.string().optional(),
});
type Note = z.output<typeof leftOutData> & { readonly keys: readonly string[] };

export interface LeftOutView {
  readonly model: string;
  readonly text: string;
}

const NOUNS: Readonly<Record<PartKind, string>> = {
  file: "a file",
  message: "a message or an event",
  result: "a tool's result",
  reply: "an earlier reply",
  instruction: "a lesson or another added instruction",
  tool: "a tool",
};

/** The name of a tool's file may not be for every role, so people are told only what kind of thing it was. */
function show({ data: { model, parts } }: { data: z.output<typeof leftOutData> }): LeftOutView {
  const what = new Intl.ListFormat("en").format(new Set(parts.map(({ kind }) => NOUNS[kind])));
  return { model, text: `The model's provider refused ${what}, so the agent goes on without it.` };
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
    beforeTurn: (step) => refusals.get(step)?.failed,
    aroundTurn: (turn, next) =>
      next(turn).catch((error: unknown) =>
        isRefusal(error) && mayBeContent(turn, error) ? recover(turn, next, error) : Promise.reject(error),
      ),
    afterTurn(step, _, note) {
      const before = refusals.get(step);
      if (!note && !before?.failed) return;
      const { keys: found = [], ...data } = (note ?? {}) as Note;
      if (note) step.add(leftOut.create(data));
      const keys = [...(before?.keys ?? []), ...found.map((key) => `${data.model} ${key}`)].slice(-MAX_REMEMBERED);
      refusals.set(step, keys.length > 0 ? { keys } : undefined);
    },
    onTurnFailed(step, { code, detail }) {
      if (code === "rejected" && (detail as ModelFailureDetail | undefined)?.reason !== "output_limit")
        refusals.set(step, { ...refusals.get(step), failed: true });
      return undefined;
    },
  };
  return [outer, inner];
}

/** Most other refusals are about the app's settings. Those fail the run at once, and are searched only if they recur. */
function mayBeContent(turn: Turn, { reason }: ModelError): boolean {
  if (reason === "content" || turn.carried.refusals) return true;
  return reason === "request" && (isLarge(turn) || turn.blocks.some(({ files }) => files?.length));
}

function isLarge({ blocks }: Turn): boolean {
  return blocks.flatMap(({ messages }) => messages).reduce((size, { text }) => size + text.length, 0) >= LARGE_CHARS;
}

async function recover(
  turn: Turn,
  next: (turn: Turn) => Promise<ModelReply>,
  refusal: ModelError,
): Promise<ModelReply> {
  const search = new RefusalSearch(turn, next);
  if (await search.refuses([])) throw refusal;
  const all = partsOf(turn);
  const refused = new Map<string, Part>();
  for (;;) {
    const rest = all.filter(({ key }) => !refused.has(key));
    const culprits = await search.culprits(rest);
    if (culprits.length === 0) {
      // Every part is taken and the whole is not, so the whole is too much.
      const overflows = refusal.reason === "request" && isLarge(turn) && (await search.refuses(rest));
      throw overflows ? new ModelError("too_long", refusal.message, { cause: refusal.cause }) : refusal;
    }
    for (const part of culprits) refused.set(part.key, part);
    try {
      const reply = await next(without(turn, ({ key }) => refused.has(key)));
      logFailure(refusal, turn.model.name, turn.context);
      const parts = [...refused.values()].map(({ kind, name }) => ({ kind, name }));
      const { providerSaid } = refusal;
      turn.notes.refusals = { model: turn.model.name, keys: [...refused.keys()], parts, providerSaid } satisfies Note;
      return { ...reply, usage: totalUsage([reply.usage, ...search.usages]) };
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
}
