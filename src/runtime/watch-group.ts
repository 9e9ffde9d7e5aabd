import type { Notice, Route } from "../actors/commands.ts";
import { moved } from "../actors/commit-line.ts";
import { restoreState } from "../actors/loading.ts";
import { internal } from "../actors/mailbox.ts";
import type { NodeContext } from "../actors/node.ts";
import { ARCHIVED } from "../actors/transfer.ts";
import { notFound } from "../machines/access.ts";
import { type Address, sessionKey } from "../machines/address.ts";
import type { SessionView } from "../machines/gateway.ts";
import { Problem } from "../machines/problem.ts";
import {
  type Caller,
  type ItemRecord,
  itemNumber,
  type JournalEntry,
  type Origin,
  ROOT,
  rootOf,
} from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";
import type { SessionState } from "../machines/state.ts";
import { upgrade } from "../machines/upgrade.ts";
import { frozen, type Reader } from "../store/reader.ts";
import { Watch, type Watcher } from "./watch.ts";

/** A notice may be lost, so a watched session's head is looked at this often. */
const RECHECK_MS = 3_000;
/** A watcher further behind than this gets a snapshot. */
const MAX_CATCH_UP = 1_000;
const REMEMBERED_ENDS = 64;

/** One session's watchers on this node. They share one subscription and one read of each journal entry. */
export class WatchGroup {
  readonly #node: NodeContext;
  readonly #route: Route;
  readonly #address: Address;
  readonly #definition: SessionDefinition;
  readonly #reader: Reader;
  readonly #emptied: () => void;
  readonly #watches = new Set<Watch>();
  readonly #ended = new Set<string>();
  #state: SessionState | undefined;
  #target = 0;
  #joining = 0;
  #following = false;
  #turn: Promise<unknown>;
  #unsubscribe: (() => void) | undefined;
  #unsubscribeRoot: (() => void) | undefined;
  #checkingRights = false;
  #cancelRecheck: (() => void) | undefined;
  #closed = false;

