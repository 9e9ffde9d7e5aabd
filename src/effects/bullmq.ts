import { type BackendFactory, type IQueueBackend, Queue, Worker } from "bullmq";
import type { Logger } from "pino";
import type { Consumer, EffectQueue, EffectRef, Limit } from "../actors/queue.ts";
import type { PermitCounter } from "./permit-counter.ts";
import { SharedPermits } from "./shared-permits.ts";

/** A burst past this size becomes several jobs, so that it spreads over the workers. */
const EFFECTS_PER_JOB = 256;
const RETRY_MS = 250;

type JobQueue<Connection> = Queue<EffectRef[], void, string, EffectRef[], void, string, IQueueBackend, Connection>;

/** Where BullMQ keeps its jobs: in the cluster's Redis or in its PostgreSQL. */
export interface JobStorage<Connection> {
  readonly backend: BackendFactory<IQueueBackend, Connection>;
  /** BullMQ's name for one of the app's queues. */
  nameOf(queue: string): string;
  readonly prefix?: string;
  /** The connection that adds jobs. It fails at once while the server is away. */
  readonly producer: Connection;
  /** A connection for one worker, and the function that gives it up. */
  consumer(): [connection: Connection, release: () => void];
  close(): void;
}

export interface ClusterQueue extends EffectQueue {
  /** How many jobs wait for a worker. */
  waitingJobs(queue: string): Promise<number>;
}

/** Delivers effects through BullMQ. A job ends when its effects are handed over, so none waits for another. */
export class BullQueue<Connection> implements ClusterQueue {
  readonly inProcess = false;
  readonly #storage: JobStorage<Connection>;
  readonly #counter: PermitCounter;
  readonly #logger: Logger;
  readonly #queues = new Map<string, JobQueue<Connection>>();
  readonly #permits = new Map<string, SharedPermits>();
  readonly #stops = new Set<() => Promise<void>>();
  readonly #adding = new Set<Promise<unknown>>();
  #batches = new Map<string, EffectRef[]>();
  #closed = false;

  constructor(storage: JobStorage<Connection>, counter: PermitCounter, logger: Logger) {
    this.#storage = storage;
    this.#counter = counter;
    this.#logger = logger;
  }

  push(queue: string, ref: EffectRef): void {
    if (this.#closed) return;
    if (this.#batches.size === 0) setImmediate(() => this.#flush());
    const batch = this.#batches.get(queue);
    if (batch) batch.push(ref);
    else this.#batches.set(queue, [ref]);
  }

  async consume(queue: string, consumer: Consumer): Promise<() => Promise<void>> {
    const { backend, prefix, nameOf } = this.#storage;
    const [connection, release] = this.#storage.consumer();
    const handOver = async ({ data }: { data: EffectRef[] }): Promise<void> => {
      for (const ref of data) consumer.accept(ref);
      await consumer.room();
    };
    const options = {
      connection,
      prefix,
      autorun: false,
      skipVersionCheck: true,
      runRetryDelay: RETRY_MS,
      drainDelay: 1,
    };
    const worker = new Worker(nameOf(queue), handOver, options, backend).on("error", this.#report);
    const stop = async (): Promise<void> => {
      if (!this.#stops.delete(stop)) return;
      await worker.close(true);
      release();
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
    const permits = this.#permits.get(name) ?? new SharedPermits(this.#counter, name);
    this.#permits.set(name, permits);
    return permits.take(limit, signal);
  }

  waitingJobs(queue: string): Promise<number> {
    return this.#queue(queue).getWaitingCount();
  }

  async close(): Promise<void> {
    this.#flush();
    this.#closed = true;
    for (const permits of this.#permits.values()) permits.close();
    await Promise.all([...this.#adding, ...[...this.#stops].map((stop) => stop())]);
    await Promise.allSettled([...this.#queues.values()].map((queue) => queue.close()));
    this.#storage.close();
  }

  /** A job that cannot be added is dropped: its effects are still in the outbox, which offers them again. */
  #flush(): void {
    const batches = this.#batches;
    this.#batches = new Map();
    for (const [name, refs] of batches) {
      const jobs = Array.from({ length: Math.ceil(refs.length / EFFECTS_PER_JOB) }, (_, at) => ({
        name: "effects",
        data: refs.slice(at * EFFECTS_PER_JOB, (at + 1) * EFFECTS_PER_JOB),
      }));
      const adding = this.#queue(name)
        .addBulk(jobs)
        .catch(this.#report)
        .finally(() => this.#adding.delete(adding));
      this.#adding.add(adding);
    }
  }

  #queue(name: string): JobQueue<Connection> {
    const known = this.#queues.get(name);
    if (known) return known;
    const { backend, prefix, producer, nameOf } = this.#storage;
    const options = {
      connection: producer,
      prefix,
      skipVersionCheck: true,
      skipWaitingForReady: true,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      streams: { events: { maxLen: 100 } },
    };
    const queue: JobQueue<Connection> = new Queue(nameOf(name), options, backend);
    queue.on("error", this.#report);
    this.#queues.set(name, queue);
    // BullMQ remembers a failed start for good, so a queue that was made during an outage is made again.
    queue
      .waitUntilReady()
      .catch(() => {
        this.#queues.delete(name);
        return queue.close();
      })
      .catch(this.#report);
    return queue;
  }

  readonly #report = (error: Error): void => this.#logger.debug({ reason: error.message }, "BullMQ failed");
}
