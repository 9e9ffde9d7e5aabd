import { Queue, Worker } from "bullmq";
import type { Logger } from "pino";
import type { Consumer, EffectQueue, EffectRef, Limit } from "../actors/queue.ts";
import { createRedisClient } from "../store/redis/client.ts";
import type { RedisLink } from "../store/redis/connection.ts";
import { RedisPermits } from "./bullmq-permits.ts";

/** A burst past this size becomes several jobs, so that it spreads over the workers. */
const EFFECTS_PER_JOB = 256;
const RETRY_MS = 250;

export interface BullQueueOptions {
  readonly redisUrl: string;
  readonly link: RedisLink;
  readonly namespace: string;
  readonly node: string;
  readonly logger: Logger;
}

/** Delivers effects through BullMQ. A job ends when its effects are handed over, so none waits for another. */
export class BullQueue implements EffectQueue {
  readonly inProcess = false;
  readonly #options: BullQueueOptions;
  readonly #prefix: string;
  readonly #queues = new Map<string, Queue<EffectRef[]>>();
  readonly #permits = new Map<string, RedisPermits>();
  readonly #stops = new Set<() => Promise<void>>();
  readonly #adding = new Set<Promise<unknown>>();
  #batches = new Map<string, EffectRef[]>();
  #closed = false;

  constructor(options: BullQueueOptions) {
    this.#options = options;
    this.#prefix = `${options.namespace}:jobs`;
  }

  push(queue: string, ref: EffectRef): void {
    if (this.#closed) return;
    if (this.#batches.size === 0) setImmediate(() => this.#flush());
    const batch = this.#batches.get(queue);
    if (batch) batch.push(ref);
    else this.#batches.set(queue, [ref]);
  }

  async consume(queue: string, consumer: Consumer): Promise<() => Promise<void>> {
    const connection = createRedisClient(this.#options.redisUrl, "patient").on("error", this.#report);
    const handOver = async ({ data }: { data: EffectRef[] }): Promise<void> => {
      for (const ref of data) consumer.accept(ref);
      await consumer.room();
    };
    const worker = new Worker<EffectRef[]>(bullName(queue), handOver, {
      connection,
      prefix: this.#prefix,
      autorun: false,
      skipVersionCheck: true,
      runRetryDelay: RETRY_MS,
      drainDelay: 1,
    }).on("error", this.#report);
    const stop = async (): Promise<void> => {
      if (!this.#stops.delete(stop)) return;
      await worker.close(true);
      connection.disconnect();
    };
    this.#stops.add(stop);
    await worker.waitUntilReady();
    consumer
      .room()
      .then(() => worker.run())
      .catch(this.#report);
    return stop;
  }

  permit(name: string, limit: Limit, signal: AbortSignal): Promise<() => void> {
    const { link, namespace, node } = this.#options;
    const permits = this.#permits.get(name) ?? new RedisPermits(link, namespace, node, name);
    this.#permits.set(name, permits);
    return permits.take(limit, signal);
  }

  /** How many jobs wait for a worker. */
  waitingJobs(queue: string): Promise<number> {
    return this.#queue(queue).getWaitingCount();
  }

  async close(): Promise<void> {
    this.#flush();
    this.#closed = true;
    for (const permits of this.#permits.values()) permits.close();
    await Promise.all([...this.#adding, ...[...this.#stops].map((stop) => stop())]);
    await Promise.allSettled([...this.#queues.values()].map((queue) => queue.close()));
    this.#options.link.close();
  }

  /** A job that cannot be added is dropped: its effects are still in the outbox, which offers them again. */
  #flush(): void {
    const batches = this.#batches;
    this.#batches = new Map();
    for (const [name, refs] of batches) {
      for (let from = 0; from < refs.length; from += EFFECTS_PER_JOB) {
        const adding = this.#queue(name)
          .add("effects", refs.slice(from, from + EFFECTS_PER_JOB))
          .catch(this.#report)
          .finally(() => this.#adding.delete(adding));
        this.#adding.add(adding);
      }
    }
  }

  #queue(name: string): Queue<EffectRef[]> {
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new Queue<EffectRef[]>(bullName(name), {
        connection: this.#options.link.client,
        prefix: this.#prefix,
        skipVersionCheck: true,
        skipWaitingForReady: true,
        defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
        streams: { events: { maxLen: 100 } },
      }).on("error", this.#report);
      this.#queues.set(name, queue);
    }
    return queue;
  }

  readonly #report = (error: Error): void => this.#options.logger.debug({ reason: error.message }, "BullMQ failed");
}

/** BullMQ forbids colons in a name, and on Redis Cluster a queue's keys must share a hash tag. */
function bullName(queue: string): string {
  return `{queue.${encodeURIComponent(queue)}}`;
}