  constructor(
    node: NodeContext,
    route: Route,
    address: Address,
    definition: SessionDefinition,
    reader: Reader,
    emptied: () => void,
  ) {
    this.#node = node;
    this.#route = route;
    this.#address = address;
    this.#definition = definition;
    this.#reader = reader;
    this.#emptied = emptied;
    this.#turn = node.ports.bus
      .subscribe(reader.slot.key, (notice) => this.#hear(notice as Notice))
      .then((unsubscribe) => {
        this.#unsubscribe = unsubscribe;
        if (this.#closed) unsubscribe();
      })
      .catch(() => this.close(moved()));
    this.#recheckLater();
  }

  get size(): number {
    return this.#watches.size;
  }

  /** `look` returns the caller's view. Resolves with the function that stops watching. */
  async join(
    caller: Caller,
    watcher: Watcher,
    after: number | undefined,
    look: () => Promise<SessionView>,
  ): Promise<() => void> {
    let watch: Watch;
    this.#joining++;
    try {
      const view = await look();
      watch = new Watch(this.#definition, caller, view, watcher);
      await this.#inTurn(() => this.#admit(watch, view, after));
    } finally {
      this.#joining--;
      this.#leave(undefined);
    }
    // Only an owner knows who is streaming; a watcher misses nothing that is committed if this is lost.
    if (this.#state?.head.root.invokes || this.#state?.open.size)
      this.#route(this.#reader.slot.key, { op: "replay" }).catch(() => {});
    return () => this.#leave(watch);
  }

  close(problem: Problem): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#unsubscribe?.();
    this.#unsubscribeRoot?.();
    this.#cancelRecheck?.();
    this.#emptied();
    for (const watch of this.#watches) watch.watcher.end(problem);
    this.#watches.clear();
  }

  async #admit(watch: Watch, view: SessionView, after: number | undefined): Promise<void> {
    this.#target = Math.max(this.#target, view.seq);
    await this.#advance();
    const state = this.#state as SessionState;
    const resumes = after !== undefined && after <= state.head.seq && state.head.seq - after <= MAX_CATCH_UP;
    const entries = await this.#reader.range(resumes ? after : view.seq, state.head.seq, "items");
    await this.#followRoot(state.origin);
    const outdated = watch.outdated(await this.#reader.withMembers(state.origin));
    if (this.#closed) throw moved();
    if (outdated) throw outdated;
    const changed = this.#latest(entries);
    if (after !== undefined) watch.watcher.frame({ type: "reset" });
    if (resumes) watch.resume(state, view, changed);
    else watch.snapshot(state, view, changed);
    this.#watches.add(watch);
  }

  #leave(watch: Watch | undefined): void {
    if (watch) this.#watches.delete(watch);
    if (this.#watches.size === 0 && this.#joining === 0) this.close(moved());
  }

  #hear(notice: Notice): void {
    if ("erased" in notice) this.close(notFound());
    else if ("seq" in notice) this.#follow(notice.seq);
    else if (!this.#ended.has(notice.effect)) for (const watch of this.#watches) watch.tokens(notice);
  }

  #follow(seq: number): void {
    this.#target = Math.max(this.#target, seq);
    if (this.#following || !this.#state) return;
    this.#following = true;
    this.#inBackground(() => {
      this.#following = false;
      return this.#advance();
    });
  }

  async #advance(): Promise<void> {
    this.#state ??= await this.#load();
    while (this.#state.head.seq < this.#target && !this.#closed) {
      const state: SessionState = this.#state;
      const entries = await this.#reader.range(state.head.seq, Math.min(this.#target, state.head.seq + MAX_CATCH_UP));
      const changed = this.#latest(entries);
      const before = await this.#previous(state, entries);
      // Only the head knows of unknown outcomes and failed events, and they are rare.
      const troubled = entries.some(
        ({ event, error }) => error !== undefined || /^effect\.(error|lost)$/.test(event.type),
      );
      const pending =
        troubled || state.faults.size > 0 || [...state.effects.values()].some(({ unknown }) => unknown)
          ? await this.#load()
          : undefined;
      this.#absorb(state, entries, changed, pending);
      const ended = entries.flatMap((entry) => entry.ended ?? []);
      for (const id of ended) this.#ended.add(id);
      for (const id of this.#ended) if (this.#ended.size > REMEMBERED_ENDS) this.#ended.delete(id);
      if (rootOf(state.origin) || entries.some((entry) => entry.origin)) await this.#checkRights();
      for (const watch of this.#watches) watch.change(state, changed, before, ended);
    }
  }

  /** Ends the watch of everyone whose roles in the session are no longer those that they began with. */
  async #checkRights(): Promise<void> {
    const origin = await this.#reader.withMembers((this.#state as SessionState).origin);
    for (const watch of this.#watches) {
      const outdated = watch.outdated(origin);
      if (!outdated) continue;
      watch.watcher.end(outdated);
      this.#leave(watch);
    }
  }

  /** A child's members change in its root, with no commit of the child's own, so its watchers listen there too. */
  async #followRoot(origin: Origin): Promise<void> {
    const root = rootOf(origin);
    if (!root || this.#unsubscribeRoot) return;
    const channel = sessionKey({ ...root, tenant: this.#address.tenant });
    this.#unsubscribeRoot = await this.#node.ports.bus
      .subscribe(channel, (notice) => "effect" in (notice as Notice) || this.#rootChanged())
      .catch(() => Promise.reject(moved()));
    if (this.#closed) this.#unsubscribeRoot?.();
  }

  #rootChanged(): void {
    if (this.#checkingRights) return;
    this.#checkingRights = true;
    this.#inBackground(() => {
      this.#checkingRights = false;
      return this.#checkRights();
    });
  }

  #inBackground(task: () => Promise<void>): void {
    this.#inTurn(task).catch((error: unknown) => this.close(error instanceof Problem ? error : internal(error)));
  }

  #absorb(
    state: SessionState,
    entries: JournalEntry[],
    changed: ItemRecord[],
    pending: SessionState | undefined,
  ): void {
    const root = entries.flatMap(({ items = [] }) => items).findLast(({ id }) => id === ROOT);
    for (const item of changed) state.put(item);
    state.head = {
      ...state.head,
      seq: (entries.at(-1) as JournalEntry).seq,
      root: root ? upgrade(this.#definition, frozen(root)) : state.head.root,
    };
    state.origin = entries.findLast((entry) => entry.origin)?.origin ?? state.origin;
    if (!pending) return;
    state.effects.clear();
    state.faults.clear();
    for (const [id, effect] of pending.effects) state.effects.set(id, effect);
    for (const [id, fault] of pending.faults) state.faults.set(id, fault);
  }

  #latest(entries: JournalEntry[]): ItemRecord[] {
    const latest = new Map(entries.flatMap(({ items = [] }) => items).map((item) => [item.id, item]));
    latest.delete(ROOT);
    return [...latest.values()]
      .map((item) => upgrade(this.#definition, frozen(item)))
      .sort((a, b) => itemNumber(a.id) - itemNumber(b.id));
  }

  /** The versions that the watchers last saw of the items that these entries change. */
  async #previous(state: SessionState, entries: JournalEntry[]): Promise<ItemRecord[]> {
    const earlier = entries
      .flatMap(({ items = [] }) => items)
      .filter(({ id, was }) => id !== ROOT && was !== undefined && was <= state.head.seq);
    const closed = earlier.filter(({ id }) => !state.open.has(id)).map(({ id, was }) => [id, was as number] as const);
    const loaded = closed.length > 0 ? await this.#reader.versions(closed) : [];
    return [
      ...earlier.flatMap(({ id }) => state.open.get(id) ?? []),
      ...loaded.map((item) => upgrade(this.#definition, item)),
    ];
  }

  async #load(): Promise<SessionState> {
    const { records } = await this.#reader.hot();
    // Its open items are in the archive. Watching anew brings it back.
    if (records.has(ARCHIVED)) throw moved();
    const state = restoreState(this.#definition, this.#address, await this.#reader.parse(records));
    if (!state) throw notFound();
    return state;
  }

  #recheckLater(): void {
    this.#cancelRecheck = this.#node.clock.after(RECHECK_MS, async () => {
      const known = this.#state?.head.seq ?? 0;
      const seq = await this.#reader.outline().then(
        (stored) => stored?.head.seq ?? 0,
        () => known,
      );
      if (this.#closed) return;
      if (seq < known) return this.close(seq === 0 ? notFound() : moved());
      if (seq > known) this.#follow(seq);
      if (this.#unsubscribeRoot) this.#rootChanged();
      this.#recheckLater();
    });
  }

  #inTurn<T>(task: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(task);
    this.#turn = result.catch(() => {});
    return result;
  }
}
