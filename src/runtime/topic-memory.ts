/**
 * What a topic remembers for those who subscribe later. Each hour of a topic is a session whose journal holds that
 * hour's events, and which erases itself once the hour is older than `LIMITS.topicMemoryMs`.
 *
 * No event is missed between the memory and the live subscription, because each side writes before it reads:
 * 1. A publisher stores the event here, and then looks up the subscribers.
 * 2. A subscriber stores its subscription, and then reads what is here.
 * Whichever write comes second, the read after it finds the first. If both find it, the event's key applies it once.
 */
import { z } from "zod";
import type { Route } from "../actors/commands.ts";
import type { NodeContext } from "../actors/node.ts";
import type { MissedEvents } from "../actors/outbox.ts";
import type { SessionDump } from "../actors/transfer.ts";
import { sessionKey } from "../machines/address.ts";
import { systemCaller } from "../machines/gateway.ts";
import { prefixes, sessionOfKey } from "../machines/index-keys.ts";
import { writeJson } from "../machines/json.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller, EventInput, InboxRecord } from "../machines/records.ts";
import { defineSession } from "../machines/session.ts";
import { digest } from "../store/packing.ts";
import { Reader } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import { keyBatches } from "./lists.ts";

const TOPIC_HOURS = "_topic-hours";
const HOUR_MS = 3_600_000;
const ENTRIES_PER_READ = 32;
/** A subscriber that missed more than this gets the latest events, and is told that there were more. */
const MAX_MISSED = { events: LIMITS.mailbox, chars: 16 * 1024 * 1024 };
/** Ends the id of a session that only records that its hour was erased. */
const ERASED = ".erased";

export interface TopicEvent {
  readonly caller: Caller;
  readonly topic: string;
  readonly event: EventInput;
  /** The idempotency key, already scoped by its sender. */
  readonly key: string;
  readonly trace?: string;
}

export const topicHours = defineSession({
  name: TOPIC_HOURS,
  description: "One hour of the events that a topic remembers.",
  roles: {},
  input: z.object({ hour: z.number() }),
  state: z.object({ keepMs: z.number().optional(), erasedAt: z.number().optional() }),
  events: { opened: { from: [] }, published: { from: [], data: z.custom<TopicEvent>() }, erased: { from: [] } },
  eraseWhenDone: true,
  onStart(step) {
    step.setState({ keepMs: (step.input.hour + 1) * HOUR_MS + LIMITS.topicMemoryMs - step.now });
    step.raise({ type: "opened" });
  },
  on: { erased: (step) => step.setState({ erasedAt: step.now }) },
  machine: (chart) =>
    chart(
      {
        initial: "opening",
        states: {
          opening: { on: { opened: "remembering" } },
          remembering: { after: { keep: "expired" } },
          expired: { type: "final" },
        },
      },
      { delays: { keep: ({ context }) => context.keepMs ?? 0 } },
    ),
});

export class TopicMemory {
  readonly #node: NodeContext;
  readonly #route: Route;

  constructor(node: NodeContext, route: Route) {
    this.#node = node;
    this.#route = route;
  }

