/**
 * Keeps a tree of sessions to one session's rules. News travels through outboxes and takes time, so before an action
 * starts, its worker reads what the sessions above it have stored.
 */
import { type AnyItemKind, adminService, type Effect, type SessionRef, type Step } from "../engine.ts";
import type { Feature, ToolInvocation } from "../feature.ts";
import { pauseOf } from "../pause.ts";
import { CallHeld, type Tool, ToolError } from "../tool.ts";
import { type ToolCallData, toolCalls } from "../tool-call.ts";
import { hasAnswered, post } from "./assignment.ts";
import { actionKeys, callKey, type Doubt, footprintOf, noteFootprint, repeatIn } from "./doubts.ts";

const NAME = "tree";
const IN_DOUBT = ["unknown", "stopping"];
const OVER = "The session that delegated this work no longer waits for it.";

interface Carried {
  readonly keys: readonly string[];
  readonly ancestors: readonly SessionRef[];
}

type Verdict = { readonly hold: string } | { readonly deny: string } | undefined;

/** Without `always`, a session that has no parent pays for nothing here. `kinds` and `tools` are the agent's own. */
export function treeGuard(
  always: boolean,
  kinds: readonly AnyItemKind[],
  tools: Readonly<Record<string, Tool>>,
): Feature {
  // Nothing reports the outcome of an item's effect, so an item that has one to act with counts as having acted.
  const mayAct = (effect: Effect): boolean => "pick" in effect || effect.effect !== "read";
  const acting = kinds.filter(({ effects }) => Object.values(effects).some(mayAct)).map(({ kind }) => kind);

  /** A call that was made before a deploy put its session in a tree carries no keys. */
  function keysOf({ tool: name, order, input, written = input }: ToolCallData): readonly string[] {
    const tool = Object.hasOwn(tools, name) ? tools[name] : undefined;
    const carried = (order?.carried?.[NAME] as Carried | undefined)?.keys;
    return (
      carried ?? (tool ? actionKeys(name, tool, [written, input]) : [callKey(name, written), callKey(name, input)])
    );
  }

  function doubtsOf({ address: { agent, session } }: Step, id: string, data: ToolCallData): Doubt[] {
    return [{ agent, session, item: id, tool: data.tool, keys: keysOf(data) }];
  }

  return {
    name: NAME,
    onWake(step) {
      if (!always && !post.get(step)?.lineage) return;
      const noted = footprintOf(step.state).doubts?.filter(({ session }) => session === step.address.session) ?? [];
      for (const { id, state, data } of step.open(toolCalls)) {
        if (state === "unknown" && !noted.some(({ item }) => item === id))
          noteFootprint(step, id, { doubts: doubtsOf(step, id, data) });
      }
    },
    gate(step, { name, tool, input, written }) {
      const ancestors = post.get(step)?.lineage?.ancestors;
      if (!ancestors && !always) return undefined;
      if (hasAnswered(step.state)) return { deny: OVER };
      if (tool.run && tool.effect === "read") return undefined;
      const keys = tool.run ? actionKeys(name, tool, [written, input]) : [callKey(name, written)];
      const carry: Carried | undefined = tool.run && { keys, ancestors: ancestors ?? [] };
      return { deny: repeatIn(step.state, keys), carry };
    },
    guards: (_, tool) => tool.run !== undefined && tool.effect !== "read",
    precondition: (call) => judge(call, [call.context.address]),
    async aroundTool(call, next, phase) {
      // The start is committed by now, so whatever an ancestor stored before it is found here at the latest.
      const verdict = phase === "run" && call.carried[NAME] ? await judge(call, []) : undefined;
      if (!verdict) return next(call);
      if ("hold" in verdict) throw new CallHeld(verdict.hold);
      throw new ToolError(`It did not run. ${verdict.deny}`);
    },
    async beforeItemEffect({ runtime, address }) {
      const own = await runtime.require(adminService).peek(address);
      if (hasAnswered(own?.state ?? {})) throw new ToolError(`It did not run. ${OVER}`);
    },
    onItems(step, changes) {
      if (!always && !post.get(step)?.lineage) return;
      for (const { item, before } of changes) {
        if (!before && acting.includes(item.kind)) noteFootprint(step, item.id, { acted: true });
        if (item.kind !== "toolCall" || item.state === before?.state) continue;
        const { tool, order, stopped, error } = item.data as ToolCallData;
        // A client may act as soon as it sees the call, and no operator can find out whether it did.
        if (item.state === "awaitingClient") noteFootprint(step, item.id, { acted: true });
        if (before?.state === "awaitingClient" && (stopped || (error !== undefined && !step.caller)))
          noteFootprint(step, item.id, { acted: "unanswered" });
        if (!order?.carried?.[NAME] && item.state !== "unknown" && !IN_DOUBT.includes(before?.state ?? "")) continue;
        const doubts = IN_DOUBT.includes(item.state) ? doubtsOf(step, item.id, item.data as ToolCallData) : [];
        const happened = item.state === "succeeded";
        const decided = !item.open && IN_DOUBT.includes(before?.state ?? "") ? [{ tool, happened }] : undefined;
        noteFootprint(step, item.id, { doubts, decided, acted: happened || undefined });
      }
    },
  };
}

/** The sessions above the one that makes this call, if the call is an action. */
export function ancestorsOf({ carried }: ToolInvocation): readonly SessionRef[] {
  return (carried[NAME] as Carried | undefined)?.ancestors ?? [];
}

/** Holds the call against the stored state of its ancestors, and of any sessions in `also`. */
async function judge({ carried, context, tool }: ToolInvocation, also: readonly SessionRef[]): Promise<Verdict> {
  const { keys = [], ancestors = [] } = (carried[NAME] ?? {}) as Partial<Carried>;
  // An earlier attempt may have acted, and only another attempt can find out.
  if (keys.length === 0 || (tool.run && tool.effect === "idempotent" && context.attempt > 1)) return undefined;
  const { runtime, address } = context;
  const line = [...ancestors, address].map(({ session }) => session);
  const stored = await Promise.all(
    [...ancestors, ...also].map(({ agent, session }) =>
      runtime.require(adminService).peek({ tenant: address.tenant, agent, session }),
    ),
  );
  let hold: string | undefined;
  for (const found of stored) {
    const stopping = footprintOf(found?.state ?? {}).doubts?.filter(({ item }) => item === undefined) ?? [];
    if (!found || stopping.some(({ session }) => line.includes(session))) return { deny: OVER };
    const repeat = repeatIn(found.state, keys);
    if (repeat) return { deny: repeat };
    if (pauseOf(found.state)) hold = "A session above this one is paused.";
    if (stopping.length > 0) hold ??= "A sub-agent that was cancelled has not yet said which actions it had started.";
  }
  return hold === undefined ? undefined : { hold };
}
