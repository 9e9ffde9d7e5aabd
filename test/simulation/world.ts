import { readDump } from "../../src/actors/transfer.ts";
import { type Address, addressOf, type SessionRef, sessionKey } from "../../src/machines/address.ts";
import type { EffectContext } from "../../src/machines/effect.ts";
import type { Receipt, SendOptions } from "../../src/machines/gateway.ts";
import { Problem } from "../../src/machines/problem.ts";
import type { Caller, EventInput, JournalEntry } from "../../src/machines/records.ts";
import type { App } from "../../src/runtime/app.ts";
import type { Runtime } from "../../src/runtime/runtime.ts";
import { Reader } from "../../src/store/reader.ts";
import { Timeline } from "../../src/testing/simulation-timeline.ts";
import type { Cluster } from "./cluster.ts";
import { Random } from "./random.ts";
import { Referee } from "./referee.ts";
import { Storage } from "./storage.ts";

export const START = Date.UTC(2030, 0, 1);
const CALLER_TIMEOUT_MS = 2_500;

/** The default export of each file in `scenarios/`. It may take time and chance from the world alone. */
export type Scenario = (world: World) => {
  readonly app: App;
  /** Run side by side while faults strike. Each must end. */
  readonly callers: readonly (() => Promise<void>)[];
  /** Runs once the faults have ended and no session has work left. It throws, or calls `world.fail`. */
  check(): Promise<void>;
};

/** A safeguard that the simulated store leaves out, to show that the simulation notices. */
export type Sabotage = "fence" | "dedupe";

/** How often each fault strikes its kind of operation, at most. Each seed turns on its own selection. */
const RATES = {
  "lost message": 0.05,
  "late message": 0.05,
  "doubled message": 0.1,
  "lost job": 0.2,
  "late job": 0.2,
  "doubled job": 0.3,
  "unknown commit": 0.05,
  "crash at a commit": 0.02,
  "slow store": 0.01,
  "lost lease answer": 0.05,
};

/** One run's time, chance, disk and nodes, and what a scenario does with them. */
export class World {
  readonly timeline = new Timeline(START);
  readonly random: Random;
  readonly sabotage: Sabotage | undefined;
  readonly storage = new Storage(this);
  readonly referee = new Referee(this);
  readonly story: string[] = [];
  readonly counts = new Map<string, number>();
  declare cluster: Cluster;
  stormy = true;
  failure: string | undefined;
  readonly #rates: Map<string, number>;

  constructor(seed: number, sabotage?: Sabotage) {
    this.random = new Random(seed);
    this.sabotage = sabotage;
    this.#rates = new Map(Object.entries(RATES).map(([fault, most]) => [fault, this.random.pick([0, most / 4, most])]));
  }

  strikes(fault: keyof typeof RATES): boolean {
    const struck = this.stormy && this.random.chance(this.#rates.get(fault) as number);
    if (struck) this.count(fault);
    return struck;
  }

  tell(line: string): void {
    this.story.push(`${String(this.timeline.now - START).padStart(6)} ms  ${line}`);
  }

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  fail(reason: string): void {
    this.failure ??= reason;
  }

  /** A caller's wait, of up to this long. */
  idle(mostMs: number): Promise<void> {
    return new Promise((resolve) => this.timeline.after(this.random.between(0, mostMs), resolve));
  }

  /** An effect's wait, of up to this long. It stands still while its node is paused, and never ends if that dies. */
  work({ runtime }: Pick<EffectContext, "runtime">, mostMs: number): Promise<void> {
    return new Promise((resolve) => (runtime as Runtime).clock.after(this.random.between(0, mostMs), resolve));
  }

  /** Asks one node. Resolves with a `Problem` for a refusal, and with undefined when there is no telling. */
  attempt<T>(request: (runtime: Runtime) => Promise<T>): Promise<{ answer: T } | Problem | undefined> {
    const nodes = [...this.cluster.processes].filter(([{ runtime }, roles]) => runtime && roles.includes("api"));
    const [process] = this.random.pick(nodes) ?? [];
    return new Promise((resolve) => {
      const cancel = this.timeline.after(CALLER_TIMEOUT_MS, () => resolve(undefined));
      process?.soon(() =>
        request(process.runtime as Runtime)
          .then(
            (answer) => resolve({ answer }),
            (error) => {
              if (!(error instanceof Problem) || error.status === 500) this.fail(`A request failed: ${error.stack}`);
              resolve(error.retryable ? undefined : error);
            },
          )
          .finally(cancel),
      );
    });
  }

  /** Repeats a request, on any node, until it is answered or refused. */
  async call<T>(request: (runtime: Runtime) => Promise<T>): Promise<T | Problem> {
    for (;;) {
      const result = await this.attempt(request);
      if (result) return result instanceof Problem ? result : result.answer;
      await this.idle(200);
    }
  }

  /** Sends under one key until there is an answer, and checks every answer that any try gets. */
  send(caller: Caller, to: SessionRef, event: EventInput, options: SendOptions = {}): Promise<Receipt | Problem> {
    const key = this.random.token();
    const address = { tenant: caller.tenant, ...to };
    let first: number | undefined;
    const once = (): Promise<Receipt | Problem> =>
      this.call(async (runtime) => {
        const receipt = await runtime.send(caller, to, event, { key, ...options });
        this.tell(`${caller.sub} is told that ${event.type} is ${receipt.seq} in ${sessionKey(address)}`);
        this.count("acknowledged events");
        this.referee.shown("a receipt", address, receipt.seq);
        first ??= receipt.seq;
        if (first !== receipt.seq) this.fail(`Promise 2: one event was applied twice, at ${first} and ${receipt.seq}.`);
        return receipt;
      });
    return this.random.chance(0.1) ? once().then(once) : once();
  }

  /** Follows a session for a while, and checks that its frames are stored and in order. */
  async watch(caller: Caller, of: SessionRef, mostMs: number): Promise<void> {
    const address = { tenant: caller.tenant, ...of };
    const watching = await this.attempt((runtime) => {
      let last = 0;
      return runtime.watch(caller, of, {
        frame: (frame) => {
          if (!("seq" in frame)) return;
          this.count("frames");
          this.referee.shown("a frame", address, frame.seq);
          if (frame.seq < last) this.fail(`Promise 2: a watcher saw ${frame.seq} after ${last}.`);
          last = frame.seq;
        },
        end() {},
      });
    });
    await this.idle(mostMs);
    if (watching && "answer" in watching) watching.answer();
  }

  addresses(agent?: string): Address[] {
    return [...this.storage.disk.sessions.keys()]
      .map(addressOf)
      .filter((address) => address.agent === (agent ?? address.agent));
  }

  /** Read from the disk, without waking the session. Empty for one that is missing or archived. */
  async journal(address: Address): Promise<readonly JournalEntry[]> {
    const key = sessionKey(address);
    if (this.storage.disk.sessions.get(key)?.hot.has("archived")) return [];
    return (await readDump(new Reader(this.storage.disk, { key, shard: 0 }), address))?.journal ?? [];
  }
}
