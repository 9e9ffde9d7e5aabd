/** Puts an agent's config and features together into one session definition, through the engine's public API. */
import { z } from "zod";
import {
  type ActionArgs,
  DefinitionError,
  type Delivered,
  defineSession,
  type EffectFailure,
  type ItemChange,
  type Migration,
  type RuntimeEvent,
  type Sender,
  type Step,
  type Subject,
  type ViewArgs,
} from "../engine.ts";
import { type Agent, type AgentView, DEFAULT_ROLES, type LooseAgentConfig, rolesOf } from "./agent-config.ts";
import { Calls } from "./calls.ts";
import type { Feature } from "./feature.ts";
import { agentEvents, hasWork, loopChart, loopEvents } from "./loop-chart.ts";
import { defineMessage } from "./message.ts";
import { modelEffect, type TurnResult } from "./model-effect.ts";
import { Narrator } from "./narrator.ts";
import { pauseHandlers } from "./pause.ts";
import { endRun, loop, runItem, splitState } from "./run.ts";
import { RunLoop } from "./run-loop.ts";
import { type Tool, tool } from "./tool.ts";
import { attribution, prompt } from "./transcript.ts";

type Handler = (step: Step, event: Delivered) => void;

const DEFAULT_MAX_TURNS = 25;
const FINISH = "finish";

/** `facts` are the events that invalidate its approvals. */
export function buildAgent(
  config: LooseAgentConfig,
  features: readonly Feature[],
  facts: readonly string[] = [],
): Agent {
  const { name, model, version = 1, maxTurns = DEFAULT_MAX_TURNS, whileBusy = "fold" } = config;
  checkConfig(config);
  const roles = rolesOf(config);
  const merge = <T>(what: string, ...parts: (Readonly<Record<string, T>> | undefined)[]): Record<string, T> =>
    mergeNamed(name, what, parts);
  const tools = merge<Tool>(
    "a tool",
    config.tools,
    config.result && { [FINISH]: finishTool(config.result) },
    ...features.map((feature) => feature.tools),
  );
  const events = merge(
    "an event",
    loopEvents,
    agentEvents(roles.chat, [...roles.starters, "operator"]),
    ...features.map((feature) => feature.events),
    config.events,
  );
  const kinds = [...new Set([...(config.items ?? []), ...features.flatMap((feature) => feature.items ?? [])])];
  const calls = new Calls({
    name,
    roles: roles.all,
    chatRoles: roles.chat,
    events: config.events ?? {},
    tools,
    features,
    kinds: kinds.map(({ kind }) => kind),
  });
  const message = defineMessage(roles.chat);
  const narrator = new Narrator(calls, kinds);
  const source = config.instructions;
  const instructions =
    typeof source === "string" ? source : (step: Step) => source({ state: ownState(step.state), input: step.input });
  const toolNames = Object.keys(tools);
  const runLoop = new RunLoop({
    name,
    version,
    model,
    instructions,
    toolNames,
    maxTurns,
    whileBusy,
    finishTool: config.result && FINISH,
    features,
    calls,
    narrator,
    message,
  });
  const modelCall = modelEffect({
    model,
    instructions: typeof source === "string" ? source : "",
    tools: Object.entries(tools).map(([toolName, { description, parameters }]) => ({
      name: toolName,
      description,
      parameters,
    })),
    features,
    chatRoles: roles.chat,
    reasoningRoles: config.reasoningVisibleTo,
    maxOutputTokens: config.maxOutputTokens,
  });

  const definition = defineSession({
    name,
    description: config.description,
    version,
    migrations: migrationsOf(config),
    input: config.input,
    attributes: config.attributes,
    state: (config.state ?? z.object({})).loose(),
    roles: Object.fromEntries(
      Object.entries(config.roles ?? DEFAULT_ROLES).map(([role, { sessions }]) => [
        role,
        { sessions, start: roles.starters.includes(role) },
      ]),
    ),
    events,
    items: [message, calls.toolCall, calls.approval, runItem, ...kinds],
    effects: merge("an effect", { model: modelCall }, ...features.map((feature) => feature.effects)),
    machine: loopChart,
    actions: {
      replied: ({ step, event }: ActionArgs) => runLoop.replied(step, (event as { output: TurnResult }).output),
      failed: ({ step, event }: ActionArgs) => runLoop.failed(step, (event as { error: EffectFailure }).error),
      resumed: ({ step }: ActionArgs) => runLoop.resumed(step),
    },
    on: chain([
      pauseHandlers,
      builtInHandlers(runLoop, narrator),
      ...features.map((feature) => feature.on ?? {}),
      config.on ?? {},
      shownToModel(config, facts),
    ]),
    refuse: (args: Subject & { type: string; sender: Sender }) =>
      features.map((feature) => feature.refuse?.(args)).find(Boolean) ?? refusal(args, whileBusy === "refuse"),
    onStart(step: Step) {
      for (const topic of config.topics?.(step.input) ?? []) step.subscribe(topic);
      const task =
        config.task?.(step.input) ??
        (config.result && step.input !== undefined ? JSON.stringify(step.input) : undefined);
      if (task !== undefined) prompt(step, task, { trigger: { type: "start" }, as: step.startedBy });
      for (const feature of features) feature.onStart?.(step);
    },
    onItems(step: Step, changes: readonly ItemChange[]) {
      narrator.changed(step, changes);
      for (const feature of features) feature.onItems?.(step, changes);
    },
    onQuiet(step: Step) {
      for (const feature of features) feature.onQuiet?.(step);
      if (loop.get(step).fresh && features.some((feature) => feature.accepts?.(step) === "nothing"))
        loop.patch(step, { fresh: undefined, next: undefined });
      if (loop.get(step).cancelling) runLoop.afterCancel(step);
      else runLoop.advance(step);
    },
    views: viewsOf(config, roles.starters),
  } as never);
  const needs = {
    agents: features.flatMap((feature) => feature.agents ?? []),
    extensions: features.flatMap((feature) => feature.extensions ?? []),
  };
  const agent = { ...definition, config, tools, features, needs } as unknown as Agent;
  for (const feature of features) feature.built?.(agent);
  return agent;
}

