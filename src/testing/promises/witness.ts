import {
  type Address,
  type App,
  type Caller,
  EffectError,
  type EventInput,
  type Extension,
  type JournalEntry,
  messageOf,
  Problem,
  type Service,
  type SessionView,
} from "../../agent/engine.ts";
import type { Feature, ToolInvocation, Turn as TurnInFlight } from "../../agent/feature.ts";
import type { ModelReply } from "../../agent/models/model.ts";
import { addressOf, sessionKey } from "../../machines/address.ts";
import { type Origin, ROOT, stateName } from "../../machines/records.ts";
import { Reader } from "../../store/reader.ts";
import type { Store } from "../../store/store.ts";
import {
  type Action,
  type History,
  type Item,
  type ItemLinks,
  type Moment,
  type Request,
  type Session,
  type Turn,
  textOf,
} from "./history.ts";

const witnessService: Service<Witness> = { name: "witness" };

/** As an agent's last feature, it sees exactly what the model and the tools are given. */
export const witnessFeature: Feature = {
  name: "witness",
  aroundTurn: (turn, next) => turn.context.runtime.use(witnessService)?.turn(turn, next) ?? next(turn),
  aroundTool: (call, next, phase) => call.context.runtime.use(witnessService)?.tool(call, next, phase) ?? next(call),
};

/** Writes down the history of one story. It changes nothing in the runtime. */
export class Witness {
  readonly history: History = { sessions: [], requests: [], readings: [], actions: [], deploys: [] };
  /** Give it to each node, for `witnessFeature` to find this witness. */
  readonly extension: Extension = { name: "troupe.witness", setUp: (_, provide) => provide(witnessService, this) };
  readonly #sessions = new Map<string, Session>();
  /** How far each live session's journal has been read. */
  readonly #positions = new Map<string, number>();
  readonly #delegations = new Map<string, NonNullable<Session["parent"]>>();
  readonly #clock: { readonly now: number };
  #moment = 0;

  constructor(clock: { readonly now: number }) {
    this.#clock = clock;
  }

  now(): Moment {
    return ++this.#moment;
  }

  /** The latest session that had this address. */
  session(address: Address): Session | undefined {
    return this.#sessions.get(sessionKey(address));
  }

  deployed(app: App): void {
    this.history.deploys.push({ at: this.now(), app });
  }

  /** Records what a person was shown, some time after `since`. */
  shown(by: Caller, address: Address | undefined, content: unknown, since: Moment): void {
    const session = address && this.session(address);
    this.history.readings.push({ by, since, at: this.now(), session, text: textOf(content) });
  }

  /** Records one try of a request. `view` is what its sender was looking at. */
  async request<T>(
    { by, to, event, view }: { by: Caller; to: Address | { topic: string }; event: EventInput; view?: SessionView },
    send: () => Promise<T>,
  ): Promise<T> {
    const shown = view?.items.find(({ id, kind }) => id === event.item && kind === "approval")
      ?.view as Request["shown"];
    const earlier = this.#firstTries.get(event) ?? { sentAt: this.now(), sentAtMs: this.#clock.now };
    this.#firstTries.set(event, earlier);
    const answered = (refusal?: string): void => {
      // An event whose handler failed is stored all the same.
      const accepted = refusal === undefined || refusal === "handler_failed";
      const target = "topic" in to ? to : { session: this.session(to) };
      this.history.requests.push({
        by,
        event,
        shown,
        accepted,
        refusal,
        ...earlier,
        ...target,
        answeredAt: this.now(),
      });
      this.#firstTries.delete(event);
    };
    try {
      const answer = await send();
      answered();
      return answer;
    } catch (error) {
      this.shown(by, undefined, messageOf(error), earlier.sentAt);
      if (error instanceof Problem && !error.retryable) answered(error.code);
      throw error;
    }
  }

  /** A try that a crash cut off may have been stored, so a request counts from its first try. */
  readonly #firstTries = new WeakMap<EventInput, Pick<Request, "sentAt" | "sentAtMs">>();

