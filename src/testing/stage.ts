import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { pino } from "pino";
import type { Ports } from "../actors/ports.ts";
import {
  type App,
  type BuiltInRole,
  type Caller,
  type Duration,
  type ItemView,
  type Receipt,
  Runtime,
  type RuntimeOptions,
  type SendOptions,
  type SessionDefinition,
  type SessionTypes,
  type SessionView,
  type ViewOptions,
} from "../agent/engine.ts";
import { defineApp } from "../app/define-app.ts";
import type { ItemOf, Named, SessionEvent, TypesOf, ViewOf } from "../client/types.ts";
import { openEmbedded } from "../runtime/embedded.ts";
import { receive, type Taken } from "../triggers/outside.ts";
import { findTrigger } from "../triggers/trigger.ts";
import { type VirtualClock, virtualClock } from "./virtual-clock.ts";

export interface StageOptions extends Omit<RuntimeOptions, "clock"> {
  /** Reads each session back from the store before every event, to prove that storage holds all of it. */
  readonly reload?: boolean;
  /** Where the virtual clock starts. */
  readonly now?: number | Date;
  /** Other adapters than the embedded ones. It is called again after each restart. */
  readonly ports?: (clock: VirtualClock) => Promise<Ports>;
}

type Kind<T extends SessionTypes> = ItemOf<T>["kind"];

/** The items of one kind. A name that the types do not know, as in an app of unknown type, gives any item. */
type ItemOfKind<T extends SessionTypes, Name> = string extends Kind<T> ? ItemView : Extract<ItemOf<T>, { kind: Name }>;

/** One participant in one session, of an agent with these types. */
export interface Seat<T extends SessionTypes = SessionTypes> {
  readonly caller: Caller;
  start(...input: undefined extends T["input"] ? [input?: T["input"]] : [input: T["input"]]): Promise<Receipt>;
  /** Resolves once the event is stored. */
  send(event: SessionEvent<T>, options?: SendOptions): Promise<Receipt>;
  /** Resolves with the view once the event is stored and nothing is in flight. */
  ask(event: SessionEvent<T>, options?: SendOptions): Promise<ViewOf<T>>;
  /** `ask` with a message. */
  say(text: string): Promise<ViewOf<T>>;
  view(options?: ViewOptions): Promise<ViewOf<T>>;
  settled(): Promise<ViewOf<T>>;
  /** The items of a kind in this participant's view. */
  items<Name extends Kind<T>>(kind: Name): Promise<ItemOfKind<T, Name>[]>;
  /** Waits until the view has an item of this kind, in this state if one is given, and returns the latest. */
  item<Name extends Kind<T>>(kind: Name, state?: ItemOfKind<T, Name>["state"]): Promise<ItemOfKind<T, Name>>;
  /** Waits until the view passes a check, and returns it. */
  until(check: (view: ViewOf<T>) => unknown): Promise<ViewOf<T>>;
}

export interface SeatOptions<Agent extends string = string> {
  /** The default is the role's name. */
  readonly sub?: string;
  /** The defaults are the app's first agent, the session `test` and the tenant `default`. */
  readonly agent?: Agent;
  readonly session?: string;
  readonly tenant?: string;
  readonly claims?: Readonly<Record<string, unknown>>;
}

export interface FireOptions {
  /** The default is the app's first agent. */
  readonly agent?: string;
  /** The delivery's id. Repeat one to play a redelivery. */
  readonly id?: string;
  /** The second argument of the trigger's `map`. */
  readonly about?: object;
}

/** Any agent of the app by default; one that is not in its type, such as a sub-agent, is untyped. */
type Seated<T extends SessionTypes, Name> = [Name] extends [T["name"]] ? Named<T, Name> : SessionTypes;

type RoleOf<T extends SessionTypes> = T["roles"] | BuiltInRole;

