import type { Observer } from "../actors/node.ts";
import type { AroundEffect } from "../effects/job.ts";
import type { Address } from "../machines/address.ts";
import { DefinitionError } from "../machines/problem.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { Runtime } from "./runtime.ts";

/** A feature that reaches beyond one session: sessions of its own, something to start on each node, or hooks. */
export interface Extension {
  /** Of several with one name, the first is used. */
  readonly name: string;
  readonly sessions?: readonly SessionDefinition[];
  /** Agents that `defineApp` serves as the app's own, under its policy and with all that they need. */
  readonly agents?: readonly SessionDefinition[];
  readonly observer?: Observer;
  readonly aroundEffect?: AroundEffect;
  /** Runs on every node before it takes work: the place to `provide` services. May return what undoes it. */
  setUp?(runtime: Runtime): Teardown | Promise<Teardown>;
  /** Runs on every node once sessions can be reached. May return what stops it. */
  start?(runtime: Runtime): Teardown | Promise<Teardown>;
  /** Runs on the node that erased a session, for what it left outside the store. */
  erased?(address: Address, runtime: Runtime): unknown;
  /** Defines an agent that the app's code does not. It must return the same object while the definition stands. */
  define?(address: Address, runtime: Runtime): Promise<SessionDefinition | undefined>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a hook with nothing to undo need not return anything
export type Teardown = void | (() => unknown);

export interface App<Agent extends SessionDefinition = SessionDefinition> {
  readonly agents: readonly Agent[];
  /** The roles that integrations may act in over NATS. */
  readonly natsRoles: readonly string[];
  readonly extensions: readonly Extension[];
}

export function isApp(value: unknown): value is App {
  const { agents, extensions } = (value ?? {}) as Partial<App>;
  return Array.isArray(agents) && Array.isArray(extensions);
}

/** Every definition by name. */
export function catalogOf(definitions: readonly SessionDefinition[]): Map<string, SessionDefinition> {
  const catalog = new Map<string, SessionDefinition>();
  for (const definition of definitions) {
    if ((catalog.get(definition.name) ?? definition) !== definition) {
      throw new DefinitionError(`The app has two agents named "${definition.name}".`);
    }
    catalog.set(definition.name, definition);
  }
  return catalog;
}

/** The named queues that these definitions use. */
export function queuesOf(definitions: Iterable<SessionDefinition>): string[] {
  const effects = [...definitions].flatMap(({ kinds }) =>
    [...kinds.values()].flatMap((kind) => Object.values(kind.effects)),
  );
  return [...new Set(effects.flatMap((effect) => ("pick" in effect ? effect.queues : effect.queue) ?? []))];
}
