import type { Clock } from "../actors/clock.ts";
import {
  type Answer,
  type Command,
  type CommandOf,
  callerKey,
  type Look,
  type Route,
  runtimeKey,
} from "../actors/commands.ts";
import { deadLetterSend } from "../actors/inbox.ts";
import type { Logger, NodeContext } from "../actors/node.ts";
import { pageSize, viewerIn } from "../actors/pages.ts";
import { ARCHIVED } from "../actors/transfer.ts";
import { holdsAny, notFound } from "../machines/access.ts";
import { type Address, addressFor, checkName, type SessionRef, sessionKey } from "../machines/address.ts";
import type {
  Gateway,
  ListEntry,
  ListOptions,
  Page,
  Receipt,
  SendOptions,
  Service,
  SessionQuery,
  SessionSummary,
  SessionView,
  ViewOptions,
} from "../machines/gateway.ts";
import { Problem } from "../machines/problem.ts";
import type {
  Caller,
  DeadLetter,
  EventInput,
  Head,
  InboxRecord,
  JournalEntry,
  Origin,
  Sender,
  SendRecord,
} from "../machines/records.ts";
import { BUILT_IN_ROLES, type SessionDefinition } from "../machines/session.ts";
import { outline } from "../machines/view.ts";
import type { Reader } from "../store/reader.ts";
import type { Admin } from "./admin.ts";
import type { LoadShedder } from "./admission/load-shedder.ts";
import type { RateLimiter } from "./admission/rate-limits.ts";
import { checkEvent, checkStart, checkTopicEvent } from "./checks.ts";
import { viewAt } from "./history.ts";
import { listEntries, listSessions, type Source } from "./lists.ts";
import { afterScreening, screeningService } from "./screening.ts";
import { Services } from "./services.ts";
import type { TopicEvent } from "./topic-memory.ts";
import { Topics } from "./topics.ts";
import type { Watcher } from "./watch.ts";
import { WatchGroup } from "./watch-group.ts";

/** Shorter than the 60 seconds after which common proxies give up on a request. */
export const SETTLE_MS = 50_000;

/** Provide it to extend a wait to work that other sessions do for this one. `own` waits for the session alone. */
export const settlingService: Service<(address: Address, own: () => Promise<SessionView>) => Promise<SessionView>> = {
  name: "settling",
};

type EventCommand = CommandOf<"event">;

/** What callers can ask of sessions. Each method checks its input and takes it to the owner or the store. */
export abstract class Sessions implements Gateway {
  abstract readonly admin: Admin;
  abstract readonly clock: Clock;
  abstract readonly logger: Logger;
  protected abstract readonly context: NodeContext;
  protected abstract readonly route: Route;
  protected abstract readonly rateLimiter: RateLimiter;
  /** The definitions in the app's code, by name. */
  abstract readonly definitions: ReadonlyMap<string, SessionDefinition>;
  abstract readonly admission: LoadShedder;
  readonly #watchGroups = new Map<string, WatchGroup>();
  /** Made on first use, since `context` is set only by the subclass. */
  #madeTopics: Topics | undefined;
  protected readonly services = new Services();

  async start(caller: Caller, to: SessionRef, input?: unknown): Promise<Receipt> {
    return this.#enter(caller, to, { op: "event", caller, start: checkStart(caller, { input }) });
  }

  async send(caller: Caller, to: SessionRef, event: EventInput, options: SendOptions = {}): Promise<Receipt> {
    return this.#enter(caller, to, eventCommand(caller, event, options));
  }

  async ask(caller: Caller, to: SessionRef, event: EventInput, options: SendOptions & Page = {}): Promise<SessionView> {
    const page = { limit: pageSize(options.limit) };
    const look = { page, settleMs: SETTLE_MS };
    const { view } = await this.#enter(caller, to, eventCommand(caller, event, options, look));
    return this.#settled(caller, to, page, view);
  }

  /** The caller's view once no effect is in flight, or after 50 seconds. */
  async settled(caller: Caller, of: SessionRef, page: Page = {}): Promise<SessionView> {
    return this.#settled(caller, of, page, undefined);
  }

  async publish(
    caller: Caller,
    topic: string,
    event: EventInput,
    options: SendOptions = {},
  ): Promise<{ delivered: number }> {
    const refusal = caller.system ? undefined : this.rateLimiter.take(caller);
    if (refusal) throw refusal;
    return this.#topics.publish(this.#topicEvent(caller, topic, event, options));
  }

