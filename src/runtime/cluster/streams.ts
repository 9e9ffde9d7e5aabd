import {
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  jetstream,
  jetstreamManager,
  RetentionPolicy,
  StorageType,
  type StreamConfig,
} from "@nats-io/jetstream";
import { type NatsConnection, nanos } from "@nats-io/transport-node";
import type { OutgoingEvent, Outlet } from "../../bus/outlet.ts";
import type { Service } from "../../machines/gateway.ts";
import { writeJson } from "../../machines/json.ts";
import { messageOf } from "../../machines/problem.ts";

const WEEK_MS = 7 * 24 * 3600 * 1000;

const CONFIGS = {
  // A work queue forgets what was acknowledged, and allows only one reader. It refuses publishers when it is full.
  // JetStream dedupes `Nats-Msg-Id` across all tenants and sessions, so its window is as short as it can be.
  in: { retention: RetentionPolicy.Workqueue, discard: DiscardPolicy.New, duplicate_window: nanos(100) },
  out: { retention: RetentionPolicy.Limits, max_age: nanos(WEEK_MS) },
} satisfies Record<string, Partial<StreamConfig>>;

export type Direction = keyof typeof CONFIGS;

export const streamName = (namespace: string, direction: Direction): string =>
  `${namespace}_${direction}`.toUpperCase();

/** Makes any text one token of a subject. */
export function subjectToken(text: string): string {
  return encodeURIComponent(text).replaceAll(".", "%2E").replaceAll("*", "%2A");
}

/** The two JetStream streams: messages from integrations, and events for them. */
export class Streams implements Outlet {
  readonly nats: NatsConnection;
  readonly namespace: string;
  readonly #replicas: number | undefined;

  constructor(nats: NatsConnection, namespace: string, replicas?: number) {
    this.nats = nats;
    this.namespace = namespace;
    this.#replicas = replicas;
  }

  /** The stream's settings, if it exists. */
  async find(direction: Direction): Promise<StreamConfig | undefined> {
    const { streams } = await jetstreamManager(this.nats, { checkAPI: false });
    try {
      return (await streams.info(streamName(this.namespace, direction))).config;
    } catch (error) {
      if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound) return undefined;
      throw error;
    }
  }

  /** Creates the stream if it is missing. One that exists keeps the limits that an operator gave it. */
  async ensure(direction: Direction): Promise<void> {
    const name = streamName(this.namespace, direction);
    const found = await this.find(direction);
    if (direction === "in" && found && found.retention !== RetentionPolicy.Workqueue) {
      throw new Error(`The stream ${name} must have work-queue retention. Delete it, and a node will create it.`);
    }
    if (found) return;
    const { streams } = await jetstreamManager(this.nats, { checkAPI: false });
    const replicas = this.#replicas ?? (this.nats.info?.cluster ? 3 : 1);
    const subjects = [`${this.namespace}.${direction}.>`];
    try {
      await streams.add({ name, subjects, storage: StorageType.File, num_replicas: replicas, ...CONFIGS[direction] });
    } catch (error) {
      throw new Error(
        `The stream ${name} could not be created on ${replicas} NATS servers (TROUPE_NATS_REPLICAS): ${messageOf(error)}`,
      );
    }
  }

  async emit({ id, from, type, data }: OutgoingEvent): Promise<void> {
    const place = [from.tenant, from.agent, from.session].map(subjectToken);
    const subject = [this.namespace, "out", ...place, subjectToken(type)].join(".");
    const event = writeJson({ specversion: "1.0", id, source: `/${place.join("/")}`, type, data });
    const publish = () => jetstream(this.nats).publish(subject, event, { msgID: id });
    // After a wipe of NATS the stream is gone.
    await publish().catch(() => this.ensure("out").then(publish));
  }
}

/** The cluster's connection to JetStream. An embedded node has none. */
export const streamsService: Service<Streams> = { name: "streams" };
