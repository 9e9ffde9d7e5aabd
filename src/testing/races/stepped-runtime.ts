import { needsWorker } from "../../actors/leases.ts";
import { numbered } from "../../actors/loading.ts";
import type { Address, App, Problem, Runtime } from "../../agent/engine.ts";
import { addressOf, sessionKey } from "../../machines/address.ts";
import type { EffectRecord } from "../../machines/records.ts";
import { Reader } from "../../store/reader.ts";
import type { SessionWrite } from "../../store/store.ts";
import { Witness } from "../promises/witness.ts";
import { MemoryStore } from "../simulation-store.ts";
import { Timeline } from "../simulation-timeline.ts";
import { FENCE, type HeldEffect, type NodeSetup, Nodes } from "./nodes.ts";

const START = Date.UTC(2030, 0, 1);
const MAX_TRIES = 100;
const RETRY_GAP_MS = 100;

const STAGES: Readonly<Record<HeldEffect["stage"], string>> = {
  precondition: "checks its precondition",
  start: "asks to start",
  run: "runs",
  reconcile: "is reconciled",
  finish: "reports",
};

/** The real runtime in memory, in which time passes and effects move only on request. It restarts after a crash. */
export class SteppedRuntime implements NodeSetup {
  readonly disk = new MemoryStore();
  readonly timeline = new Timeline(START);
  readonly witness: Witness | undefined;
  readonly fate: NodeSetup["fate"];
  app: App;
  /** The agents whose sessions cannot be written just now. The outage ends if a request has to be sent again. */
  readonly unwritable = new Set<string>();
  /** An effect that was cancelled has no record left to take its name from. */
  readonly #names = new Map<string, string>();
  #nodes!: Nodes;
  #tokens = 0;

  /** With `witnessed`, the app's agents must have `witnessFeature`. */
  constructor(app: App, options: Pick<NodeSetup, "fate"> & { readonly witnessed: boolean }) {
    this.app = app;
    this.fate = options.fate;
    this.witness = options.witnessed ? new Witness(this.timeline) : undefined;
    this.disk.fences.set(0, FENCE);
  }

  readonly token = (): string => `${++this.#tokens}`.padEnd(20, "-");

  isUnavailable({ key }: SessionWrite): boolean {
    return this.unwritable.size > 0 && this.unwritable.has(addressOf(key).agent);
  }

  /** In the order in which they became ready. */
  get held(): readonly HeldEffect[] {
    return this.#nodes.held;
  }

  async start(): Promise<void> {
    this.witness?.deployed(this.app);
    this.#nodes = await Nodes.start(this);
  }

  halt(): Promise<void> {
    return this.#nodes.halt();
  }

  /** Stops as a crash would, and starts again on the same data with this app. */
  async restart(app: App): Promise<void> {
    await this.halt();
    this.app = app;
    // No lease runs out here, so work in flight that the new node failed to take up would never be looked for again.
    this.unwritable.clear();
    await this.start();
    await this.quiet();
  }

  /** Resolves once nothing more can happen by itself. */
  async quiet(): Promise<void> {
    await this.#nodes.quiet();
    if (this.#nodes.crashed) await this.restart(this.app);
  }

  /** Lets one of the `held` effects go on to its next stage, which `tell` is first given in words. */
  async release(index: number, tell: (step: string, address: Address) => unknown): Promise<void> {
    const { address, effect: id, stage, release } = this.#nodes.held.splice(index, 1)[0] as HeldEffect;
    const key = sessionKey(address);
    const effect = (await this.#effectsOf(key)).find((pending) => pending.id === id);
    const own = effect && ((effect.kind === "toolCall" && (effect.input as { tool: string }).tool) || effect.name);
    const name = own ?? this.#names.get(`${key}/${id}`) ?? "a cancelled effect";
    this.#names.set(`${key}/${id}`, name);
    tell(name === "model" ? "the model answers" : `${name} ${STAGES[stage]}`, address);
    release();
    await this.quiet();
  }

  /** An unknown outcome is reconciled once: asking a world that stands still again gives the same answer. */
  async nextRetryAt(): Promise<number | undefined> {
    const effects = (await Promise.all([...this.disk.sessions.keys()].map((key) => this.#effectsOf(key)))).flat();
    const waiting = effects.filter((effect) => needsWorker(effect, false) && !effect.unknown?.checks);
    const times = waiting.flatMap(({ notBefore = 0 }) => (notBefore > this.timeline.now ? notBefore : []));
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  /** Moves the clock from timer to timer. */
  async advance(durationMs: number): Promise<void> {
    const until = this.timeline.now + durationMs;
    while (this.timeline.step(until)) await this.quiet();
    await this.jump(Math.max(0, until - this.timeline.now));
  }

  /** Moves the clock at once, so a timer that repeats fires one time. */
  async jump(durationMs: number): Promise<void> {
    this.timeline.now += durationMs;
    await this.call((runtime) => runtime.wakeDue());
  }

  /** Takes a request through to its answer. What a crash cuts off is sent again under the same key, as a client does. */
  async call<T>(request: (runtime: Runtime, key: string) => Promise<T>): Promise<T> {
    const key = this.token();
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      let result: PromiseSettledResult<T> | undefined;
      void Promise.allSettled([request(this.#nodes.owner, key)]).then(([settled]) => {
        result = settled;
      });
      await this.quiet();
      if (result?.status === "fulfilled") return result.value;
      if (result && !(result.reason as Problem).retryable) throw result.reason;
      this.unwritable.clear();
      // The runtime may be waiting, between tries of its own, for a session that it could not write.
      if (tries > 1) this.timeline.now += RETRY_GAP_MS;
    }
    throw new Error(`A request had no answer in ${MAX_TRIES} tries.`);
  }

  async #effectsOf(key: string): Promise<EffectRecord[]> {
    const reader = new Reader(this.disk, { key, shard: 0 });
    const { records } = await reader.hot();
    return numbered(await reader.parse(new Map([...records].filter(([name]) => name.startsWith("e")))), "e");
  }
}
