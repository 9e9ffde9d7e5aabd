/** A tool call on its worker: the features' wrappers around the tool's own functions. */
import {
  describeIssues,
  type EffectContext,
  type EffectDefinition,
  type EffectFamily,
  isNewItem,
  type Reconciled,
} from "../engine.ts";
import type { Feature, ToolInvocation } from "./feature.ts";
import { type Outside, type Tool, type ToolContext, ToolError } from "./tool.ts";
import type { CallOrder, ToolJob, ToolResult } from "./tool-call.ts";

type Phase = "precondition" | "run" | "reconcile";
type ToolEffect = EffectDefinition<ToolJob, ToolResult>;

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

  function build(
    name: string,
    tool: Tool & Outside<unknown, unknown>,
    gated: boolean,
    effect: ToolEffect["effect"],
  ): ToolEffect {
    const { timeout, attempts, queue, dedupes } = tool;
    const guards = features.filter((feature) => feature.precondition && (feature.guards?.(name, tool) ?? true));
    const invocationOf = (job: ToolJob, context: EffectContext): ToolInvocation => {
      const parsed = tool.input.safeParse(job.input);
      if (!parsed.success) throw new ToolError(`The input no longer fits the tool: ${describeIssues(parsed.error)}`);
      const { as, trigger, carried = {} } = job.order as CallOrder;
      const approvals = job.approvals ?? [];
      return {
        id: context.item,
        name,
        tool,
        input: parsed.data,
        written: job.input,
        as,
        trigger,
        carried,
        approvals,
        notes: {},
        // Features add the other members.
        context: Object.assign(context, { caller: as }) as ToolContext,
      };
    };
    const precondition = async (job: ToolJob, context: EffectContext): Promise<boolean | string> => {
      const invocation = invocationOf(job, context);
      for (const feature of guards) {
        const reason = await feature.precondition?.(invocation);
        if (reason !== undefined) return reason;
      }
      return !tool.precondition || ((await chains.precondition(invocation)) as boolean | string);
    };
    const reconcile = async (job: ToolJob, context: EffectContext): Promise<Reconciled<ToolResult>> => {
      const invocation = invocationOf(job, context);
      const found = (await chains.reconcile(invocation)) as Reconciled<unknown>;
      return found?.outcome === "succeeded" ? { ...found, output: resultOf(found.output, invocation) } : found;
    };
    return {
      effect,
      timeout,
      attempts,
      queue,
      dedupes,
      gated,
      limit: tool.limit && { name: `${owner}.${name}`, ...tool.limit },
      precondition: tool.precondition || guards.length > 0 ? precondition : undefined,
      reconcile: tool.reconcile && reconcile,
      async run(job, context) {
        const invocation = invocationOf(job, context);
        return resultOf(await chains.run(invocation), invocation);
      },
    };
  }

  return {
    queues,
    pick({ tool: name, approvals, order }) {
      const tool = find(name);
      if (!tool?.run) return REMOVED;
      const variants = built.get(tool) ?? new Map<string, ToolEffect>();
      const key = approvals || order?.effect ? `${name} ${approvals !== undefined} ${order?.effect}` : name;
      const effect = variants.get(key) ?? build(name, tool, approvals !== undefined, order?.effect ?? tool.effect);
      built.set(tool, variants.set(key, effect));
      return effect;
    },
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
    async ({ tool, input, context }) => (tool as Outside<unknown, unknown>)[phase]?.(input, context),
  );
}

function resultOf(value: unknown, { notes }: ToolInvocation): ToolResult {
  const kept = Object.keys(notes).length > 0 ? notes : undefined;
  return isNewItem(value)
    ? { toolResult: true, item: value, notes: kept }
    : { toolResult: true, output: value, notes: kept };
}
