/** A definition as plain data, for people who look after agents. It holds no instructions and no session's content. */

import type { AnyStateNode } from "xstate";
import { z } from "zod";
import { isAgent } from "../../agent/agent-config.ts";
import { RELEASED } from "../../features/policy/switches.ts";
import type { SessionDefinition } from "../../machines/session.ts";
import { toolsOf } from "./tools.ts";

const names = z.array(z.string());

const chartOutline = z.object({
  states: z.array(
    z.object({
      path: z.string().describe("Its ancestors' names and its own, with dots between. The chart itself has none."),
      type: z.enum(["atomic", "compound", "parallel", "final", "history"]),
      initial: z.boolean(),
      effects: names,
    }),
  ),
  transitions: z.array(z.object({ from: z.string(), to: z.string(), on: z.string() })),
});

export const agentOutline = z.object({
  name: z.string(),
  version: z.int(),
  model: z.string().optional(),
  switchable: z.boolean().describe("Whether an operator can switch it off."),
  roles: z.array(z.object({ name: z.string(), sessions: z.enum(["own", "all", "rule"]), starts: z.boolean() })),
  tools: z.array(
    z.object({ name: z.string(), description: z.string(), effect: z.string().optional(), approvers: names }),
  ),
  charts: z.record(z.string(), chartOutline).describe("By item kind. The session's own is under `session`."),
});

export type ChartOutline = z.output<typeof chartOutline>;
export type AgentOutline = z.output<typeof agentOutline>;

export function outlineAgent(definition: SessionDefinition): AgentOutline {
  const agent = isAgent(definition) ? definition : undefined;
  const charts = [...definition.kinds].flatMap(([kind, { chart }]) =>
    chart ? [[kind, outlineChart(chart.source.root)]] : [],
  );
  return {
    name: definition.name,
    version: definition.root.version,
    model: agent?.config.model.name,
    switchable: definition.events.has(RELEASED),
    roles: [...definition.roles].map(([name, { sessions, start = false }]) => ({
      name,
      sessions: typeof sessions === "string" ? sessions : "rule",
      starts: start,
    })),
    tools: Object.entries(toolsOf(definition)).map(([name, tool]) => ({
      name,
      description: tool.description,
      effect: tool.run ? (tool.effect ?? "once") : undefined,
      approvers: [...(tool.approval?.from ?? [])],
    })),
    charts: Object.fromEntries(charts),
  };
}

function outlineChart(root: AnyStateNode): ChartOutline {
  const nodes = [root];
  for (const node of nodes) nodes.push(...Object.values(node.states));
  const pathOf = (node: AnyStateNode): string => node.path.join(".");
  return {
    states: nodes.map((node) => ({
      path: pathOf(node),
      type: node.type,
      initial: node.parent?.type === "compound" && node.parent.initial.target.includes(node),
      effects: node.invoke.map(({ src }) => String(src)),
    })),
    transitions: nodes.flatMap((node) =>
      [...[...node.transitions.values()].flat(), ...(node.always ?? [])].flatMap(({ target = [], eventType }) =>
        target.map((to) => ({ from: pathOf(node), to: pathOf(to), on: occasion(eventType) })),
      ),
    ),
  };
}

/** An event as its author would say it, in place of the names that XState makes up. */
function occasion(type: string): string {
  if (type === "") return "always";
  if (type === "*") return "other events";
  const [, what, delay] = /^xstate\.(after|done|error)\.([^.]*)/.exec(type) ?? [];
  return what === "after" ? `after ${delay}` : (what ?? type);
}
