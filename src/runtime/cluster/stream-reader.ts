import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, type Consumer, DeliverPolicy, type JsMsg, jetstreamManager } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { type Streams, streamName } from "./streams.ts";

const CHECK_EVERY_MS = 100;
const RETRY_MS = 250;
const REQUEST_MS = 2000;
const FETCH = { max_messages: 256, expires: 1000 };
/** What may be on its way to inboxes at once. Past either bound, messages wait in the stream. */
const WINDOW = { messages: 16_384, bytes: 64 * 1024 * 1024 };

export interface StreamReaderOptions {
  readonly streams: Streams;
  readonly logger: Logger;
  /** A value while this node is the one to read. Reading starts afresh when it changes. */
  readonly fence: () => string | undefined;
  /** Gets the messages in the stream's order. Resolving acknowledges; it rejects only once `signal` has aborted. */
  readonly begin: (signal: AbortSignal) => (message: JsMsg) => Promise<void>;
}

/**
 * Reads the inbound stream in order, on one node at a time. A new reader deletes its predecessor's consumer and
 * starts at the oldest message that is not acknowledged, and so does one that finds a delivery missing. Each
 * reader thus hands on a gapless run of the stream, and what two readers both hand on is dropped by its id.
 */
export class StreamReader {
  readonly #options: StreamReaderOptions;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;

  constructor(options: StreamReaderOptions) {
    this.#options = options;
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { fence, logger, streams } = this.#options;
    // Deliveries and requests may have been lost with a connection, so a new one starts the reading afresh too.
    const standing = (): string => `${fence()} ${streams.nats.info?.server_id} ${streams.nats.info?.client_id}`;
    const { signal: stopping } = this.#stopping;
    let lastFailure = "";
    for (let term = 0; !stopping.aborted; term++) {
      const held = fence();
      if (held !== undefined) {
        const began = standing();
        const reading = new AbortController();
        const ended = new Promise((resolve) => reading.signal.addEventListener("abort", resolve));
        const watch = setInterval(() => (stopping.aborted || standing() !== began) && reading.abort(), CHECK_EVERY_MS);
        try {
          await Promise.race([ended, this.#read(`reader-${held.replaceAll(".", "-")}-${term}`, reading.signal)]);
          lastFailure = "";
        } catch (error) {
          const reason = (error as Error).message;
          if (reason !== lastFailure) logger.warn({ reason }, "Reading from JetStream starts again");
          lastFailure = reason;
        }
        clearInterval(watch);
        reading.abort();
      }
      await sleep(held === undefined ? CHECK_EVERY_MS : RETRY_MS, undefined, { signal: stopping }).catch(() => {});
    }
  }

  async #takeOver(name: string, signal: AbortSignal): Promise<Consumer> {
    const { streams } = this.#options;
    const stream = streamName(streams.namespace, "in");
    await Promise.all([streams.ensure("in"), streams.ensure("out")]);
    const manager = await jetstreamManager(streams.nats, { checkAPI: false, timeout: REQUEST_MS });
    // The client's own listing waits for each consumer's leader, and leaves out those that have none.
    const earlier = await streams.nats.request(`$JS.API.CONSUMER.NAMES.${stream}`, "", { timeout: REQUEST_MS });
    signal.throwIfAborted();
    for (const consumer of earlier.json<{ consumers?: string[] }>().consumers ?? [])
      await manager.consumers.delete(stream, consumer);
    const info = await manager.consumers.add(stream, {
      durable_name: name,
      ack_policy: AckPolicy.Explicit,
      deliver_policy: DeliverPolicy.All,
      ack_wait: nanos(30_000),
      max_ack_pending: WINDOW.messages,
    });
    return manager.jetstream().consumers.getConsumerFromInfo(info);
  }

  async #read(name: string, signal: AbortSignal): Promise<void> {
    const consumer = await this.#takeOver(name, signal);
    const handOn = this.#options.begin(signal);
    const inFlight = new Set<number>();
    let inFlightBytes = 0;
    let delivered = 0;
    while (!signal.aborted) {
      if (inFlightBytes > WINDOW.bytes) {
        await sleep(CHECK_EVERY_MS);
        continue;
      }
      const before = delivered;
      for await (const message of await consumer.fetch(FETCH)) {
        if (signal.aborted) return;
        if (message.info.deliverySequence !== ++delivered) throw new Error("A delivery was lost.");
        if (inFlight.has(message.seq)) continue;
        inFlight.add(message.seq);
        inFlightBytes += message.data.length;
        handOn(message)
          .then(() => {
            inFlight.delete(message.seq);
            inFlightBytes -= message.data.length;
            // A consumer of the same name can never come back, so a late acknowledgement cannot hit another message.
            message.ack();
          })
          .catch(() => {});
      }
      // Silence may also mean that the last deliveries were lost, or that the stream was wiped.
      if (delivered === before && (await consumer.info()).delivered.consumer_seq !== delivered) {
        throw new Error("A delivery was lost.");
      }
    }
  }
}
