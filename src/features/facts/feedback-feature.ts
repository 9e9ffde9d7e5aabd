import {
  checkOptions,
  checkSynchronous,
  copyOf,
  DefinitionError,
  type EventDefinitions,
  type Item,
  type Step,
  toMs,
} from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { memory } from "../../agent/run.ts";
import type { Tool, Tools } from "../../agent/tool.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { type Confirmation, defineFeedback } from "./feedback.ts";

export interface FeedbackSetup {
  readonly agent: string;
  readonly tools: Tools;
  readonly events: EventDefinitions;
  readonly roles: readonly string[];
  readonly chatRoles: readonly string[];
}

/** Where each open call started. Feedback can overtake the call's result, but nothing from before its start is about it. */
const starts = memory<Readonly<Record<string, number>>>("callStarts", {});

/** Undefined when no tool declares feedback. */
export function feedbackFeature(setup: FeedbackSetup): Feature | undefined {
  const tools = new Map(Object.entries(setup.tools).filter(([, tool]) => tool?.confirmedBy));
  if (tools.size === 0) return undefined;
  const rules = [...tools].map(([name, tool]) => checked(setup, name, tool));
  const feedback = defineFeedback({
    chatRoles: setup.chatRoles,
    escalatesTo: rules.flatMap(({ escalateTo = [] }) => escalateTo),
    reports: Object.fromEntries(Object.entries(setup.events).filter(([type]) => rules.some(hears(type)))),
    judge({ tool: name, input, output }, { type, data = {} }) {
      const tool = tools.get(name);
      if (!tool?.confirmedBy || !hears(type)(tool.confirmedBy)) return undefined;
      try {
        const event = { type, data: data as Record<string, unknown> };
        return tool.confirmedBy.verdict(event, { input: copyOf(input), output });
      } catch {
        // A report that cannot be judged confirms nothing, and the deadline then brings a person to look.
        return undefined;
      }
    },
  });

  function expect(step: Step, { id, data }: Item<ToolCallData>, tool: Tool, since: number): void {
    const { within, escalateTo = [] } = tool.confirmedBy as Confirmation;
    const waitMs = toMs(within, "`within`");
    const about = { call: id, tool: data.tool, input: data.input, output: data.output };
    const terms = { dueAt: step.now + waitMs, waitMs, escalateTo, visibleTo: tool.visibleTo ?? [] };
    step.add(feedback.create({ ...about, ...terms }), { since });
  }

  return {
    name: "feedback",
    items: [feedback],
    onItems(step, changes) {
      for (const { item, before } of changes) {
        const call = item as Item<ToolCallData>;
        const tool = item.kind === "toolCall" ? tools.get(call.data.tool) : undefined;
        if (!tool || (before && !before.open)) continue;
        const { [call.id]: start, ...others } = starts.get(step);
        if (call.open && call.data.started && start === undefined) starts.set(step, { ...others, [call.id]: step.seq });
        if (!call.open && start !== undefined) starts.set(step, others);
        if (call.state === "succeeded") expect(step, call, tool, start ?? call.seq);
      }
    },
  };
}

function hears(type: string): (rule: Pick<Confirmation, "events">) => boolean {
  return ({ events }) => events.includes(type);
}

function checked({ agent, events, roles }: FeedbackSetup, name: string, tool: Tool): Confirmation {
  const owner = `Agent "${agent}", tool "${name}"`;
  const rule = tool.confirmedBy as Confirmation;
  checkOptions(`${owner}: \`confirmedBy\``, rule, ["events", "verdict", "within", "escalateTo"]);
  checkSynchronous(`${owner}: \`verdict\``, rule.verdict);
  if (!Array.isArray(rule.events) || rule.events.length === 0 || typeof rule.verdict !== "function")
    throw new DefinitionError(`${owner}: \`confirmedBy\` needs \`events\` and a \`verdict\` function.`);
  toMs(rule.within, `${owner}: \`within\``);
  const event = rule.events.find((type) => !Object.hasOwn(events, type));
  if (event !== undefined)
    throw new DefinitionError(`${owner} is confirmed by "${event}", which is not among the agent's \`events\`.`);
  const role = rule.escalateTo?.find((named) => !roles.includes(named));
  if (role !== undefined) throw new DefinitionError(`${owner} escalates to "${role}", which is not one of its roles.`);
  return rule;
}
