import type { Route } from "../actors/commands.ts";
import { isDeadLetter } from "../actors/inbox.ts";
import type { NodeContext } from "../actors/node.ts";
import { type Address, sessionKey } from "../machines/address.ts";
import type { Problem } from "../machines/problem.ts";
import type { DeadLetter } from "../machines/records.ts";
import { subscribers } from "./lists.ts";
import { type TopicEvent, TopicMemory } from "./topic-memory.ts";

/** A topic with more subscribers than this reaches them a slice of this size at a time. */
const SLICE = 32;
/** How many slices of one tenant's large topics are under way on a node at once. */
const SLICES_AT_ONCE = 2;

interface Turns {
  running: number;
  readonly waiting: (() => void)[];
}

/** Takes a topic's events to its memory, and then to each live subscriber. */
export class Topics {
  readonly memory: TopicMemory;
  readonly #node: NodeContext;
  readonly #route: Route;
  readonly #deadLetter: (letter: DeadLetter) => Promise<void>;
  readonly #turnsByTenant = new Map<string, Turns>();

  constructor(node: NodeContext, route: Route, deadLetter: (letter: DeadLetter) => Promise<void>) {
    this.memory = new TopicMemory(node, route);
    this.#node = node;
    this.#route = route;
    this.#deadLetter = deadLetter;
  }

  /** Rejects, once all the others have the event, if a subscriber could not be reached. A retry applies it once. */
  async publish(published: TopicEvent): Promise<{ delivered: number }> {
    const { tenant } = published.caller;
    await this.memory.remember(published);
    let delivered = 0;
    let trouble: unknown;
    const deliver = async (slice: readonly Address[]): Promise<void> => {
      for (const result of await Promise.allSettled(slice.map((address) => this.#deliver(address, published)))) {
        if (result.status === "rejected") trouble ??= result.reason;
        else if (result.value) delivered++;
      }
    };
    for await (const batch of subscribers(this.#node.ports.store, tenant, published.topic)) {
      if (batch.length <= SLICE) await deliver(batch);
      else await Promise.all(slicesOf(batch).map((slice) => this.#inTurn(tenant, () => deliver(slice))));
    }
    if (trouble) throw trouble;
    return { delivered };
  }

  /** Whether the subscriber stored the event. One that is not the sender's, or has no use for it, is passed over. */
  async #deliver(address: Address, published: TopicEvent): Promise<boolean> {
    try {
      await this.#route(sessionKey(address), { op: "event", ...published });
      return true;
    } catch (error) {
      const problem = error as Problem;
      if (problem.retryable || problem.code === "key_conflict") throw problem;
      const message = { ...published, scoped: true } as const;
      const to = { agent: address.agent, session: address.session };
      if (isDeadLetter(message, problem)) await this.#deadLetter({ ...message, to, reason: problem.toJSON() });
      return problem.code === "handler_failed";
    }
  }

  /** Waking thousands of sessions at once would put everyone else's requests behind them. */
  async #inTurn(tenant: string, task: () => Promise<void>): Promise<void> {
    const turns = this.#turnsByTenant.get(tenant) ?? { running: 0, waiting: [] };
    this.#turnsByTenant.set(tenant, turns);
    if (turns.running < SLICES_AT_ONCE) turns.running++;
    else await new Promise<void>((proceed) => turns.waiting.push(proceed));
    try {
      await task();
    } finally {
      const next = turns.waiting.shift();
      if (next) next();
      else if (--turns.running === 0) this.#turnsByTenant.delete(tenant);
    }
  }
}

function slicesOf<T>(list: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(list.length / SLICE) }, (_, at) => list.slice(at * SLICE, (at + 1) * SLICE));
}
