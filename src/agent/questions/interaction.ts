/** What an agent does when it is unsure follows from who, if anyone, is there. */

import { z } from "zod";
import { post, type WhenUnsure } from "../assignments/assignment.ts";
import { pastRunsTool } from "../assignments/past-runs.ts";
import { checkOptions, DefinitionError, defineItem, type Step } from "../engine.ts";
import type { Feature } from "../feature.ts";
import { authorityOf, endRun } from "../run.ts";
import { type Tool, tool } from "../tool.ts";
import { ASK } from "./question.ts";

const TRIGGER_TYPES = [
  "person",
  "event",
  "start",
  "delegation",
  "schedule",
  "webhook",
  "nats",
  "file",
  "email",
] as const;

export type TriggerType = (typeof TRIGGER_TYPES)[number];

export interface InteractionSetup {
  /** Whether the agent has the means to ask. */
  readonly asks: boolean;
  readonly byTrigger: Readonly<Partial<Record<string, WhenUnsure>>>;
  /** The roles that read why a run declined. */
  readonly readers: readonly string[];
}

const DECLINE = "decline_to_act";
const PAST_RUNS = "past_runs";

export function checkWhenUnsure(owner: string, policy: unknown): void {
  if (policy === undefined || policy === "ask" || policy === "decline" || policy === "proceed") return;
  throw new DefinitionError(`${owner}: \`whenUnsure\` is "ask", "decline" or "proceed".`);
}

/** Its tools are added to a request only in the runs that they apply to, so a plain chat pays for none of them. */
export function interaction({ asks, byTrigger, readers }: InteractionSetup): Feature {
  checkOptions("`whenUnsure`", byTrigger, TRIGGER_TYPES);
  const declined = defineItem({
    kind: "declined",
    data: z.object({ reason: z.string() }),
    views: Object.fromEntries(readers.map((role) => [role, ({ data }: { data: object }) => data])),
  });
  const decline = tool({
    description:
      "End this run without acting, and say why. You cannot ask anyone now, so when you are unsure " +
      "whether an action is right or wanted, call this alone and do not guess.",
    input: z.object({ reason: z.string().min(1).max(4_000) }),
    purpose: "ending",
    apply({ reason }, step) {
      endRun(step, { outcome: "declined", text: reason });
      return "Recorded.";
    },
  });
  const tools = new Map<string, Tool>([
    [DECLINE, decline],
    [PAST_RUNS, pastRunsTool],
  ]);

  function policy(step: Step): WhenUnsure {
    const type = authorityOf(step).trigger.type;
    const assigned = type === "person" ? undefined : post.get(step);
    const chosen = assigned?.whenUnsure ?? byTrigger[type] ?? (assigned ? "decline" : asks ? "ask" : "proceed");
    return chosen === "ask" && !asks ? "decline" : chosen;
  }

  function offers(step: Step, name: string): boolean {
    if (name === DECLINE) return policy(step) === "decline";
    if (name === PAST_RUNS) return Boolean(post.get(step)?.history && post.get(step)?.current);
    return !asks || name !== ASK || policy(step) === "ask";
  }

  const attended = Object.keys(byTrigger).length === 0;
  return {
    name: "interaction",
    items: [declined],
    onRunEnd(step, _, { outcome, text = "" }) {
      if (outcome === "declined") step.add(declined.create({ reason: text }));
    },
    offers,
    findTool: (name) => tools.get(name),
    beforeTurn: (step) =>
      attended && !post.get(step) ? undefined : [...tools.keys()].filter((name) => offers(step, name)),
    aroundTurn(turn, next) {
      const names = turn.carried.interaction as readonly string[] | undefined;
      if (!names?.length) return next(turn);
      const added = names.map((name) => {
        const { description, parameters } = tools.get(name) as Tool;
        return { name, description, parameters };
      });
      return next({ ...turn, tools: [...turn.tools, ...added] });
    },
  };
}