function builtInHandlers(runLoop: RunLoop, narrator: Narrator): Record<string, Handler> {
  return {
    message: (step, { sender, data }) => runLoop.message(step, sender as Sender, data as { text: string }),
    cancel: (step) => runLoop.cancel(step),
    pause: (step) => runLoop.pause(step),
    skip: (step, { data }) => narrator.skip(step, (data as { item?: string }).item),
    "effect.settled"(step, event) {
      const { name, output, error } = (event as Extract<RuntimeEvent, { type: "effect.settled" }>).data;
      if (name === "model") runLoop.abandoned(step, error?.streamed ?? (output as TurnResult | undefined)?.text);
    },
  };
}

/** A fact invalidates only what was proposed before it, so the model must know of it to propose anything after it. */
function shownToModel({ events = {}, on = {} }: LooseAgentConfig, facts: readonly string[]): Record<string, Handler> {
  const show: Handler = (step, { type, data, sender, topic }) => {
    const about = { type, topic, ...attribution(sender as Sender) };
    prompt(step, data === undefined ? "" : JSON.stringify(data), {
      is: "event",
      about,
      trigger: { type: "event", name: type },
    });
  };
  const shown = Object.keys(events).filter(
    (type) => events[type]?.model ?? (facts.includes(type) || !Object.hasOwn(on, type)),
  );
  return Object.fromEntries(shown.map((type) => [type, show]));
}

export function chain(sets: readonly Readonly<Record<string, Handler>>[]): Record<string, Handler> {
  const handlers = new Map<string, Handler>();
  for (const [type, handler] of sets.flatMap((set) => Object.entries(set))) {
    const earlier = handlers.get(type);
    // The engine looks at what a handler returns, to catch one that is async.
    handlers.set(
      type,
      earlier
        ? (step, event) =>
            [earlier(step, event), handler(step, event)].find((result: unknown) => result instanceof Promise)
        : handler,
    );
  }
  return Object.fromEntries(handlers);
}

