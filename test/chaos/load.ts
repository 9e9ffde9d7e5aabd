import { setTimeout as sleep } from "node:timers/promises";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import type { Client } from "troupe-runtime/client";
import { until } from "../support/servers.ts";
import type { Acknowledged } from "./audit.ts";

const CALLERS = 48;
const THINK_MS = 80;
const STORYTELLERS = 6;
const STORY_GAP_MS = 500;
const SESSIONS = 200;
const WORK = ["once", "once", "idempotent", "timer", "relay", ...Array(15).fill(undefined)];

export type Pick = <T>(choices: readonly T[]) => T;

const sessionIds = Array.from({ length: SESSIONS }, (_, n) => `s${n}`);

/** Callers over HTTP and an integration over NATS, who note all that they are told, and people who use the agents. */
export class Load {
  readonly acknowledged: Acknowledged[] = [];
  /** What the client threw. */
  readonly errors: string[] = [];
  stories = 0;
  readonly #nats: NatsConnection;
  readonly #pick: Pick;
  readonly #running: Promise<void>[];
  /** When each caller's last answered request began. */
  readonly #answered = Array<number>(CALLERS).fill(0);
  /** What JetStream has acknowledged since it was last wiped. */
  #published: (Acknowledged & { streamSeq: number })[] = [];
  #longestMs = 0;
  #stopping = false;

  constructor(client: Client, nats: NatsConnection, pick: Pick, tell: (n: number) => Promise<void>) {
    this.#nats = nats;
    this.#pick = pick;
    this.#running = [...this.#answered.map((_, caller) => this.#call(client, caller)), this.#feed()];
    for (let teller = 0; teller < STORYTELLERS; teller++) this.#running.push(this.#narrate(tell));
  }

  /** The longest wait of any caller, from the start of `fault` until each is served again. */
  async pauseDuring(fault: () => Promise<unknown>): Promise<number> {
    this.#longestMs = 0;
    await fault();
    const ended = performance.now();
    await until("every caller is served again", () => this.#answered.every((began) => began > ended));
    return Math.round(this.#longestMs);
  }

  /** A wipe may take what Troupe has not yet acknowledged to JetStream. All that it has must stand. */
  async aroundWipe(wipe: () => Promise<void>): Promise<void> {
    const { first_seq } = await this.#streamState();
    this.acknowledged.push(...this.#published.filter(({ streamSeq }) => streamSeq < first_seq));
    await wipe();
    this.#published = [];
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await Promise.all(this.#running);
    await until("the stream is read", async () => (await this.#streamState()).messages === 0);
    this.acknowledged.push(...this.#published);
  }

  #streamState() {
    return until("JetStream answers", async () => {
      const { streams } = await jetstreamManager(this.#nats, { timeout: 1000 });
      return (await streams.info("TROUPE_IN")).state;
    });
  }

  #next(id: string): Acknowledged {
    return { id, session: this.#pick(sessionIds), work: this.#pick(WORK) };
  }

  async #call(client: Client, caller: number): Promise<void> {
    for (let n = 0; !this.#stopping; n++) {
      const { id, session, work } = this.#next(`caller${caller}:${n}`);
      const began = performance.now();
      try {
        const { seq } = await client.session("tally", session).send({ type: "add", data: { id, work } });
        this.acknowledged.push({ id, session, work, seq });
      } catch (error) {
        this.errors.push(`${id}: ${(error as Error).message}`);
      }
      this.#answered[caller] = began;
      this.#longestMs = Math.max(this.#longestMs, performance.now() - began);
      await sleep(Math.random() * THINK_MS);
    }
  }

  async #narrate(tell: (n: number) => Promise<void>): Promise<void> {
    while (!this.#stopping) {
      await tell(this.stories++).catch(({ message }) => this.errors.push(message));
      await sleep(Math.random() * STORY_GAP_MS);
    }
  }

  async #feed(): Promise<void> {
    const stream = jetstream(this.#nats, { timeout: 1000 });
    for (let n = 0; !this.#stopping; n++) {
      const { id, session, work } = this.#next(`feed:${n}`);
      const body = JSON.stringify({ id, type: "add", data: { id, work } });
      await until("JetStream takes a message", async () => {
        const published = this.#published;
        const { seq } = await stream.publish(`troupe.in.default.feed.tally.${session}`, body);
        return published.push({ id, session, work, streamSeq: seq });
      });
      await sleep(10);
    }
  }
}
