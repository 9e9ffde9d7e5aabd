/** How features become part of a session definition. Agents and workflows are both assembled with this. */

import { optionalHandlers } from "../machines/session.ts";
import {
  DefinitionError,
  type Delivered,
  type Effects,
  type EventDefinitions,
  type ItemChange,
  type Step,
} from "./engine.ts";
import type { Feature } from "./feature.ts";

export type Handler = (step: Step, event: Delivered) => void;

/** What a list of features adds to the session named `owner`. Each hook runs those of all features, in their order. */
export function assemble(owner: string, features: readonly Feature[]) {
  const having = (hook: keyof Feature): Feature[] => features.filter((feature) => feature[hook]);
  const [refusers, watchers, quiet] = [having("refuse"), having("onItems"), having("onQuiet")];
  return {
    items: features.flatMap((feature) => feature.items ?? []),
    handlers: features.map((feature) => feature.on ?? {}),
    needs: {
      agents: features.flatMap((feature) => feature.agents ?? []),
      extensions: features.flatMap((feature) => feature.extensions ?? []),
    },
    /** The features' events, between those that the session has built in and the app's own. */
    events: (builtIn: EventDefinitions, own: EventDefinitions | undefined) =>
      mergeNamed(owner, "an event", [builtIn, ...features.map((feature) => feature.events), own]),
    effects: (builtIn: Effects) =>
      mergeNamed(owner, "an effect", [builtIn, ...features.map((feature) => feature.effects)]),
    refuse(args: Parameters<NonNullable<Feature["refuse"]>>[0]) {
      for (const feature of refusers) {
        const said = feature.refuse?.(args);
        if (said !== undefined) return said;
      }
      return undefined;
    },
    onStart(step: Step): void {
      for (const feature of features) feature.onStart?.(step);
    },
    onWake(step: Step, stored: { readonly format: number }): void {
      for (const feature of features) feature.onWake?.(step, stored);
    },
    onItems(step: Step, changes: readonly ItemChange[]): void {
      for (const feature of watchers) feature.onItems?.(step, changes);
    },
    onQuiet(step: Step): void {
      for (const feature of quiet) feature.onQuiet?.(step);
    },
  };
}

/** One handler per event, which runs those of each set in turn. */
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
  return optionalHandlers(Object.fromEntries(handlers));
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
