import type { Observer } from "../actors/node.ts";
import type { AroundEffect } from "../effects/job.ts";
import type { Address } from "../machines/address.ts";
import type { Service } from "../machines/gateway.ts";
import { DefinitionError } from "../machines/problem.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { Blobs } from "../store/blobs/blobs.ts";

/** The part of an `Extension` that a node runs, whether or not it serves HTTP. `Node` is the `Runtime`. */
export interface ExtensionFor<Node> {
  /** No two extensions of an app may share a name. Troupe's own names start with `troupe.`. */
  readonly name: string;
  /** The extensions whose services this one uses. They are added to the app, and set up first. */
  readonly requires?: readonly ExtensionFor<Node>[];
  readonly sessions?: readonly SessionDefinition[];
  /** Agents that `defineApp` serves as the app's own, under its policy and with all that they need. */
  readonly agents?: readonly SessionDefinition[];
  readonly observer?: Observer;
  readonly aroundEffect?: AroundEffect;
  /** Runs on every node before it takes work, and provides the extension's services. May return what undoes that. */
  setUp?(runtime: Node, provide: Provide): Teardown | Promise<Teardown>;
  /** Runs on every node once sessions can be reached. May return what stops it. */
  start?(runtime: Node): Teardown | Promise<Teardown>;
  /** Runs on the node that erased a session, for what it left outside the store. */
  erased?(address: Address, runtime: Node): unknown;
  /** Defines an agent that the app's code does not. It must return the same object while the definition stands. */
  define?(address: Address, runtime: Node): Promise<SessionDefinition | undefined>;
}

/** Gives a service its value on this node. Routes, effects and other extensions get it with `runtime.require`. */
export type Provide = <T>(service: Service<T>, value: T) => void;

// biome-ignore lint/suspicious/noConfusingVoidType: a hook with nothing to undo need not return anything
export type Teardown = void | (() => unknown);

export interface AppFor<Node, Agent extends SessionDefinition> {
  readonly agents: readonly Agent[];
  /** The roles that integrations may act in over NATS. */
  readonly natsRoles: readonly string[];
  readonly extensions: readonly ExtensionFor<Node>[];
  /** Where uploads and large values are kept. With none, they are in the store. */
  readonly blobs?: Blobs;
}

/** Each extension once, after those that it requires. */
export function inSetUpOrder<E extends { readonly name: string; readonly requires?: readonly E[] }>(
  extensions: readonly E[],
): E[] {
  const byName = new Map<string, E>();
  const ordered: E[] = [];
  const add = (extension: E): void => {
    if (typeof extension?.name !== "string" || extension.name === "")
      throw new DefinitionError("Each of an app's `extensions` must be an object with a `name`.");
    const known = byName.get(extension.name);
    if (known === extension) return;
    if (known) throw new DefinitionError(`The app has two extensions named "${extension.name}". Rename one.`);
    byName.set(extension.name, extension);
    for (const required of extension.requires ?? []) add(required);
    ordered.push(extension);
  };
  for (const extension of extensions) add(extension);
  return ordered;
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
