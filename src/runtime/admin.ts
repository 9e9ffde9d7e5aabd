import type { Route } from "../actors/commands.ts";
import { inboxOf, numbered } from "../actors/loading.ts";
import type { NodeContext, Observer } from "../actors/node.ts";
import type { SessionDump } from "../actors/transfer.ts";
import { notFound } from "../machines/access.ts";
import { type Address, sessionKey } from "../machines/address.ts";
import type { Peeked, Service } from "../machines/gateway.ts";
import { itemOfKey, prefixes } from "../machines/index-keys.ts";
import {
  type FaultRecord,
  type Head,
  type ItemRecord,
  itemNumber,
  type Origin,
  type Sender,
  stateName,
} from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { upgrade } from "../machines/upgrade.ts";
import { HEAD, ORIGIN, Reader, storeUnavailable } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import type { StoreUsage } from "../store/usage.ts";
import { keyBatches } from "./lists.ts";
import { TopicMemory } from "./topic-memory.ts";

const KEYS_PER_READ = 256;

/** Gives an effect the node's `Admin`: `context.runtime.require(adminService)`. */
export const adminService: Service<Admin> = { name: "admin" };

/** What the app's own code can do with any session's records. Nothing here checks access. */
export class Admin {
  readonly #node: NodeContext;
  readonly #route: Route;
  readonly #topics: TopicMemory;
  readonly #observers: Observer[];
  readonly #afterErase: (address: Address) => Promise<void>;

  constructor(node: NodeContext, route: Route, observers: Observer[], afterErase: (address: Address) => Promise<void>) {
    this.#node = node;
    this.#route = route;
    this.#observers = observers;
    this.#afterErase = afterErase;
    this.#topics = new TopicMemory(node, route);
  }

  /** Reads committed state straight from the store, without waking the session. `open` names a kind of item. */
  async peek(address: Address, { open }: { readonly open?: string } = {}): Promise<Peeked | undefined> {
    const reader = this.reader(address);
    const hot = await reader.hot(open === undefined ? [HEAD, ORIGIN] : undefined);
    const records = await reader.parse(hot.records);
    const head = records.get(HEAD) as Head | undefined;
    if (!head) return undefined;
    const definition = await this.definitionOf(address);
    const { value, data } = upgrade(definition, head.root);
    const peeked = { seq: head.seq, value, state: data, input: (records.get(ORIGIN) as Origin).input };
    if (open === undefined) return peeked;
    const items = numbered<ItemRecord>(records, "i")
      .filter(({ kind }) => kind === open)
      .sort((a, b) => itemNumber(a.id) - itemNumber(b.id))
      .map((stored) => upgrade(definition, stored))
      .map((item) => ({ id: item.id, state: stateName(item.value), data: item.data }));
    const waiting = [...numbered<FaultRecord>(records, "f"), ...inboxOf(records).map(([, { event }]) => event)];
    return { ...peeked, items, unapplied: waiting.map(({ type }) => type) };
  }

  /** Loads a session, so that its `onWake` runs, and does what is due in it. */
  async wake(address: Address): Promise<void> {
    await this.#route(sessionKey(address), { op: "tick" });
  }

  /** The sessions of every tenant that have an entry in a list, for any role. A session may come more than once. */
  async *listedIn(list: string): AsyncGenerator<Address> {
    for await (const tenant of this.tenants()) {
      for await (const key of this.keysUnder(prefixes.anyList(tenant, list))) {
        const { agent, session } = itemOfKey(key);
        yield { tenant, agent, session };
      }
    }
  }

  /** Every tenant that has a session. */
  async *tenants(): AsyncGenerator<string> {
    for (let after: string | undefined; ; ) {
      const [key] = await this.indexKeys("", after, 1);
      if (key === undefined) return;
      const part = key.slice(0, key.indexOf("/"));
      yield decodeURIComponent(part);
      // "0" is the character after "/", so this passes over all of the tenant's keys.
      after = `${part}0`;
    }
  }

  /** Every key of the index that starts with `prefix`, in order. */
  async *keysUnder(prefix: string): AsyncGenerator<string> {
    for await (const keys of keyBatches(this.#node.ports.store, prefix, KEYS_PER_READ)) yield* keys;
  }

  /** Puts something on a session's record that no handler sees, such as who exported it. */
  async note(address: Address, type: `audit.${string}`, sender: Sender, data?: unknown): Promise<void> {
    await this.#route(sessionKey(address), {
      op: "note",
      event: { type, sender: { sub: sender.sub, roles: sender.roles }, data },
    });
  }

  /** The whole session as JSON. */
  dump(address: Address): Promise<SessionDump> {
    return this.#route(sessionKey(address), { op: "dump" });
  }

  /** Creates a session from a dump. Its pending effects carry on. */
  async restore(address: Address, dump: SessionDump): Promise<void> {
    await this.#route(sessionKey(address), { op: "restore", dump });
  }

  /**
   * Removes every record and index entry of a session, its copy in the archive, and what its topics remember.
   * `seq` is the position that it must still have.
   */
  async erase(address: Address, seq?: number): Promise<void> {
    await this.#topics.forgetAround(await this.dump(address));
    await this.#route(sessionKey(address), { op: "erase", seq });
    await this.#afterErase(address);
  }

  /** Erases the events that a topic remembers. A later subscriber is told that it could not catch up on them. */
  forgetTopic(tenant: string, topic: string): Promise<void> {
    return this.#topics.forget(tenant, topic, Number.POSITIVE_INFINITY);
  }

  /** Like `forgetTopic`, for every hour of any topic in which this person sent an event. */
  forgetTopicEventsFrom(tenant: string, sub: string): Promise<void> {
    return this.#topics.forgetSender(tenant, sub);
  }

  /** Moves a session's records to the archive, unless it has moved past `seq` or has work in flight. */
  archive(address: Address, seq: number): Promise<boolean> {
    return this.#route(sessionKey(address), { op: "archive", seq });
  }

  /** Reads a session's committed records. */
  reader(address: Address): Reader {
    const { store, ownership } = this.#node.ports;
    return new Reader(store, slotOf(sessionKey(address), ownership.shards), ownership.shards);
  }

  /** Up to `limit` keys of the index that start with `prefix`, in order, from the first that follows `after`. */
  async indexKeys(prefix: string, after: string | undefined, limit: number): Promise<string[]> {
    const rows = await this.#node.ports.store
      .scan(prefix, after, limit)
      .catch(() => Promise.reject(storeUnavailable()));
    return rows.map(([key]) => key);
  }

  /** How full the store is. Undefined when it has no known limit. */
  async storeUsage(): Promise<StoreUsage | undefined> {
    return this.#node.ports.store.usage?.();
  }

  /** Tells the observer of everything that this node commits from now on. */
  observe(observer: Observer): void {
    this.#observers.push(observer);
  }

  async definitionOf(address: Address): Promise<SessionDefinition> {
    const definition = await this.#node.definition(address);
    if (!definition) throw notFound("agent");
    return definition;
  }
}
