import { needsWorker } from "../actors/leases.ts";
import { numbered } from "../actors/loading.ts";
import { defineApp } from "../app/define-app.ts";
import { type App, type Duration, messageOf, Problem, type Runtime, toMs } from "../engine.ts";
import { sessionKey } from "../machines/address.ts";
import type { EffectRecord } from "../machines/records.ts";
import { Reader } from "../store/reader.ts";
import type { SessionWrite } from "../store/store.ts";
import { type CommitFate, FENCE, type Gate, type Ground, Nodes } from "./races-nodes.ts";
import { type RaceScene, type RaceStage, raceStage } from "./races-stage.ts";
import { MemoryStore } from "./simulation-store.ts";
import { Timeline } from "./simulation-timeline.ts";

const START = Date.UTC(2030, 0, 1);
const MAX_STEPS = 500;
const MAX_TRIES = 100;
const FATES: readonly CommitFate[] = ["stored", "crash before", "crash after"];

const STAGES: Readonly<Record<Gate["stage"], string>> = {
  precondition: "checks its precondition",
  start: "asks to start",
  run: "runs",
  reconcile: "is reconciled",
  finish: "reports",
};

/** Picks one of `count` ways on. */
export type Choose = (count: number) => number;

type Action = [name: string, act: RaceScene["concurrently"][number][string]];

export interface Ending {
  readonly steps: readonly string[];
  /** Set if the invariant did not hold. */
  readonly broken?: { readonly cause: unknown };
}

/** Plays a scene once. Whenever two things could come next, or a commit could be the last, it asks `choose`. */
export class Story implements Ground {
  readonly app: App;
  readonly disk = new MemoryStore();
  readonly timeline = new Timeline(START);
  readonly #scene: RaceScene;
  readonly #choose: Choose;
  readonly #stage: RaceStage;
  readonly #steps: string[] = [];
  readonly #names = new Map<string, string>();
  #nodes!: Nodes;
  #crashesLeft: number;
  #racing = false;
  #tokens = 0;

  constructor(scene: RaceScene, choose: Choose, crashes: number) {
    this.app = "agents" in scene.app ? scene.app : defineApp({ agents: [scene.app] });
    this.#scene = scene;
    this.#choose = choose;
    this.#crashesLeft = crashes;
    this.#stage = raceStage({ app: this.app, call: this.#call, advance: this.#advance });
    this.disk.fences.set(0, FENCE);
  }

  async play(): Promise<Ending> {
    this.#nodes = await Nodes.start(this);
    try {
      await this.#scene.given?.(this.#stage);
      this.#racing = true;
      await this.#proceed(this.#scene.concurrently.map((party) => Object.entries(party)));
      this.#racing = false;
      return { steps: this.#steps, broken: await this.#judge() };
    } finally {
      await this.#nodes.halt();
      await this.#scene.cleanUp?.();
    }
  }

  readonly token = (): string => `${++this.#tokens}`.padEnd(20, "-");

  fate(writes: readonly SessionWrite[]): CommitFate {
    // A commit of nothing but a wake-up leaves a crash nothing new to show.
    if (!this.#racing || this.#crashesLeft === 0 || writes.every(({ hot }) => hot.size === 0)) return "stored";
    const fate = FATES[this.#choose(FATES.length)] as CommitFate;
    if (fate === "stored") return fate;
    this.#crashesLeft--;
    this.#steps.push(
      `the node crashes just ${fate === "crash before" ? "before" : "after"} that is stored, and restarts`,
    );
    return fate;
  }

  async #judge(): Promise<Ending["broken"]> {
    try {
      const held = await this.#scene.invariant(this.#stage);
      return held === false ? { cause: new Error("The invariant returned false.") } : undefined;
    } catch (cause) {
      return { cause };
    }
  }

  /** Once every party is done, effects go on in the order in which they became ready. */
  async #proceed(parties: Action[][]): Promise<void> {
    for (let steps = 0; steps < MAX_STEPS; steps++) {
      await this.#quiet();
      const ready = parties.filter((actions) => actions.length > 0);
      const { gates } = this.#nodes;
      const retryAt = gates.length > 0 ? undefined : await this.#nextRetryAt();
      const ways = ready.length + (retryAt === undefined ? gates.length : 1);
      if (ways === 0) return;
      const way = ready.length > 0 ? this.#choose(ways) : 0;
      const action = ready[way]?.shift();
      if (action) await this.#act(...action);
      else if (retryAt !== undefined) await this.#advance(Math.max(0, retryAt - this.timeline.now));
      else await this.#open(gates.splice(way - ready.length, 1)[0] as Gate);
    }
    throw new Error(
      `A story does not come to rest within ${MAX_STEPS} steps. It begins: ${this.#steps.slice(0, 20).join("; ")}.`,
    );
  }

