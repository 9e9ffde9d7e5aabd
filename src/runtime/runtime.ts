import { pino } from "pino";
import { type Clock, systemClock } from "../actors/clock.ts";
import type { Route, WorkerSignal } from "../actors/commands.ts";
import { moved } from "../actors/commit-line.ts";
import { Host, type HostStats } from "../actors/host.ts";
import { DEFAULT_QUEUE } from "../actors/leases.ts";
import { DEFAULT_TUNING, type Logger, type NodeContext, type Tuning } from "../actors/node.ts";
import type { Ports } from "../actors/ports.ts";
import { type Forwarded, Router } from "../actors/router.ts";
import type { Archive } from "../actors/transfer.ts";
import { Worker } from "../effects/worker.ts";
import type { Address } from "../machines/address.ts";
import { type Duration, toMs } from "../machines/duration.ts";
import type { Service } from "../machines/gateway.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { Admin, adminService } from "./admin.ts";
import { LoadShedder } from "./admission/load-shedder.ts";
import { RateLimiter, type RateLimits } from "./admission/rate-limits.ts";
import { type AppFor, catalogOf, type ExtensionFor, inSetUpOrder, queuesOf, type Teardown } from "./app.ts";
import { withBlobs } from "./blob-storage.ts";
import { deadLetters } from "./dead-letters.ts";
import { StoreHealth } from "./health.ts";
import { randomToken } from "./random-token.ts";
import { Sessions } from "./sessions.ts";
import { topicHours } from "./topic-memory.ts";

export type NodeExtension = ExtensionFor<Runtime>;
export interface App<Agent extends SessionDefinition = SessionDefinition> extends AppFor<Runtime, Agent> {}
const STUCK_MS = 330_000;

export type NodeRole = "api" | "actors" | "workers";
export const NODE_ROLES: readonly NodeRole[] = ["api", "actors", "workers"];

/** Provide it to let sessions be archived and brought back. */
export const archiveService: Service<Archive> = { name: "archive" };

/** The node's clock, for an effect that has to sleep. A test's clock is virtual. */
export const clockService: Service<Clock> = { name: "clock" };

export interface RuntimeOptions {
  /** The default is all three. */
  readonly roles?: readonly NodeRole[];
  /** The queues that this node's worker serves. The default is all that the app uses. */
  readonly queues?: readonly string[];
  /** Added to the app's own, for what belongs to the node and not to the app. */
  readonly extensions?: readonly NodeExtension[];
  readonly logger?: Logger;
  readonly clock?: Clock;
  readonly tuning?: Partial<Tuning>;
  /** How many events this node takes from each tenant and each caller. The default is no limit. */
  readonly rateLimits?: RateLimits;
  /** Give it after a restore from a backup. An action of a run that began before this time becomes `unknown`, and does not run. */
  readonly restoredAt?: Date | number;
  /** The source of random ids, which a simulation seeds. */
  readonly token?: () => string;
}

export interface NodeChannel<Notice> {
  publish(notice: Notice): void;
  /** Resolves, once later notices will arrive, with the function that ends the subscription. */
  subscribe(listener: (notice: Notice) => void): Promise<() => void>;
}

export interface RuntimeStats extends HostStats {
  /** Effects that this node's worker holds. */
  readonly running: number;
  readonly watchers: number;
  /** Requests that wait to be admitted. */
  readonly unadmitted: number;
}

export function defaultLogger(): Logger {
  return pino({ level: process.env.TROUPE_LOG_LEVEL ?? "warn" }, process.stderr);
}

/** One node. It has actors, a worker and a route to every session, on whichever ports it is given. */
export class Runtime extends Sessions {
  readonly app: App;
  readonly ports: Ports;
  readonly roles: readonly NodeRole[];
  readonly clock: Clock;
  readonly logger: Logger;
  readonly definitions: ReadonlyMap<string, SessionDefinition>;
  /** The app's extensions and the node's own, in the order in which they are set up. */
  readonly extensions: readonly NodeExtension[];
  /** Reads and changes any session's records, with no access check. */
  readonly admin: Admin;
  /** Decides when a server's requests may begin. */
  readonly admission: LoadShedder = new LoadShedder(
    () => (this.#worker?.slots.taken ?? 0) + (this.#worker?.slots.waiting ?? 0),
  );
  readonly storeHealth: StoreHealth = new StoreHealth(() => this.context);
  protected readonly rateLimiter: RateLimiter;
  protected readonly context: NodeContext;
  protected readonly route: Route;
  readonly #host: Host | undefined;
  readonly #worker: Worker | undefined;
  readonly #router: Router;
  readonly #stops: Teardown[] = [];
  readonly #teardowns: Teardown[] = [];
  #closing: Promise<void> | undefined;

  /** Starts a node on these ports, and closes them when it stops or fails to start. */
  static async start(app: App, ports: Ports, options: RuntimeOptions = {}): Promise<Runtime> {
    let runtime: Runtime | undefined;
    try {
      runtime = new Runtime(app, ports, options);
      await runtime.#start();
      return runtime;
    } catch (error) {
      await (runtime ? runtime.halt() : closePorts(ports));
      throw error;
    }
  }

  private constructor(app: App, adapters: Ports, options: RuntimeOptions) {
    super();
    this.app = app;
    this.roles = options.roles ?? NODE_ROLES;
    this.clock = options.clock ?? systemClock;
    this.logger = options.logger ?? defaultLogger();
    const ports = withBlobs(adapters, app.blobs, this.logger);
    this.ports = ports;
    this.extensions = inSetUpOrder([...app.extensions, ...(options.extensions ?? [])]);
    const observers = [this.storeHealth, ...this.extensions.flatMap(({ observer }) => observer ?? [])];
    this.rateLimiter = new RateLimiter(options.rateLimits ?? {}, this.clock);
    this.definitions = catalogOf([
      ...app.agents,
      deadLetters,
      topicHours,
      ...this.extensions.flatMap(({ sessions = [] }) => sessions),
    ]);
    const context: { -readonly [Key in keyof NodeContext]: NodeContext[Key] } = {
      ports,
      clock: this.clock,
      logger: this.logger,
      tuning: { ...DEFAULT_TUNING, ...options.tuning },
      observers,
      worker: undefined,
      restoredAt: options.restoredAt === undefined ? undefined : Number(options.restoredAt),
      token: options.token ?? randomToken,
      definition: (address) => this.definitions.get(address.agent) ?? this.#define(address),
      isFixed: (definition) => this.definitions.get(definition.name) === definition,
      deliver: (send) => this.deliver(send),
      archive: () => this.use(archiveService),
    };
    this.context = context;
    this.#host = this.roles.includes("actors") ? new Host(context) : undefined;
    this.#router = new Router(context, this.#host);
    this.route = this.#router.route;
    this.admin = new Admin(context, this.route, observers, async (address) => {
      for (const extension of this.extensions) await extension.erased?.(address, this);
    });
    this.services.provide(adminService, this.admin);
    this.services.provide(clockService, this.clock);
    if (this.roles.includes("workers")) {
      const queues = options.queues ?? [...new Set([DEFAULT_QUEUE, ...queuesOf(this.definitions.values())])];
      this.#worker = new Worker(
        context,
        this.route,
        this,
        queues,
        this.extensions.flatMap(({ aroundEffect }) => aroundEffect ?? []),
      );
      context.worker = this.#worker;
    }
  }

