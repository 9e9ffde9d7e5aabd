import { type App, DefinitionError, type Duration, messageOf, Problem, toMs } from "../../agent/engine.ts";
import { defineApp } from "../../app/define-app.ts";
import type { SessionWrite } from "../../store/store.ts";
import { checkHistory, describeViolation } from "../promises/check.ts";
import { castOf, survey } from "../promises/survey.ts";
import { checkWaiting } from "../promises/waiting.ts";
import { type Witness, witnessFeature } from "../promises/witness.ts";
import type { Call } from "../promises/witnessed-client.ts";
import type { CommitFate } from "./nodes.ts";
import { type RaceScene, type RaceStage, raceStage } from "./stage.ts";
import { SteppedRuntime } from "./stepped-runtime.ts";

const MAX_STEPS = 500;
const FATES: readonly CommitFate[] = ["stored", "crash before", "crash after"];

/** Picks one of `count` ways on. */
export type Choose = (count: number) => number;

type Action = [name: string, act: RaceScene["concurrently"][number][string]];

export interface Ending {
  readonly steps: readonly string[];
  /** Set if the invariant or a promise did not hold. */
  readonly broken?: { readonly cause: unknown };
}

/** Plays a scene once. Whenever two things could come next, or a commit could be the last, it asks `choose`. */
export class Story {
  readonly #scene: RaceScene;
  readonly #choose: Choose;
  readonly #runtime: SteppedRuntime;
  readonly #stage: RaceStage;
  readonly #steps: string[] = [];
  #crashesLeft: number;
  #racing = false;

  constructor(scene: RaceScene, choose: Choose, crashes: number) {
    if (!scene.invariant && !scene.promises)
      throw new DefinitionError("A scene needs an `invariant`, `promises: true` or both, or it would check nothing.");
    const app = appOf(scene);
    this.#scene = scene;
    this.#choose = choose;
    this.#crashesLeft = crashes;
    this.#runtime = new SteppedRuntime(app, { fate: this.#fate, witnessed: Boolean(scene.promises) });
    this.#stage = raceStage({ app, call: this.#call, advance: this.#advance, witness: this.#runtime.witness });
  }

  async play(): Promise<Ending> {
    await this.#runtime.start();
    try {
      await this.#scene.given?.(this.#stage);
      this.#racing = true;
      await this.#proceed(this.#scene.concurrently.map((party) => Object.entries(party)));
      this.#racing = false;
      return { steps: this.#steps, broken: await this.#judge() };
    } finally {
      await this.#runtime.halt();
      await this.#scene.cleanUp?.();
    }
  }

  readonly #fate = (writes: readonly SessionWrite[]): CommitFate => {
    // A commit of nothing but a wake-up leaves a crash nothing new to show.
    if (!this.#racing || this.#crashesLeft === 0 || writes.every(({ hot }) => hot.size === 0)) return "stored";
    const fate = FATES[this.#choose(FATES.length)] as CommitFate;
    if (fate === "stored") return fate;
    this.#crashesLeft--;
    this.#steps.push(
      `the node crashes just ${fate === "crash before" ? "before" : "after"} that is stored, and restarts`,
    );
    return fate;
  };

  async #judge(): Promise<Ending["broken"]> {
    try {
      const { witness } = this.#runtime;
      if (witness) await this.#checkPromises(witness);
      const held = await this.#scene.invariant?.(this.#stage);
      return held === false ? { cause: new Error("The invariant returned false.") } : undefined;
    } catch (cause) {
      return { cause };
    }
  }

  async #checkPromises(witness: Witness): Promise<void> {
    const { promises } = this.#scene;
    const lists = await this.#runtime.call((runtime) => survey(castOf(witness), runtime, witness));
    const [violation] = [
      ...checkHistory(witness.history, typeof promises === "object" ? promises : {}),
      ...checkWaiting(witness.history, lists),
    ];
    if (violation) throw new Error(describeViolation(violation));
  }

  /** Once every party is done, effects go on in the order in which they became ready. */
  async #proceed(parties: Action[][]): Promise<void> {
    const runtime = this.#runtime;
    for (let steps = 0; steps < MAX_STEPS; steps++) {
      await runtime.quiet();
      const ready = parties.filter((actions) => actions.length > 0);
      const retryAt = runtime.held.length > 0 ? undefined : await runtime.nextRetryAt();
      const ways = ready.length + (retryAt === undefined ? runtime.held.length : 1);
      if (ways === 0) return;
      const way = ready.length > 0 ? this.#choose(ways) : 0;
      const action = ready[way]?.shift();
      if (action) await this.#act(...action);
      else if (retryAt !== undefined) await this.#advance(Math.max(0, retryAt - runtime.timeline.now));
      else await runtime.release(way - ready.length, (step) => this.#racing && this.#steps.push(step));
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

  readonly #advance = async (duration: Duration): Promise<void> => {
    await this.#runtime.advance(duration === 0 ? 0 : toMs(duration, "The time to advance"));
    if (!this.#racing) await this.#proceed([]);
  };

  readonly #call: Call = async (request) => {
    const answer = await this.#runtime.call(request);
    if (!this.#racing) await this.#proceed([]);
    return answer;
  };
}

function appOf({ app: given, promises }: RaceScene): App {
  const app = "agents" in given ? given : defineApp({ agents: [given] });
  if (!promises) return app;
  const { config } = app as Partial<ReturnType<typeof defineApp>>;
  if (!config) throw new DefinitionError("To check `promises`, give the scene an agent or what `defineApp` returns.");
  return defineApp({ ...config, features: [...(config.features ?? []), witnessFeature] });
}
