/** Puts an agent's config and features together into one session definition, through the engine's public API. */

import { z } from "zod";
import { checkAgentConfig } from "./agent-checks.ts";
import { type Agent, type AgentView, DEFAULT_ROLES, type LooseAgentConfig, rolesOf } from "./agent-config.ts";
import { assemble, chain, type Handler, mergeNamed } from "./assemble.ts";
import {
  type AnyItemKind,
  defineSession,
  type EffectFailure,
  holdsAny,
  type Migration,
  type RuntimeEvent,
  type Sender,
  type SessionDefinition,
  type Subject,
  type ViewArgs,
  writeJson,
} from "./engine.ts";
import type { Feature } from "./feature.ts";
import { Gate } from "./gate/gate.ts";
import { forgetUnanswered } from "./gate/unanswered.ts";
import { eventLine, noteUnshown } from "./gate/unshown-facts.ts";
import { withGatedEffects } from "./gate/worker.ts";
import { arrivalsOf } from "./loop/arrivals.ts";
import { loopChart, loopEvents } from "./loop/chart.ts";
import { waitingInput } from "./loop/input-queue.ts";
import { Narrator } from "./loop/narrator.ts";
import { RunLoop } from "./loop/run-loop.ts";
import { loop } from "./loop/state.ts";
import { agentEvents, runCancelled } from "./loop-chart.ts";
import { splitState } from "./memory.ts";
import { defineMessage } from "./message.ts";
import { modelEffect, type TurnResult } from "./model-effect.ts";
import { isPausedOnRequest, ON_REQUEST, pauseHandlers, pauseOf } from "./pause.ts";
import { awaitedItems, endRun, runItem } from "./run.ts";
import { type Tool, tool } from "./tool.ts";
import { prompt, record } from "./transcript.ts";

const DEFAULT_MAX_TURNS = 25;
const FINISH = "finish";

/** `facts` are the events that invalidate its approvals, or those of its descendants. */
export function buildAgent(
  config: LooseAgentConfig,
  features: readonly Feature[],
  facts: readonly string[] = [],
): Agent {
  const { name, model, version = 1, maxTurns = DEFAULT_MAX_TURNS, whileBusy = "fold", items: ownKinds = [] } = config;
  checkAgentConfig(config);
  const roles = rolesOf(config);
  const reach = config.roles ?? DEFAULT_ROLES;
  const requesterRoles = roles.starters;
  const tools = mergeNamed<Tool>(name, "a tool", [
    config.tools,
    config.result && { [FINISH]: finishTool(config.result) },
    ...features.map((feature) => feature.tools),
  ]);
  const added = assemble(name, features);
  const builtIn = { runCancelled, ...loopEvents, ...agentEvents(roles.chat, [...roles.starters, "operator"]) };
  const events = added.events(builtIn, config.events);
  const kinds = [...new Set([...ownKinds, ...added.items])];
  const gate = new Gate({
    name,
    roles: roles.all,
    reach,
    chatRoles: roles.readers,
    requesterRoles,
    events: config.events ?? {},
    tools,
    features,
    kinds: kinds.map(({ kind }) => kind),
    hasModel: true,
  });
  const message = defineMessage(roles.readers);
  const narrator = new Narrator({
    kinds,
    ownKinds,
    requesterRoles,
    givesResult: config.result !== undefined,
    endsRun: (called) => gate.find(called)?.purpose === "ending",
  });
  const source = config.instructions;
  const runLoop = new RunLoop({
    name,
    version,
    model,
    instructions:
      typeof source === "string" ? source : (step) => source({ state: ownState(step.state), input: step.input }),
    toolNames: Object.keys(tools),
    maxTurns,
    whileBusy,
    finishTool: config.result && FINISH,
    requesterRoles,
    features,
    gate,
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
    chatRoles: roles.readers,
    reasoningRoles: config.reasoningVisibleTo,
    maxOutputTokens: config.maxOutputTokens,
  });
  const items: AnyItemKind[] = [
    message,
    ...gate.items,
    waitingInput,
    runItem,
    ...kinds.map((kind) => (ownKinds.includes(kind) ? withGatedEffects(kind, features) : kind)),
  ];

  const definition: SessionDefinition = defineSession({
    name,
    description: config.description,
    version,
    migrations: migrationsOf(config),
    input: config.input,
    attributes: config.attributes,
    state: (config.state ?? z.object({})).loose(),
    roles: Object.fromEntries(
      Object.entries(reach).map(([role, { sessions }]) => [role, { sessions, start: roles.starters.includes(role) }]),
    ),
    events,
    items,
    effects: added.effects({ model: modelCall }),
    machine: (chart) => chart(loopChart),
    actions: {
      beginTurn: ({ step }) => runLoop.beginTurn(step),
      takeWaitingInput: ({ step }) => runLoop.takeWaitingInput(step),
      endRun: ({ step }) => runLoop.endRun(step),
      replied: ({ step, event }) => runLoop.replied(step, Reflect.get(event, "output") as TurnResult),
      turnFailed: ({ step, event }) => runLoop.turnFailed(step, Reflect.get(event, "error") as EffectFailure),
      stayHalted() {},
      resumed: ({ step }) => runLoop.resumed(step),
    },
    on: chain([
      pauseHandlers,
      gate.handlers,
      builtInHandlers(runLoop, narrator),
      ...added.handlers,
      ownEventHandlers(config, facts, requesterRoles),
    ]),
    refuse: (args) => added.refuse(args) ?? refusal(args, whileBusy === "refuse"),
    onStart(step) {
      for (const topic of config.topics?.(step.input) ?? []) step.subscribe(topic);
      const task =
        config.task?.(step.input) ?? (config.result && step.input !== undefined ? writeJson(step.input) : undefined);
      if (task !== undefined) prompt(step, task, { trigger: { type: "start" }, as: step.startedBy });
      added.onStart(step);
    },
    onWake(step, stored) {
      runLoop.onWake(step);
      added.onWake(step, stored);
      gate.onWake(step);
    },
    onItems(step, changes) {
      narrator.changed(step, changes);
      added.onItems(step, changes);
    },
    onQuiet(step) {
      added.onQuiet(step);
      runLoop.onQuiet(step);
    },
    // Tool calls wait in `queued`. The effects of features' items, such as notifications, go on during a pause.
    holdsStart: ({ state, data }, effect) =>
      (state === "paused" || pauseOf(data) !== undefined) && ownKinds.some(({ kind }) => kind === effect.kind),
    views: viewsOf(config, roles),
  });
  // Only `defineAgent` knows the types of the agent's own events and items.
  const agent = { ...definition, config, tools, features, needs: added.needs } as Agent;
  for (const feature of features) feature.built?.(agent);
  return agent;
}

