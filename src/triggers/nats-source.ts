/** Reads a subject through a durable JetStream consumer that all nodes share. */
import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, type Consumer, DeliverPolicy, type JsMsg, jetstreamManager, StorageType } from "@nats-io/jetstream";
import { type NatsConnection, nanos } from "@nats-io/transport-node";
import { idOf } from "../agent/assignments/assignment.ts";
import { messageOf, type Runtime } from "../agent/engine.ts";
import { connectNats } from "../bus/nats-connection.ts";
import { payloadOf } from "../http/webhook-signatures.ts";
import { type Streams, streamsService } from "../runtime/cluster/streams.ts";
import { receiveOrDeadLetter, type Source } from "./outside.ts";
import type { NatsTrigger } from "./trigger.ts";

const RETRY_MS = 500;
const ACK_WAIT_MS = 5_000;
const KEPT_MS = 7 * 24 * 3_600_000;

/** Resolves, with its stop function, once the consumer exists. */
export async function followSubject(runtime: Runtime, source: Source<NatsTrigger>): Promise<() => Promise<void>> {
  const { agent, name, trigger } = source;
  const streams = runtime.use(streamsService);
  const url = trigger.url ?? (streams ? undefined : process.env.NATS_URL);
  if (!url && !streams) {
    runtime.logger.warn({ agent, trigger: name }, "A NATS trigger is off, because NATS_URL is not set");
    return async () => {};
  }
  const nats = url ? await connectNats(url, `troupe-${agent}-${name}`) : (streams as Streams).nats;
  const durable = `${streams?.namespace ?? "troupe"}_${agent}_${name}_${idOf(trigger.subject).slice(0, 8)}`;
  const stopping = new AbortController();
  const { signal } = stopping;
  const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));

  async function read(first: Consumer): Promise<void> {
    for (let consumer: Consumer | undefined = first; !signal.aborted; ) {
      try {
        consumer ??= await open(nats, trigger.subject, durable);
        const message = await consumer.next({ expires: 2_000 });
        if (signal.aborted) return;
        // Silence may also mean that NATS was wiped.
        if (message) await take(runtime, source, message);
        else await consumer.info();
      } catch (error) {
        if (signal.aborted) return;
        if (consumer)
          runtime.logger.warn({ agent, trigger: name, reason: messageOf(error) }, "A NATS trigger starts again");
        consumer = undefined;
        await Promise.race([stopped, sleep(RETRY_MS)]);
      }
    }
  }

  const stop = async (): Promise<void> => {
    stopping.abort();
    if (url) await nats.close();
  };
  try {
    void read(await open(nats, trigger.subject, durable));
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}

async function open(nats: NatsConnection, subject: string, durable: string): Promise<Consumer> {
  const manager = await jetstreamManager(nats, { checkAPI: false });
  const [existing] = await manager.streams.names(subject).next();
  const stream = existing ?? `TROUPE_TRIGGER_${idOf(subject).slice(0, 12)}`;
  if (!existing) {
    const copies = nats.info?.cluster ? 3 : 1;
    const config = { subjects: [subject], storage: StorageType.File, max_age: nanos(KEPT_MS), num_replicas: copies };
    await manager.streams.add({ name: stream, ...config });
  }
  const info = await manager.consumers.add(stream, {
    durable_name: durable,
    filter_subject: subject,
    ack_policy: AckPolicy.Explicit,
    // A stream that was there before may hold years of messages that were never meant for this trigger.
    deliver_policy: stream.startsWith("TROUPE_TRIGGER_") ? DeliverPolicy.All : DeliverPolicy.New,
    ack_wait: nanos(ACK_WAIT_MS),
    // One at a time keeps their order across nodes.
    max_ack_pending: 1,
  });
  return manager.jetstream().consumers.getConsumerFromInfo(info);
}

async function take(runtime: Runtime, source: Source, message: JsMsg): Promise<void> {
  const { subject, data, headers, info } = message;
  // A wipe resets the sequence, and the time keeps such messages apart.
  const id = headers?.get("Nats-Msg-Id") || `${info.streamSequence}@${info.timestampNanos}`;
  await receiveOrDeadLetter(runtime, source, { id, payload: payloadOf(data), about: { subject } });
  message.ack();
}