  /** Resolves once the event is stored. */
  async remember(published: TopicEvent): Promise<void> {
    const { caller, topic, key } = published;
    const hour = hourOf(this.#node.clock.now());
    try {
      await this.#tell(caller.tenant, idOf(topic, hour), hour, { type: "published", data: published }, key);
    } catch (error) {
      const { code } = error as Problem;
      // Only a node of release 0.1.0, which is about to give up its shards, has no such agent.
      if (code === "not_found") throw new Problem("unavailable", "The cluster is being upgraded. Try again shortly.");
      // A retry may come with a renewed token. Whether it is the same event is for the subscribers to say.
      if (code !== "key_conflict") throw error;
    }
  }

  /** The topic's events from a time on, oldest first. */
  async since(tenant: string, topic: string, from: number): Promise<MissedEvents> {
    const now = this.#node.clock.now();
    const oldest = now - LIMITS.topicMemoryMs;
    const messages: InboxRecord[] = [];
    // A publisher's clock may be ahead of this node's.
    const hours = hoursFrom(hourOf(now + 60_000), hourOf(Math.max(from, oldest)));
    const readers = hours.map((hour) => this.#reader(tenant, idOf(topic, hour)));
    let whole = from >= oldest;
    let chars = 0;
    try {
      const found = await Promise.all(readers.map((reader) => reader.outline()));
      for (const [at, reader] of readers.entries()) {
        for await (const published of newestFirst(reader, found[at]?.head.seq ?? 0, from)) {
          chars += writeJson(published).length;
          if (messages.length === MAX_MISSED.events || chars > MAX_MISSED.chars)
            return { messages: messages.reverse(), complete: false };
          messages.push({ ...published, scoped: true });
        }
      }
    } catch (error) {
      if (error instanceof Problem) throw error;
      // The hour was erased while it was being read, or is damaged.
      whole = false;
    }
    // An erasure is recorded before it happens, so looking afterwards finds any that hid an event.
    const erasures = await Promise.all(hours.map((hour) => this.#erasedUpTo(tenant, topic, hour)));
    return { messages: messages.reverse(), complete: whole && erasures.every((upTo) => upTo < from) };
  }

  /** Erases the topic's hours that began by this time. */
  async forget(tenant: string, topic: string, upTo: number): Promise<void> {
    for await (const { id, hour } of this.#hours(tenant, `${digest(topic)}.`))
      if (hour * HOUR_MS <= upTo) await this.#erase(tenant, id, hour);
  }

  /** Erases every hour, of any topic, in which this person sent an event. It reads all that the tenant's topics hold. */
  async forgetSender(tenant: string, sub: string): Promise<void> {
    for await (const { id, hour } of this.#hours(tenant, "")) {
      const reader = this.#reader(tenant, id);
      for await (const { caller } of newestFirst(reader, (await reader.outline())?.head.seq ?? 0, 0)) {
        if (caller.sub !== sub) continue;
        await this.#erase(tenant, id, hour);
        break;
      }
    }
  }

  /** Erases what is remembered, up to a session's last step, of each topic that it followed or sent to. */
  async forgetAround({ address, journal }: SessionDump): Promise<void> {
    const lastAt = journal.at(-1)?.at ?? 0;
    if (lastAt + HOUR_MS + LIMITS.topicMemoryMs < this.#node.clock.now()) return;
    // A fork only copies its source's journal.
    if (journal.some(({ origin }) => origin?.fork)) return;
    const topics = new Set<string>();
    for (const { origin, items = [], sends = [] } of journal) {
      for (const topic of [origin, ...items].flatMap((record) => record?.topics ?? [])) topics.add(topic);
      for (const { to } of sends) if ("topic" in to) topics.add(to.topic);
    }
    // A send leaves a moment after the step that made it.
    for (const topic of topics) await this.forget(address.tenant, topic, lastAt + 60_000);
  }

  async *#hours(tenant: string, idPrefix: string): AsyncGenerator<{ id: string; hour: number }> {
    for await (const keys of keyBatches(this.#node.ports.store, prefixes.byId(tenant, TOPIC_HOURS) + idPrefix, 512)) {
      for (const id of keys.map(sessionOfKey)) if (!id.endsWith(ERASED)) yield { id, hour: Number(id.split(".")[1]) };
    }
  }

  async #erase(tenant: string, id: string, hour: number): Promise<void> {
    const record = (): Promise<unknown> => this.#tell(tenant, id + ERASED, hour, { type: "erased" });
    await record();
    await this.#route(keyOf(tenant, id), { op: "erase" }).catch((error: Problem) => {
      if (error.code !== "not_found") throw error;
    });
    // An event that arrived since the first record has been erased too.
    await record();
  }

  async #erasedUpTo(tenant: string, topic: string, hour: number): Promise<number> {
    const stored = await this.#reader(tenant, idOf(topic, hour) + ERASED).outline();
    const { erasedAt = Number.NEGATIVE_INFINITY } = (stored?.head.root.data ?? {}) as { erasedAt?: number };
    return Math.min(erasedAt, (hour + 1) * HOUR_MS);
  }

  #tell(tenant: string, id: string, hour: number, event: EventInput, key?: string): Promise<unknown> {
    const start = { input: { hour } };
    return this.#route(keyOf(tenant, id), { op: "event", caller: systemCaller(tenant), event, key, start });
  }

  #reader(tenant: string, id: string): Reader {
    const { store, ownership } = this.#node.ports;
    return new Reader(store, slotOf(keyOf(tenant, id), ownership.shards));
  }
}

async function* newestFirst(reader: Reader, lastSeq: number, from: number): AsyncGenerator<TopicEvent> {
  for (let upTo = lastSeq; upTo > 0; upTo -= ENTRIES_PER_READ) {
    for (const { at, event } of (await reader.range(Math.max(0, upTo - ENTRIES_PER_READ), upTo)).reverse()) {
      if (at < from) return;
      if (event.type === "published") yield event.data as TopicEvent;
    }
  }
}

function hourOf(time: number): number {
  return Math.floor(time / HOUR_MS);
}

function hoursFrom(latest: number, earliest: number): number[] {
  return Array.from({ length: latest - earliest + 1 }, (_, back) => latest - back);
}

/** A topic's name may be a person's, and lists of sessions show ids, so an id holds only its digest. */
function idOf(topic: string, hour: number): string {
  return `${digest(topic)}.${hour}`;
}

function keyOf(tenant: string, session: string): string {
  return sessionKey({ tenant, agent: TOPIC_HOURS, session });
}