export interface Stage<T extends SessionTypes = SessionTypes> {
  readonly runtime: Runtime;
  readonly clock: VirtualClock;
  as<Name extends string = T["name"]>(
    role: RoleOf<Seated<T, NoInfer<Name>>> | readonly RoleOf<Seated<T, NoInfer<Name>>>[],
    options?: SeatOptions<Name>,
  ): Seat<Seated<T, Name>>;
  /** Hands a payload to a webhook, NATS or file trigger, as its source would. It resolves with where it went. */
  fire(trigger: string, payload: unknown, options?: FireOptions): Promise<Taken>;
  /** Moves the clock, and fires what is then due. */
  advance(duration: Duration): Promise<void>;
  /** Stops as a crash would and starts again on the same data: with another app if given, after `down` has passed. */
  restart(options?: { readonly app?: App | SessionDefinition; readonly down?: Duration }): Promise<void>;
  close(): Promise<void>;
}

const PATIENCE_MS = 20_000;

/** Runs an app or one agent durably in a temporary folder, on a virtual clock. */
export function createStage<Subject extends App | SessionDefinition>(
  subject: Subject,
  options?: StageOptions,
): Promise<Stage<TypesOf<Subject>>>;
export async function createStage(subject: App | SessionDefinition, options: StageOptions = {}): Promise<Stage> {
  const clock = virtualClock(options.now);
  const data = mkdtempSync(join(tmpdir(), "troupe-"));
  const logger = options.logger ?? pino({ level: process.env.TROUPE_LOG_LEVEL ?? "silent" });
  const tuning = { reloadAlways: options.reload ?? false, pollMs: 25, ...options.tuning };
  const appOf = (given: App | SessionDefinition): App => ("agents" in given ? given : defineApp({ agents: [given] }));
  const start = async (): Promise<Runtime> =>
    Runtime.start(app, await (options.ports?.(clock) ?? openEmbedded({ data, clock, logger })), {
      ...options,
      clock,
      logger,
      tuning,
    });
  let app = appOf(subject);
  let runtime = await start();

  function as(
    role: string | readonly string[],
    { sub, agent, session = "test", tenant = "default", claims }: SeatOptions = {},
  ): Seat {
    const roles = [role].flat();
    const caller = { sub: sub ?? roles.join("+"), roles, tenant, claims };
    const ref = { agent: agent ?? (app.agents[0] as SessionDefinition).name, session };
    const seat: Seat = {
      caller,
      start: (input?: unknown) => runtime.start(caller, ref, input),
      send: (event, more) => runtime.send(caller, ref, event, more),
      ask: (event, more) => runtime.ask(caller, ref, event, more),
      say: (text) => seat.ask({ type: "message", data: { text } }),
      view: (more) => runtime.view(caller, ref, more),
      settled: () => runtime.settled(caller, ref),
      items: async (kind) => (await seat.view()).items.filter((item) => item.kind === kind),
      async item(kind, state) {
        const find = ({ items }: SessionView): ItemView | undefined =>
          items.findLast((item) => item.kind === kind && (state ?? item.state) === item.state);
        return find(await seat.until(find)) as ItemView;
      },
      async until(check) {
        for (const deadline = Date.now() + PATIENCE_MS; ; await delay(10)) {
          const view = await seat
            .view()
            .catch((error: { code?: string }) => (error.code === "not_found" ? undefined : Promise.reject(error)));
          if (view && check(view)) return view;
          if (Date.now() > deadline)
            throw new Error(`The view never passed the check. It is ${JSON.stringify(view, null, 1)}`);
        }
      },
    };
    return seat;
  }

  return {
    clock,
    as,
    get runtime() {
      return runtime;
    },
    async fire(name, payload, { agent = (app.agents[0] as SessionDefinition).name, id = randomUUID(), about } = {}) {
      const trigger = await findTrigger(runtime, "default", agent, name);
      if (!trigger || trigger.type === "schedule")
        throw new Error(`"${agent}" has no webhook, NATS or file trigger named "${name}".`);
      return receive(runtime, { agent, name, trigger }, { id, payload, about: about ?? { headers: new Headers() } });
    },
    async advance(duration) {
      clock.advance(duration);
      // A look at the store that was already under way did not see the new time.
      await runtime.wakeDue();
      await runtime.wakeDue();
    },
    async restart({ app: next, down } = {}) {
      await runtime.halt();
      if (down !== undefined) clock.advance(down);
      if (next) app = appOf(next);
      runtime = await start();
    },
    async close() {
      await runtime.halt();
      rmSync(data, { recursive: true, force: true });
    },
  };
}
