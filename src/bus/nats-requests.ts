import type { NatsConnection } from "@nats-io/transport-node";
import { fromWire, toWire } from "../machines/wire.ts";
import type { NatsWire } from "./nats-wire.ts";

/** How often a node asks about the requests that are still unanswered. */
const PROBE_EVERY_MS = 500;

const REQUEST = 0;
const ANSWER = 1;
/** "Are you still working on this?" Messages keep their order, so `LOST` cannot overtake an answer. */
const PROBE = 2;
const LOST = 3;

type Entry = [kind: number, id: number, body?: unknown];

interface Pending {
  readonly resolve: (answer: unknown) => void;
  readonly reject: (reason: unknown) => void;
  readonly peer: Peer;
  /** The requests that share its signal. */
  readonly siblings: Set<number>;
}

interface Peer {
  readonly node: string;
  readonly subject: string;
  /** Where the server reports that the peer is gone. It also tells the peer who is sending. */
  readonly reply: string;
  /** The ids of the peer's requests that this node is working on. */
  readonly working: Set<number>;
}

/** Requests between nodes, many to a message. A request may take any time, yet a lost one fails within a second. */
export class NatsRequests {
  handler: ((message: unknown) => Promise<unknown>) | undefined;
  readonly #wire: NatsWire;
  readonly #namespace: string;
  readonly #node: string;
  readonly #peers = new Map<string, Peer>();
  readonly #pending = new Map<number, Pending>();
  readonly #bySignal = new WeakMap<AbortSignal, Set<number>>();
  readonly #timer = setInterval(() => this.#probe(), PROBE_EVERY_MS).unref();
  #lastId = 0;
  #probeUpTo = 0;

  constructor(nats: NatsConnection, wire: NatsWire, namespace: string, node: string) {
    this.#wire = wire;
    this.#namespace = namespace;
    this.#node = node;
    const own = `${namespace}.node.${node}`;
    wire.listen(own, (entries, reply = "") => this.#receive(this.#peer(reply.split(".")[2] ?? ""), entries as Entry[]));
    nats.subscribe(`${own}.gone.*`, {
      callback: (error, message) => {
        const gone = error ? undefined : message.subject.split(".")[4];
        if (gone) this.failAll(`The node ${gone} is gone.`, gone);
      },
    });
  }

  request(node: string, message: unknown, signal: AbortSignal): Promise<unknown> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const id = ++this.#lastId;
      const peer = this.#peer(node);
      this.#send(peer, [REQUEST, id, message]);
      this.#pending.set(id, { resolve, reject, peer, siblings: this.#watch(signal).add(id) });
    });
  }

  /** Fails the unanswered requests to `node`, or to every node. */
  failAll(reason: string, node?: string): void {
    const error = new Error(reason);
    for (const [id, { peer }] of this.#pending)
      if (node === undefined || peer.node === node) this.#take(id)?.reject(error);
  }

  close(): void {
    clearInterval(this.#timer);
    this.failAll("The bus is closed.");
  }

  #peer(node: string): Peer {
    let peer = this.#peers.get(node);
    if (!peer) {
      const nodes = `${this.#namespace}.node`;
      peer = { node, subject: `${nodes}.${node}`, reply: `${nodes}.${this.#node}.gone.${node}`, working: new Set() };
      this.#peers.set(node, peer);
    }
    return peer;
  }

  /** Thousands of requests may share a signal, so each signal gets one listener. */
  #watch(signal: AbortSignal): Set<number> {
    const known = this.#bySignal.get(signal);
    if (known) return known;
    const ids = new Set<number>();
    this.#bySignal.set(signal, ids);
    const abort = (): void => {
      for (const id of ids) this.#take(id)?.reject(signal.reason);
    };
    signal.addEventListener("abort", abort, { once: true });
    return ids;
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    pending?.siblings.delete(id);
    return pending;
  }

  #send(peer: Peer, [kind, id, body]: Entry): void {
    const json = JSON.stringify(body === undefined ? [kind, id] : [kind, id, toWire(body)]);
    if (peer.node === this.#node) queueMicrotask(() => this.#receive(peer, [JSON.parse(json) as Entry]));
    else this.#wire.send(peer.subject, json, peer.reply);
  }

  #receive(peer: Peer, entries: readonly Entry[]): void {
    for (const [kind, id, json] of entries) {
      const body = fromWire(json);
      if (kind === ANSWER) this.#take(id)?.resolve(body);
      else if (kind === LOST) this.#take(id)?.reject(new Error(`A request to ${peer.node} was lost.`));
      else if (kind === REQUEST && this.handler) void this.#answer(peer, id, this.handler(body));
      else if (!peer.working.has(id)) this.#send(peer, [LOST, id]);
    }
  }

  async #answer(peer: Peer, id: number, answer: Promise<unknown>): Promise<void> {
    peer.working.add(id);
    try {
      this.#send(peer, [ANSWER, id, await answer]);
    } catch {
      this.#send(peer, [LOST, id]);
    }
    peer.working.delete(id);
  }

  #probe(): void {
    for (const [id, { peer }] of this.#pending) {
      if (id > this.#probeUpTo) break;
      this.#send(peer, [PROBE, id]);
    }
    this.#probeUpTo = this.#lastId;
    for (const [node, { working }] of this.#peers) if (working.size === 0) this.#peers.delete(node);
  }
}
