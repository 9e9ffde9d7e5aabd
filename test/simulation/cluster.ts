import type { App } from "../../src/runtime/app.ts";
import { LeasedOwnership } from "../../src/runtime/cluster/ownership.ts";
import { NODE_ROLES, type NodeRole, Runtime } from "../../src/runtime/runtime.ts";
import { Network } from "./network.ts";
import { Process } from "./process.ts";
import type { World } from "./world.ts";

const SHARDS = 4;
const LEASES_CHANGED = "leases";

const LAYOUTS: (readonly NodeRole[])[][] = [
  [NODE_ROLES, NODE_ROLES, NODE_ROLES],
  [["api", "actors"], ["api", "actors"], ["workers"], ["workers"]],
  [["api"], ["actors", "workers"], ["actors"]],
];

/** The real runtime and the real leases on simulated adapters, with something that replaces each node that stops. */
export class Cluster {
  readonly processes = new Map<Process, readonly NodeRole[]>();
  readonly #world: World;
  readonly #network: Network;
  readonly #app: App;
  readonly #reloadAlways: boolean;
  #started = 0;

  constructor(world: World, app: App) {
    this.#world = world;
    this.#network = new Network(world);
    this.#app = app;
    this.#reloadAlways = world.random.chance(0.3);
    for (const roles of world.random.pick(LAYOUTS)) this.#boot(roles);
  }

  /** Hits one node with one fault. */
  disturb(): void {
    const world = this.#world;
    const process = world.random.pick([...this.processes.keys()]);
    const fault = world.random.pick(["crash", "drain", "pause", "store outage", "store cut", "bus cut"]);
    if (!process) return;
    const lengthMs = world.random.between(100, 6_000);
    const until = world.timeline.now + lengthMs;
    world.count(fault);
    world.tell(`${fault} at ${process.name}${fault === "crash" || fault === "drain" ? "" : ` for ${lengthMs} ms`}`);
    if (fault === "crash") this.crash(process);
    if (fault === "drain")
      process.soon(() => process.runtime?.close({ timeout: lengthMs }).then(() => this.crash(process)));
    if (fault === "pause") process.pausedUntil = until;
    if (fault === "store cut") process.storeCutUntil = until;
    if (fault === "bus cut") process.busCutUntil = until;
    if (fault === "store outage") for (const each of this.processes.keys()) each.storeCutUntil = until - lengthMs / 2;
  }

  crash(process: Process): void {
    const roles = this.processes.get(process);
    if (!roles) return;
    process.alive = false;
    this.processes.delete(process);
    this.#world.tell(`${process.name} is gone`);
    this.#world.timeline.after(this.#world.random.between(50, 3_000), () => this.#boot(roles));
  }

  #boot(roles: readonly NodeRole[]): void {
    const world = this.#world;
    const node = `node${++this.#started}`;
    const process = new Process(node, world.timeline, world.random.between(-300, 300));
    const bus = this.#network.busFor(process);
    const ownership = new LeasedOwnership({
      node,
      roles,
      shards: SHARDS,
      leases: world.storage.leasesFor(process),
      clock: process,
      announce: () => bus.publish(LEASES_CHANGED, node),
    });
    void bus.subscribe(LEASES_CHANGED, (sender) => sender !== node && ownership.refresh());
    const ports = {
      node,
      bus,
      ownership,
      store: world.storage.storeFor(process),
      queue: this.#network.queueFor(process),
    };
    const note = (fields: object, message: string): void =>
      world.tell(`${node} logs: ${message} ${(fields as { err?: Error }).err ?? ""}`);
    const error = (fields: object, message: string): void =>
      world.fail(`${node} logged an error: ${message}: ${(fields as { err?: Error }).err?.stack}`);
    this.processes.set(process, roles);
    world.tell(`${node} starts as ${roles}`);
    Runtime.start(this.#app, ports, {
      roles,
      clock: process,
      token: () => world.random.token(),
      logger: { debug() {}, info() {}, warn: note, error },
      tuning: { reloadAlways: this.#reloadAlways, idleMs: 2_000 },
      extensions: [world.referee.extension],
    }).then(
      (runtime) => {
        process.runtime = runtime;
      },
      (cause) => {
        world.tell(`${node} cannot start: ${cause}`);
        this.crash(process);
      },
    );
  }
}