  /** True from the moment that it begins to stop. */
  get closing(): boolean {
    return this.#closing !== undefined;
  }

  /** Whether its worker has had every slot taken, and none come free, for longer than a tool may take by default. */
  get stuck(): boolean {
    return (this.#worker?.slots.stuckMs ?? 0) > STUCK_MS;
  }

  /** Whether other processes share this node's store. */
  get clustered(): boolean {
    return !this.ports.queue.inProcess;
  }

  /** A channel for notices to every node, this one included. A notice may be lost, late or doubled. */
  channel<Notice>(name: string): NodeChannel<Notice> {
    const { bus } = this.ports;
    return {
      publish: (notice) => bus.publish(name, notice),
      subscribe: (listener) => bus.subscribe(name, (notice) => listener(notice as Notice)),
    };
  }

  stats(): RuntimeStats {
    const host = this.#host?.stats() ?? { shards: 0, awake: 0, backlog: 0, deepestMailbox: 0, effects: 0 };
    return {
      ...host,
      running: this.#worker?.count ?? 0,
      watchers: this.watcherCount,
      unadmitted: this.admission.waiting,
    };
  }

  /** Does what is due now in this node's sleeping sessions, without waiting for its next look at the store. */
  async wakeDue(): Promise<void> {
    await this.#host?.poll();
  }

  /**
   * Stops gracefully: hands its sessions to other nodes and lets running effects finish. Each has for as long as its own
   * timeout allows, unless `timeout` is given.
   * Requests are still served until `beforeDisconnect` resolves.
   */
  close(
    options: { readonly timeout?: Duration; readonly beforeDisconnect?: () => Promise<unknown> } = {},
  ): Promise<void> {
    this.#closing ??= (async () => {
      await undo(this.#stops, this.logger);
      const taking = this.#worker?.stopTaking();
      await this.ports.ownership
        .drain()
        .catch((err: unknown) => this.logger.warn({ err }, "Shards were not handed over"));
      await taking;
      await this.#worker?.finished(
        options.timeout === undefined ? undefined : toMs(options.timeout, "The drain timeout"),
      );
      this.endWatches(moved());
      await options.beforeDisconnect?.();
      await this.#disconnect(false);
    })();
    return this.#closing;
  }

  /** Stops at once and reports nothing more, as a crash would. */
  halt(): Promise<void> {
    this.#closing ??= Promise.all([this.#disconnect(true), undo(this.#stops, this.logger)]).then(() => {});
    return this.#closing;
  }

  async #start(): Promise<void> {
    const { bus, node, ownership } = this.ports;
    for (const extension of this.extensions) this.#teardowns.push(await extension.setUp?.(this, this.services.provide));
    await bus.serve(node, (message) => this.#serve(message as Forwarded | { signal: WorkerSignal }));
    await this.#worker?.start();
    await ownership.start(this.#host);
    for (const extension of this.extensions) this.#stops.push(await extension.start?.(this));
  }

  async #serve(message: Forwarded | { signal: WorkerSignal }): Promise<unknown> {
    if (!("signal" in message)) return this.#router.serve(message);
    this.#worker?.signal(message.signal);
    return null;
  }

  async #define(address: Address): Promise<SessionDefinition | undefined> {
    for (const extension of this.extensions) {
      const definition = await extension.define?.(address, this);
      if (definition) return definition;
    }
    return undefined;
  }

  async #disconnect(abruptly: boolean): Promise<void> {
    this.#worker?.halt();
    this.#router.close();
    this.endWatches(moved());
    await this.#host?.close(abruptly);
    await undo(this.#teardowns, this.logger);
    await closePorts(this.ports);
  }
}

async function undo(steps: Teardown[], logger: Logger): Promise<void> {
  for (const step of steps.splice(0).reverse()) {
    try {
      if (step) await step();
    } catch (err) {
      logger.warn({ err }, "An extension did not stop cleanly");
    }
  }
}

async function closePorts({ ownership, queue, bus, store }: Ports): Promise<void> {
  for (const port of [ownership, queue, bus, store]) await port.close();
}
