import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { NatsConnection, Subscription } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { fromWire, toWire } from "../machines/wire.ts";
import type { Bus } from "./bus.ts";
import { NatsRequests } from "./nats-requests.ts";
import { NatsWire } from "./nats-wire.ts";

const LONGEST_PLAIN_CHANNEL = 512;
const CLOSE_MS = 1000;

interface Channel {
  readonly subscription: Subscription;
  readonly listeners: Set<(message: unknown) => void>;
}

/** The bus over core NATS. The connection must not echo: this node's own listeners are told directly. */
export class NatsBus implements Bus {
  readonly #nats: NatsConnection;
  readonly #namespace: string;
  readonly #node: string;
  readonly #logger: Logger;
  readonly #wire: NatsWire;
  readonly #requests: NatsRequests;
  readonly #channels = new Map<string, Channel>();
  #downSince: number | undefined;

  constructor(nats: NatsConnection, namespace: string, node: string, logger: Logger) {
    this.#nats = nats;
    this.#namespace = namespace;
    this.#node = node;
    this.#logger = logger;
    this.#wire = new NatsWire(nats, logger);
    this.#requests = new NatsRequests(nats, this.#wire, namespace, node);
    void this.#followStatus();
  }

  /** When the connection was lost, if it is down now. */
  get downSince(): number | undefined {
    return this.#downSince;
  }

  request(node: string, message: unknown, signal: AbortSignal): Promise<unknown> {
    if (this.#downSince !== undefined && node !== this.#node) return Promise.reject(new Error("NATS is unreachable."));
    return this.#requests.request(node, message, signal);
  }

  async serve(node: string, handler: (message: unknown) => Promise<unknown>): Promise<void> {
    if (node !== this.#node) throw new Error(`This bus belongs to ${this.#node} and cannot serve ${node}.`);
    this.#requests.handler = handler;
    await this.#nats.flush();
  }

  publish(channel: string, message: unknown): void {
    const json = JSON.stringify(toWire(message ?? null));
    if (this.#downSince === undefined) this.#wire.send(this.#subject(channel), json);
    if (this.#channels.has(channel)) queueMicrotask(() => this.#deliver(channel, [JSON.parse(json)]));
  }

  async subscribe(channel: string, listener: (message: unknown) => void): Promise<() => void> {
    if (this.#downSince !== undefined) throw new Error("NATS is unreachable.");
    const shared = this.#channels.get(channel) ?? {
      subscription: this.#wire.listen(this.#subject(channel), (messages) => this.#deliver(channel, messages)),
      listeners: new Set(),
    };
    this.#channels.set(channel, shared);
    const own = (message: unknown): void => listener(message);
    shared.listeners.add(own);
    const unsubscribe = (): void => {
      if (!shared.listeners.delete(own) || shared.listeners.size > 0) return;
      this.#channels.delete(channel);
      shared.subscription.unsubscribe();
    };
    try {
      await this.#nats.flush();
    } catch (error) {
      unsubscribe();
      throw error;
    }
    return unsubscribe;
  }

  async close(): Promise<void> {
    if (this.#nats.isClosed()) return;
    this.#wire.flush();
    if (this.#downSince === undefined) {
      await Promise.race([this.#nats.flush().catch(() => {}), sleep(CLOSE_MS, undefined, { ref: false })]);
    }
    this.#downSince ??= Date.now();
    this.#requests.close();
    await this.#nats.close();
  }

  /** A channel may hold dots, spaces and wildcards, and a subject's length is limited. */
  #subject(channel: string): string {
    const name =
      channel.length > LONGEST_PLAIN_CHANNEL
        ? `#${createHash("sha256").update(channel).digest("base64url")}`
        : `=${Buffer.from(channel).toString("base64url")}`;
    return `${this.#namespace}.watch.${name}`;
  }

  #deliver(channel: string, messages: readonly unknown[]): void {
    for (const message of messages.map(fromWire)) {
      for (const listener of this.#channels.get(channel)?.listeners ?? []) {
        try {
          listener(message);
        } catch (error) {
          this.#logger.error({ err: error }, "A listener on the bus threw");
        }
      }
    }
  }

  async #followStatus(): Promise<void> {
    for await (const status of this.#nats.status()) {
      if (status.type === "disconnect") {
        this.#downSince ??= Date.now();
        this.#requests.failAll("NATS is unreachable.");
        this.#logger.warn("NATS is unreachable");
      } else if (status.type === "reconnect") {
        this.#downSince = undefined;
        this.#logger.info("NATS is back");
      } else if (status.type === "error") {
        this.#logger.error({ reason: status.error.message }, "NATS reported an error");
      }
    }
  }
}
