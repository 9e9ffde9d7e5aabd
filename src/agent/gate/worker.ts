/** The gate's last steps, on a worker: the features' objections, the tool's precondition, and the call itself. */

import { pickEffect } from "../../machines/effect.ts";
import {
  type AnyItemKind,
  type EffectContext,
  type EffectDefinition,
  EffectError,
  type EffectFamily,
  isNewItem,
  type Reconciled,
  sealResult,
} from "../engine.ts";
import type { Feature, ToolInvocation } from "../feature.ts";
import { CallHeld, HELD, HELD_UNTIL_RELEASED, type Outside, type Tool, type ToolContext, ToolError } from "../tool.ts";
import type { CallOrder, ToolJob, ToolResult } from "../tool-call.ts";
import { bindingOf, inputFor } from "./input.ts";

type Phase = "precondition" | "run" | "reconcile";
type ToolEffect = EffectDefinition<ToolJob, ToolResult>;

/** Begins the code of a failure that a feature's `precondition` caused. The feature's name follows. */
export const DENIED = "denied:";
const CHECKED: ToolResult = { toolResult: true, checked: true };

/** Stands in for a tool that a newer version of the agent no longer has. */
const REMOVED: ToolEffect = {
  precondition: ({ tool }) => `The tool "${tool}" no longer exists.`,
  run({ tool }) {
    throw new Error(`The tool "${tool}" no longer exists.`);
  },
};

export function toolEffect(
  owner: string,
  find: (name: string) => Tool | undefined,
  features: readonly Feature[],
  queues: readonly string[],
): EffectFamily<ToolJob, ToolResult> {
  const built = new WeakMap<Tool, Map<string, ToolEffect>>();
  const chains = {
    precondition: chainOf(features, "precondition"),
    run: chainOf(features, "run"),
    reconcile: chainOf(features, "reconcile"),
  };

  function build(name: string, tool: Tool, gated: boolean, mode: ToolEffect["effect"]): ToolEffect {
    const guards = features.filter((feature) => feature.precondition && (feature.guards?.(name, tool) ?? true));
    const binding = bindingOf(tool);
    const precondition = async (job: ToolJob, context: EffectContext): Promise<boolean | string> => {
      if ((job.order?.binding ?? binding) !== binding)
        throw new CallHeld("It was cleared under another version of its tool.");
      const call = invocationOf(name, tool, job, context);
      for (const feature of guards) {
        const objection = await feature.precondition?.(call);
        if (objection === undefined) continue;
        if (typeof objection !== "string" && "hold" in objection) throw new CallHeld(objection.hold);
        throw new EffectError(typeof objection === "string" ? objection : objection.deny, {
          code: DENIED + feature.name,
        });
      }
      return !(tool.run && tool.precondition) || ((await chains.precondition(call)) as boolean | string);
    };
    // It is gated so that an event which is stored but not applied keeps it waiting, as it does any other action.
    if (!tool.run) return { effect: "read", gated: true, precondition, run: () => CHECKED };

    const { timeout, attempts, queue, dedupes, visibleTo } = tool;
    const effect = mode ?? tool.effect;
    const reconcile = async (job: ToolJob, context: EffectContext): Promise<Reconciled<ToolResult>> => {
      const call = invocationOf(name, tool, job, context);
      const found = (await chains.reconcile(call)) as Reconciled<unknown>;
      return found?.outcome === "succeeded" ? { ...found, output: resultOf(found.output, call) } : found;
    };
    return {
      effect,
      timeout,
      attempts,
      queue,
      dedupes,
      gated,
      streamsTo: visibleTo?.length ? visibleTo : undefined,
      limit: tool.limit && { name: `${owner}.${name}`, ...tool.limit },
      precondition,
      reconcile: tool.reconcile && reconcile,
      reference: tool.reference && ((job) => tool.reference?.(inputFor(tool, job)) ?? ""),
      async run(job, context) {
        const call = invocationOf(name, tool, job, context);
        try {
          return resultOf(await chains.run(call), call);
        } catch (error) {
          // A held call starts afresh, with a new key. That is wrong once an earlier attempt may have acted.
          const isHeld = error instanceof EffectError && [HELD, HELD_UNTIL_RELEASED].includes(error.code);
          throw isHeld && effect === "idempotent" && context.attempt > 1
            ? new ToolError(error.message, { retry: {} })
            : error;
        }
      },
    };
  }

  return {
    queues,
    pick({ tool: name, approvals, order }) {
      const tool = find(name);
      if (!tool) return REMOVED;
      const variants = built.get(tool) ?? new Map<string, ToolEffect>();
      const key = approvals || order?.effect ? `${name} ${approvals !== undefined} ${order?.effect}` : name;
      const effect = variants.get(key) ?? build(name, tool, approvals !== undefined, order?.effect);
      built.set(tool, variants.set(key, effect));
      return effect;
    },
  };
}

/** The same kind of item, whose effects pass the features' `beforeItemEffect` before they start. */
export function withGatedEffects(kind: AnyItemKind, features: readonly Feature[]): AnyItemKind {
  const guards = features.filter((feature) => feature.beforeItemEffect);
  const gated = (effect: EffectDefinition): EffectDefinition =>
    effect.effect === "read"
      ? effect
      : {
          ...effect,
          async precondition(input, context) {
            for (const feature of guards) await feature.beforeItemEffect?.(context);
            return effect.precondition ? effect.precondition(input, context) : true;
          },
        };
  const effects = Object.entries(kind.effects).map(([name, effect]) => [
    name,
    "pick" in effect ? { ...effect, pick: (input: unknown) => gated(pickEffect(effect, input)) } : gated(effect),
  ]);
  return effects.length === 0 ? kind : { ...kind, effects: Object.fromEntries(effects) };
}

function invocationOf(name: string, tool: Tool, job: ToolJob, context: EffectContext): ToolInvocation {
  const { as, trigger, carried = {} } = job.order as CallOrder;
  return {
    id: context.item,
    name,
    tool,
    input: inputFor(tool, job),
    written: job.written ?? job.input,
    as,
    trigger,
    carried,
    approvals: job.approvals ?? [],
    notes: {},
    // Features add the other members.
    context: Object.assign(context, { caller: as }) as ToolContext,
  };
}

function chainOf(features: readonly Feature[], phase: Phase): (call: ToolInvocation) => Promise<unknown> {
  return features.reduceRight<(call: ToolInvocation) => Promise<unknown>>(
    (next, feature) => {
      if (!feature.aroundTool) return next;
      return (call) => {
        try {
          return feature.aroundTool?.(call, next, phase) as Promise<unknown>;
        } catch (error) {
          return Promise.reject(error);
        }
      };
    },
    async ({ tool, input, context }) => {
      const value = await (tool as Outside<unknown, unknown>)[phase]?.(input, context);
      // The action is done. Features measure and redact its result, so they get one that cannot make them throw.
      return phase === "run" && !isNewItem(value) ? sealResult(value) : value;
    },
  );
}

function resultOf(value: unknown, { notes }: ToolInvocation): ToolResult {
  const kept = Object.keys(notes).length > 0 ? notes : undefined;
  return isNewItem(value)
    ? { toolResult: true, item: value, notes: kept }
    : { toolResult: true, output: value, notes: kept };
}
