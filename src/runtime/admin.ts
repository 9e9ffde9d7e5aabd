import type { Route } from "../actors/commands.ts";
import type { NodeContext, Observer } from "../actors/node.ts";
import type { SessionDump } from "../actors/transfer.ts";
import { notFound } from "../machines/access.ts";
import { type Address, sessionKey } from "../machines/address.ts";
import type { Peeked, Service } from "../machines/gateway.ts";
import type { Sender } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { upgrade } from "../machines/upgrade.ts";
import { Reader, storeUnavailable } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import type { StoreUsage } from "../store/usage.ts";

/** Gives an effect the node's `Admin`: `context.runtime.require(adminService)`. */
export const adminService: Service<Admin> = { name: "admin" };

/** What the app's own code can do with any session's records. Nothing here checks access. */
export class Admin {
  readonly #node: NodeContext;
  readonly #route: Route;
  readonly #observers: Observer[];
  readonly #afterErase: (address: Address) => Promise<void>;

  constructor(node: NodeContext, route: Route, observers: Observer[], afterErase: (address: Address) => Promise<void>) {
    this.#node = node;
    this.#route = route;
    this.#observers = observers;
    this.#afterErase = afterErase;
  }

  /** Reads committed state straight from the store, without waking the session. */
  async peek(address: Address): Promise<Peeked | undefined> {
    const stored = await this.reader(address).outline();
    if (!stored) return undefined;
    const { value, data } = upgrade(await this.definitionOf(address), stored.head.root);
    return { seq: stored.head.seq, value, state: data, input: stored.origin.input };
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

  /** Removes every record and index entry of a session, and its copy in the archive. `seq` is the position that it must still have. */
  async erase(address: Address, seq?: number): Promise<void> {
    await this.#route(sessionKey(address), { op: "erase", seq });
    await this.#afterErase(address);
  }

  /** Moves a session's records to the archive, unless it has moved past `seq` or has work in flight. */
  archive(address: Address, seq: number): Promise<boolean> {
    return this.#route(sessionKey(address), { op: "archive", seq });
  }

  /** Reads a session's committed records. */
  reader(address: Address): Reader {
    const { store, ownership } = this.#node.ports;
    return new Reader(store, slotOf(sessionKey(address), ownership.shards));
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