  /** Reads what a commit added. It reads the store, since a node that crashes tells nobody of its last commit. */
  async stored(store: Store, key: string): Promise<void> {
    const address = addressOf(key);
    if (address.agent.startsWith("_")) return;
    const reader = new Reader(store, { key, shard: 0 });
    const outline = await reader.outline();
    const position = this.#positions.get(key);
    if (!outline) {
      if (this.#positions.delete(key)) (this.#sessions.get(key) as Session).erasedAt = this.now();
      return;
    }
    const { head, origin } = outline;
    if (head.seq === position) return;
    const session = (position !== undefined && this.#sessions.get(key)) || this.#created(address, origin);
    this.#positions.set(key, head.seq);
    session.state = stateName(head.root.value);
    if (String(session.members.at(-1)?.subs) !== String(origin.members))
      session.members.push({ at: this.now(), subs: origin.members });
    for (const entry of await reader.range(position ?? origin.fork?.at ?? 0, head.seq)) this.#applied(session, entry);
  }

  async turn(turn: TurnInFlight, next: (turn: TurnInFlight) => Promise<ModelReply>): Promise<ModelReply> {
    const { context, instructions, blocks, tools } = turn;
    const messages = blocks.flatMap((block) => block.messages);
    const record: Turn = {
      id: context.turn,
      run: context.run,
      at: this.now(),
      instructions,
      messages,
      hasTools: tools.length > 0,
    };
    this.session(context.address)?.turns.push(record);
    const reply = await next(turn);
    record.called = reply.toolCalls?.map(({ name }) => name) ?? [];
    return reply;
  }

  async tool(call: ToolInvocation, next: (call: ToolInvocation) => Promise<unknown>, phase: string): Promise<unknown> {
    const { name, tool, input, trigger, context } = call;
    const { actions } = this.history;
    const session = this.session(context.address) as Session;
    const key = context.idempotencyKey;
    if (phase === "reconcile") for (const action of actions) action.reconciled ||= action.key === key;
    if (phase !== "run") return next(call);
    const effect = (tool.run && tool.effect) ?? "once";
    const starts = session.starts.get(context.effect);
    // An attempt that the tool refused has not happened, so the next has a start of its own, unless a crash hid the refusal.
    const earlier = actions.findLast((action) => action.key === key);
    const startedAt = starts?.find((at) => earlier?.outcome !== "refused" || at > earlier.at) ?? earlier?.startedAt;
    const action: Action = {
      session,
      call: context.item,
      name,
      tool,
      input,
      effect,
      trigger,
      key,
      caller: context.caller,
      startedAt,
      at: this.now(),
      atMs: this.#clock.now,
    };
    actions.push(action);
    try {
      const output = await next(call);
      action.outcome = "returned";
      return output;
    } catch (error) {
      action.outcome = error instanceof EffectError ? "refused" : "threw";
      throw error;
    }
  }

  #created(address: Address, { by, input, fork }: Origin): Session {
    const key = sessionKey(address);
    const parent = this.#delegations.get(key);
    const at = this.now();
    const session: Session = {
      address,
      createdAt: at,
      starter: by,
      input,
      isFork: fork !== undefined,
      parent,
      members: [],
      items: new Map(),
      turns: [],
      starts: new Map(),
      state: "",
    };
    this.#sessions.set(key, session);
    this.history.sessions.push(session);
    if (parent) {
      const { links, createdAt: startedAt } = parent.delegation;
      this.history.actions.push({
        session: parent.session,
        call: links.call ?? "",
        name: address.agent,
        input,
        effect: "session",
        startedAt,
        at,
        atMs: this.#clock.now,
      });
    }
    return session;
  }

  #applied(session: Session, { event, effect, items = [] }: JournalEntry): void {
    const at = this.now();
    if (event.type === "effect.started" && effect)
      session.starts.set(effect, [...(session.starts.get(effect) ?? []), at]);
    for (const { id, kind, turn, data, value, open, timers } of items) {
      if (id === ROOT) continue;
      const links = (kind === "approval" || kind === "delegation" ? data : {}) as ItemLinks;
      const item: Item = session.items.get(id) ?? {
        id,
        kind,
        turn,
        links,
        createdAt: at,
        createdAtMs: this.#clock.now,
        states: [],
        hasTimer: false,
      };
      session.items.set(id, item);
      item.states.push({ at, state: stateName(value) });
      item.hasTimer = Object.keys(timers ?? {}).length > 0;
      if (!open) item.closedAt ??= at;
      if (links.child && !session.isFork)
        this.#delegations.set(sessionKey({ ...session.address, ...links.child }), { session, delegation: item });
    }
  }
}