  /** The first half of `publish`, for an integration that takes the event to the subscribers' inboxes itself. */
  async rememberTopicEvent(caller: Caller, topic: string, event: EventInput, options: SendOptions): Promise<void> {
    await this.#topics.memory.remember(this.#topicEvent(caller, topic, event, options));
  }

  /**
   * Stores an integration's message in a session's inbox, and runs none of the app's handlers before it is stored.
   * A message that the session then refuses becomes a dead letter.
   */
  async enqueue(
    caller: Caller,
    to: SessionRef,
    event: EventInput,
    { key, source, start, topic, trace, label }: Omit<InboxRecord, "caller" | "event" | "scoped">,
  ): Promise<void> {
    const message = { caller, event: checkEvent(event), key: checkName("idempotency key", key), source, topic, trace };
    await this.#screened(to, { ...message, start: checkStart(caller, start), label }, (checked) =>
      this.#command(caller, to, { op: "enqueue", message: checked }),
    );
  }

  /** Puts a message that can never apply on the operators' list. */
  async deadLetter(letter: DeadLetter): Promise<void> {
    await this.deliver({ ...deadLetterSend(letter), seq: 0 });
  }

  async view(caller: Caller, of: SessionRef, options: ViewOptions = {}): Promise<SessionView> {
    const { as, at, before, limit } = options;
    const page = { before, limit };
    const view =
      at === undefined
        ? this.#command(caller, of, { op: "view", caller, page, as })
        : this.#viewAt(caller, of, at, options);
    return this.#audited(caller, of, { what: "view", as, at }, view);
  }

  async journal(
    caller: Caller,
    of: SessionRef,
    options: { after?: number; limit?: number } = {},
  ): Promise<JournalEntry[]> {
    const { head, reader } = await this.#history(caller, of, undefined);
    const after = Math.min(Math.max(0, Math.floor(options.after ?? 0)), head.seq);
    const entries = reader.range(after, Math.min(head.seq, after + pageSize(options.limit)));
    if (!caller.system && !caller.roles.includes("auditor")) return (await entries).map(outline);
    return this.#audited(caller, of, { what: "journal", after }, entries);
  }

  /** Follows the caller's view: from a snapshot, or from a position seen before. Resolves with its stop function. */
  async watch(
    caller: Caller,
    of: SessionRef,
    watcher: Watcher,
    options: { readonly after?: number } = {},
  ): Promise<() => void> {
    const address = addressFor(caller, of);
    const definition = await this.definitionOf(address);
    const reader = this.admin.reader(address);
    const { key } = reader.slot;
    const group =
      this.#watchGroups.get(key) ??
      new WatchGroup(this.context, this.route, address, definition, reader, () => this.#watchGroups.delete(key));
    this.#watchGroups.set(key, group);
    return group.join(caller, watcher, options.after, () => this.view(caller, of));
  }

  async sessions(
    caller: Caller,
    agent: string,
    query: SessionQuery = {},
  ): Promise<{ sessions: SessionSummary[]; next?: string }> {
    if (query.prefix) checkName("prefix", query.prefix);
    return listSessions(
      this.#source,
      await this.definitionOf({ tenant: caller.tenant, agent, session: "" }),
      caller,
      query,
    );
  }

  async list(
    caller: Caller,
    list: string,
    options: ListOptions = {},
  ): Promise<{ entries: ListEntry[]; next?: string }> {
    return listEntries(this.#source, caller, checkName("list", list), options);
  }

  use<T>(service: Service<T>): T | undefined {
    return this.services.use(service);
  }

  require<T>(service: Service<T>): T {
    return this.services.require(service);
  }

  /** The definition that runs a session, whether the app's code or an extension gives it. */
  definitionOf(address: Address): Promise<SessionDefinition> {
    return this.admin.definitionOf(address);
  }

  protected get watcherCount(): number {
    return [...this.#watchGroups.values()].reduce((count, group) => count + group.size, 0);
  }

  protected endWatches(problem: Problem): void {
    for (const group of [...this.#watchGroups.values()]) group.close(problem);
  }

  protected async deliver(send: SendRecord): Promise<unknown> {
    const { as: caller, to, event, start, catchUpFrom } = send;
    if ("topic" in to && catchUpFrom !== undefined)
      return this.#topics.memory.since(caller.tenant, to.topic, catchUpFrom);
    const trace = this.context.observers.reduce((known, observer) => observer.send?.(send) ?? known, send.trace);
    const key = runtimeKey(send.key);
    return "topic" in to
      ? this.#topics.publish({ caller, topic: to.topic, event, key, trace })
      : this.#command(caller, to, { op: "event", caller, event, key, start, trace });
  }

  get #topics(): Topics {
    this.#madeTopics ??= new Topics(this.context, this.route, (letter) => this.deadLetter(letter));
    return this.#madeTopics;
  }

  #topicEvent(caller: Caller, topic: string, event: EventInput, options: SendOptions): TopicEvent {
    checkTopicEvent(this.definitions.values(), caller, event);
    const { key = runtimeKey(this.context.token()), trace } = eventCommand(caller, event, options);
    return { caller, topic: checkName("topic", topic), event: checkEvent(event), key, trace };
  }

  get #source(): Source {
    return {
      store: this.context.ports.store,
      reader: (address) => this.admin.reader(address),
      definition: async (address) => this.context.definition(address),
    };
  }

  /** The app's own events finish work that is already under way, so they are never turned away. */
  #enter(caller: Caller, to: SessionRef, command: EventCommand): Promise<Answer<EventCommand>> {
    const refusal = caller.system ? undefined : (this.admission.refusal() ?? this.rateLimiter.take(caller));
    if (refusal) throw refusal;
    return this.admission.count(this.#screened(to, command, (checked) => this.#command(caller, to, checked)));
  }

  #screened<Request extends Parameters<typeof afterScreening>[2], Result>(
    to: SessionRef,
    request: Request,
    deliver: (request: Request) => Promise<Result>,
  ): Promise<Result> {
    return afterScreening(this.use(screeningService), () => addressFor(request.caller, to), request, deliver);
  }

  #settled(caller: Caller, of: SessionRef, page: Page, first: SessionView | undefined): Promise<SessionView> {
    let atHand = first;
    const own = (): Promise<SessionView> => {
      const view = atHand;
      atHand = undefined;
      if (view) return Promise.resolve(view);
      return this.admission.count(this.#command(caller, of, { op: "view", caller, page, settleMs: SETTLE_MS }));
    };
    const around = this.use(settlingService);
    return this.#audited(caller, of, { what: "view" }, around ? around(addressFor(caller, of), own) : own());
  }

  #command<C extends Command>(caller: Caller, to: SessionRef, command: C): Promise<Answer<C>> {
    const address = addressFor(caller, to);
    if (this.definitions.has(to.agent)) return this.route(sessionKey(address), command);
    return this.definitionOf(address).then(() => this.route(sessionKey(address), command));
  }

  async #history(
    caller: Caller,
    of: SessionRef,
    as: string | undefined,
  ): Promise<{ definition: SessionDefinition; reader: Reader; head: Head; origin: Origin; viewer: Sender }> {
    const address = addressFor(caller, of);
    const definition = await this.definitionOf(address);
    const reader = this.admin.reader(address);
    const stored = await reader.outline();
    if (!stored) throw notFound();
    const viewer = viewerIn(definition, stored.origin, caller, as);
    if (!caller.system && !holdsAny(caller, BUILT_IN_ROLES))
      throw new Problem("forbidden", "Only operators and auditors can read history.");
    if ((await reader.hot([ARCHIVED])).records.size > 0) await this.route(reader.slot.key, { op: "tick" });
    return { definition, reader, ...stored, viewer };
  }

  async #viewAt(caller: Caller, of: SessionRef, at: number, options: ViewOptions): Promise<SessionView> {
    const { definition, reader, head, viewer } = await this.#history(caller, of, options.as);
    if (!Number.isInteger(at) || at < 1 || at > head.seq)
      throw new Problem("invalid_request", `\`at\` must be from 1 to ${head.seq}.`);
    return viewAt(definition, reader, viewer, at, options);
  }

  /** What an auditor reads leaves only once the read is on record. */
  #audited<T>(caller: Caller, of: SessionRef, what: object, reading: Promise<T>): Promise<T> {
    if (caller.system || !caller.roles.includes("auditor")) return reading;
    return reading.then(async (result) => {
      await this.admin.note(addressFor(caller, of), "audit.read", caller, what);
      return result;
    });
  }
}

function eventCommand(
  caller: Caller,
  event: EventInput,
  { key, source, start, trace }: SendOptions,
  look?: Look,
): EventCommand {
  const scoped = key === undefined ? undefined : callerKey(caller, checkName("idempotency key", key), source);
  return { op: "event", caller, event: checkEvent(event), key: scoped, start: checkStart(caller, start), trace, look };
}
