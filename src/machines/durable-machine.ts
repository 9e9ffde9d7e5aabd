/** Rewrites an author's machine so that `invoke` and `after` become plain commands, and refuses the rest. */

import { type AnyStateMachine, cancel, createMachine, raise } from "xstate";
import { type Duration, toMs } from "./duration.ts";
import { DefinitionError } from "./problem.ts";
import { checkOptions, checkSynchronous } from "./strict-options.ts";
import { checkAllSynchronous } from "./synchronous.ts";

export const INVOKE = "troupe.invoke";
export const STOP = "troupe.stop";

/** What a chart may refer to. */
export interface ChartNames {
  readonly owner: string;
  readonly effects: readonly string[];
  readonly actions: readonly string[];
  readonly events: readonly string[];
}

interface InvokeConfig {
  readonly src?: unknown;
  readonly input?: unknown;
  readonly onDone?: unknown;
  readonly onError?: unknown;
  readonly onSnapshot?: unknown;
}

interface NodeConfig {
  readonly states?: Record<string, NodeConfig>;
  readonly on?: Record<string, unknown>;
  readonly after?: Record<string, unknown>;
  readonly invoke?: InvokeConfig | InvokeConfig[];
  readonly meta?: object;
  readonly [key: string]: unknown;
}

const PURE_ACTIONS = new Set(["xstate.assign", "xstate.raise", "xstate.cancel", "xstate.enqueueActions"]);
// XState passes over a key that it does not know, so a misspelt `guard` would let every event through.
const STATE_OPTIONS =
  "id type initial states on after always entry exit invoke onDone history target description meta tags output order route".split(
    " ",
  );
const CHART_OPTIONS = [...STATE_OPTIONS, "context", "version", "types", "schemas", "options"];
const TRANSITION_OPTIONS = ["target", "guard", "actions", "reenter", "description", "meta"];
const INVOKE_OPTIONS = ["src", "id", "systemId", "input", "onDone", "onError", "onSnapshot"];
const MICROSTEPS = 1_000;

export const doneEvent = (invoke: string): string => `xstate.done.actor.${invoke}`;
export const errorEvent = (invoke: string): string => `xstate.error.actor.${invoke}`;
export const timerEvent = (timer: string): string => `xstate.after.${timer}`;

/** The id of a timer or an invoke is its state's path and its own name; the name survives a renamed state. */
export function durableName(id: string): string | undefined {
  const at = id.indexOf("|");
  return at < 0 ? undefined : id.slice(at + 1);
}

export function durableMachine(source: AnyStateMachine, names: ChartNames): AnyStateMachine {
  const { actions, guards, delays } = source.implementations;
  const isFunction = ([, given]: [string, unknown]): boolean => typeof given === "function";
  checkAllSynchronous(`${names.owner}: the guard`, Object.fromEntries(Object.entries(guards).filter(isFunction)));
  checkAllSynchronous(`${names.owner}: the delay`, Object.fromEntries(Object.entries(delays).filter(isFunction)));

  function rewrite(node: NodeConfig, path: string): NodeConfig {
    const place = `${names.owner}, ${path ? `state "${path}"` : "top of the chart"}`;
    const refuse = (why: string): never => {
      throw new DefinitionError(`${place}: ${why}`);
    };
    checkOptions(place, node, path ? STATE_OPTIONS : CHART_OPTIONS);
    const { after = {}, invoke, states, ...rest } = node;
    const on = { ...node.on };
    for (const type of Object.keys(on)) {
      if (!type.endsWith("*") && !names.events.includes(type)) refuse(`"${type}" is not a declared event.`);
    }
    const entry = list(node.entry);
    const exit = list(node.exit);
    const invokes = list(invoke) as InvokeConfig[];
    for (const each of invokes) checkOptions(`${place}: an invoke`, each, INVOKE_OPTIONS);
    const results = invokes.flatMap(({ onDone, onError }) => [onDone, onError]);
    const transitions = [...Object.values(on), ...Object.values(after), ...results, node.always, node.onDone];
    for (const transition of [...transitions.flatMap(list), node.initial]) {
      if (typeof transition === "object" && transition)
        checkOptions(`${place}: a transition`, transition, TRANSITION_OPTIONS);
      const { actions: listed, guard } = (transition ?? {}) as { actions?: unknown; guard?: unknown };
      for (const action of list(listed)) checkAction(action, refuse);
      if (typeof guard === "function") checkSynchronous(`${names.owner}: a guard in "${path}"`, guard);
      const named = nameOf(guard);
      if (named !== undefined && !Object.hasOwn(guards, named)) refuse(`the guard "${named}" is not defined.`);
    }
    for (const action of [...entry, ...exit]) checkAction(action, refuse);

    const durableIds: string[] = [];
    for (const [name, transition] of Object.entries(after)) {
      const id = `${path}|${name}`;
      const delay = Object.hasOwn(delays, name) ? name : toMs(name as Duration, `${names.owner}: a delay of "${path}"`);
      entry.push(raise({ type: timerEvent(id) }, { id, delay: delay as number }));
      exit.push(cancel(id));
      on[timerEvent(id)] = transition;
      durableIds.push(id);
    }
    for (const [position, { src, input, onDone, onError, onSnapshot }] of invokes.entries()) {
      if (typeof src !== "string" || !names.effects.includes(src)) {
        refuse(`only an effect can be invoked durably. Name one of: ${names.effects.join(", ") || "(none declared)"}.`);
      }
      if (onSnapshot) refuse("an effect has no snapshots. Report progress with an event.");
      if (onError === undefined) refuse(`the invoke of "${src}" needs an onError, because any effect can fail.`);
      const id = `${path}|${src}${position || ""}`;
      entry.push({ type: INVOKE, params: { id, effect: src, input } });
      exit.push({ type: STOP, params: { id } });
      on[doneEvent(id)] = onDone ?? {};
      on[errorEvent(id)] = onError;
      durableIds.push(id);
    }
    const children = Object.entries(states ?? {}).map(([key, child]) => [
      key,
      rewrite(child, path ? `${path}.${key}` : key),
    ]);
    return { ...rest, on, entry, exit, meta: { durableIds }, states: states && Object.fromEntries(children) };
  }

  function checkAction(action: unknown, refuse: (why: string) => never): void {
    const name = nameOf(action);
    if (name !== undefined && names.actions.includes(name)) return;
    if (name !== undefined && !Object.hasOwn(actions, name)) refuse(`the action "${name}" is not defined.`);
    const { type } = (name === undefined ? action : actions[name]) as { type?: string };
    if (type !== undefined && PURE_ACTIONS.has(type)) return;
    refuse(
      `${type ?? "a function action"} cannot be made durable. Use assign or raise, name one of \`actions\`, or invoke an effect.`,
    );
  }

  const config = {
    ...rewrite(source.config as NodeConfig, ""),
    context: ({ input }: { input: unknown }) => input,
    options: { maxIterations: MICROSTEPS },
  };
  return createMachine(config as never, { actions, guards, delays } as never);
}

function nameOf(reference: unknown): string | undefined {
  if (typeof reference === "string") return reference;
  return typeof reference === "object" && reference !== null ? (reference as { type: string }).type : undefined;
}

function list(value: unknown): unknown[] {
  return value === undefined ? [] : [value].flat();
}