  async #act(...[name, act]: Action): Promise<void> {
    const step = this.#steps.push(name) - 1;
    try {
      await act?.(this.#stage);
    } catch (error) {
      // Losing a race is an outcome. Any other refusal is a mistake in the scene, which must not pass unnoticed.
      if (!(error instanceof Problem && ["not_possible", "not_found", "handler_failed"].includes(error.code)))
        throw error;
      this.#steps[step] = `${name}, and is told: ${messageOf(error)}`;
    }
  }

  async #open({ address, effect: id, stage, open }: Gate): Promise<void> {
    const key = sessionKey(address);
    const effect = (await this.#effectsOf(key)).find((pending) => pending.id === id);
    const own = effect && ((effect.kind === "toolCall" && (effect.input as { tool: string }).tool) || effect.name);
    const name = own ?? this.#names.get(`${key}/${id}`) ?? "a cancelled effect";
    this.#names.set(`${key}/${id}`, name);
    if (this.#racing) this.#steps.push(name === "model" ? "the model answers" : `${name} ${STAGES[stage]}`);
    open();
  }

  async #effectsOf(key: string): Promise<EffectRecord[]> {
    const reader = new Reader(this.disk, { key, shard: 0 });
    const { records } = await reader.hot();
    return numbered(await reader.parse(new Map([...records].filter(([name]) => name.startsWith("e")))), "e");
  }

  /** An unknown outcome is reconciled once: asking a world that stands still again gives the same answer. */
  async #nextRetryAt(): Promise<number | undefined> {
    const effects = (await Promise.all([...this.disk.sessions.keys()].map((key) => this.#effectsOf(key)))).flat();
    const waiting = effects.filter((effect) => needsWorker(effect, false) && !effect.unknown?.checks);
    const times = waiting.flatMap(({ notBefore = 0 }) => (notBefore > this.timeline.now ? notBefore : []));
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  async #quiet(): Promise<void> {
    await this.#nodes.quiet();
    while (this.#nodes.crashed) {
      await this.#nodes.halt();
      this.#nodes = await Nodes.start(this);
      await this.#nodes.quiet();
    }
  }

  readonly #advance = async (duration: Duration): Promise<void> => {
    const until = this.timeline.now + (duration === 0 ? 0 : toMs(duration, "The time to advance"));
    while (this.timeline.step(until)) await this.#quiet();
    this.timeline.now = Math.max(until, this.timeline.now);
    await this.#call((runtime) => runtime.wakeDue());
  };

  readonly #call = async <T>(request: (runtime: Runtime, key: string) => Promise<T>): Promise<T> => {
    const key = this.token();
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      let result: PromiseSettledResult<T> | undefined;
      void Promise.allSettled([request(this.#nodes.owner, key)]).then(([settled]) => {
        result = settled;
      });
      await this.#quiet();
      if (!result || (result.status === "rejected" && (result.reason as Problem).retryable)) continue;
      if (result.status === "rejected") throw result.reason;
      if (!this.#racing) await this.#proceed([]);
      return result.value;
    }
    throw new Error(`A request had no answer in ${MAX_TRIES} tries.`);
  };
}