function refusal({ state, data, type }: Subject & { type: string }, refusesWhileBusy: boolean): string | undefined {
  if (type === "message" && refusesWhileBusy && (state === "thinking" || state === "acting")) {
    return "The agent is busy. Send the message again when its run has ended.";
  }
  if (type === "cancel" && (state === "idle" || state === "done") && !hasWork(data))
    return "The agent is doing nothing that could be cancelled.";
  if (type === "skip" && !Object.values(loop.read(data).holds ?? {}).some(({ skipped }) => !skipped))
    return "The agent is not waiting for background work.";
  return undefined;
}

function viewsOf(
  { views = {} }: LooseAgentConfig,
  starters: readonly string[],
): Record<string, (args: ViewArgs) => unknown> {
  const show = ({ data, viewer }: ViewArgs): AgentView | undefined => {
    const { error, result } = loop.read(data);
    const own = Object.keys(views).find((role) => viewer.roles.includes(role));
    const state = own === undefined ? undefined : views[own]?.({ state: ownState(data), viewer });
    if (viewer.roles.some((role) => starters.includes(role))) return { error, result, state };
    if (viewer.roles.includes("auditor")) return { error, result, state: state ?? ownState(data) };
    return viewer.roles.includes("operator") ? { error, state } : own === undefined ? undefined : { state };
  };
  return { "*": show, operator: show, auditor: show };
}

function migrationsOf({ migrations = {} }: LooseAgentConfig): Record<number, Migration> {
  const entries = Object.entries(migrations).map(([version, migrate]): [string, Migration] => [
    version,
    ({ data }) => {
      const { own, hidden } = splitState(data);
      return { data: { ...migrate(own), ...hidden } };
    },
  ]);
  return Object.fromEntries(entries);
}

function ownState(state: unknown): Record<string, unknown> {
  return splitState(state as object).own;
}

function finishTool(schema: z.ZodType): Tool {
  const wrapped = !(schema instanceof z.ZodObject);
  return tool({
    description: "End the task with its result. Call it once, when nothing else is left to do.",
    input: wrapped ? z.object({ result: schema }) : schema,
    apply(input, step) {
      endRun(step, { outcome: "completed", result: wrapped ? (input as { result: unknown }).result : input });
      return "Recorded.";
    },
  });
}

export function mergeNamed<T>(
  agent: string,
  what: string,
  parts: readonly (Readonly<Record<string, T>> | undefined)[],
): Record<string, T> {
  const merged = new Map<string, T>();
  for (const [name, value] of parts.flatMap((part) => Object.entries(part ?? {}))) {
    if ((merged.get(name) ?? value) !== value)
      throw new DefinitionError(`Agent "${agent}" already has ${what} named "${name}". Choose another name.`);
    merged.set(name, value);
  }
  return Object.fromEntries(merged);
}

function checkConfig({
  name,
  model,
  instructions,
  maxTurns = 1,
  whileBusy = "fold",
  on = {},
  events = {},
}: LooseAgentConfig): void {
  const refuse = (why: string): never => {
    throw new DefinitionError(`Agent "${name}" ${why}`);
  };
  if (typeof model?.generate !== "function") refuse('needs a `model`, such as openaiModel("...").');
  if (typeof instructions !== "string" && typeof instructions !== "function")
    refuse("needs `instructions`: text, or a function that returns text.");
  if (!Number.isInteger(maxTurns) || maxTurns < 1) refuse("needs a `maxTurns` that is a whole number from 1.");
  if (!["fold", "queue", "interrupt", "refuse"].includes(whileBusy))
    refuse('needs a `whileBusy` of "fold", "queue", "interrupt" or "refuse".');
  for (const type of Object.keys(on))
    if (!Object.hasOwn(events, type)) refuse(`has a handler for "${type}", which is not among its \`events\`.`);
  for (const type of ["approve", "reject", "edit"])
    if (Object.hasOwn(events, type)) refuse(`cannot declare "${type}", which is an event of approvals.`);
}