function builtInHandlers(runLoop: RunLoop, narrator: Narrator): Record<string, Handler> {
  return {
    message(step, { sender, data }) {
      forgetUnanswered(step, (sender as Sender).sub);
      runLoop.message(step, sender as Sender, data as { text: string });
    },
    cancel: (step) => runLoop.cancel(step),
    pause: (step) => runLoop.pause(step),
    skip: (step, { data }) => narrator.skip(step, (data as { item?: string }).item),
    "effect.settled"(step, event) {
      const { name, output, error } = (event as Extract<RuntimeEvent, { type: "effect.settled" }>).data;
      if (name === "model") runLoop.abandoned(step, error?.streamed ?? (output as TurnResult | undefined)?.text);
    },
  };
}

/** Each of the app's own events is noted with its sender, handled, and then put to the model if the model is to see it. */
function ownEventHandlers(
  { events = {}, on = {} }: LooseAgentConfig,
  facts: readonly string[],
  requesterRoles: readonly string[],
): Record<string, Handler> {
  const handlers = Object.entries(events).map(([type, definition]): [string, Handler] => {
    const own = Object.hasOwn(on, type) ? on[type] : undefined;
    const invalidates = facts.includes(type);
    const wakes = definition.model ?? (invalidates || !own);
    const trigger = { type: "event", name: type };
    const handler: Handler = (step, event) => {
      const { caller } = step;
      const arrivals = arrivalsOf(step);
      if (caller && event.sender) arrivals.sender ??= { caller, requests: holdsAny(event.sender, requesterRoles) };
      const result = own?.(step, event);
      if (wakes) arrivals.inputs.push({ line: eventLine(event, definition), trigger, invalidates });
      else if (invalidates) record(step, eventLine(event, definition));
      else noteUnshown(step, event, definition);
      return result;
    };
    return [type, handler];
  });
  return Object.fromEntries(handlers);
}

function refusal({ state, data, type }: Subject & { type: string }, refusesWhileBusy: boolean): string | undefined {
  if (type === "message" && refusesWhileBusy && (state === "thinking" || state === "acting")) {
    return "The agent is busy. Send the message again when its run has ended.";
  }
  if (type === "cancel" && (state === "idle" || state === "done") && !loop.read(data).open)
    return "The agent is doing nothing that could be cancelled.";
  if (type === "pause" && (isPausedOnRequest(data) || (state === "paused" && !pauseOf(data))))
    return "The agent is already paused.";
  if (type === "skip" && awaitedItems(data).length === 0) return "The agent is not waiting for background work.";
  return undefined;
}

function viewsOf(
  { views = {} }: LooseAgentConfig,
  { starters, readers }: ReturnType<typeof rolesOf>,
): Record<string, (args: ViewArgs) => unknown> {
  const show = ({ data, viewer }: ViewArgs): AgentView | undefined => {
    const { error: failure, result } = loop.read(data);
    const pause = pauseOf(data);
    const error = failure ?? (pause?.code === ON_REQUEST.code ? undefined : pause);
    const own = Object.keys(views).find((role) => viewer.roles.includes(role));
    const state = own === undefined ? undefined : views[own]?.({ state: ownState(data), viewer });
    if (holdsAny(viewer, starters) || holdsAny(viewer, readers)) return { error, result, state };
    if (viewer.roles.includes("auditor")) return { error, result, state: state ?? ownState(data) };
    return viewer.roles.includes("operator") ? { error, state } : own === undefined ? undefined : { state };
  };
  return { "*": show, operator: show, auditor: show };
}

function migrationsOf({ migrations = {} }: LooseAgentConfig): Record<number, Migration<never>> {
  const entries = Object.entries(migrations).map(([version, migrate]): [string, Migration<never>] => [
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
    purpose: "ending",
    apply(input, step) {
      endRun(step, { outcome: "completed", result: wrapped ? (input as { result: unknown }).result : input });
      return "Recorded.";
    },
  });
}
