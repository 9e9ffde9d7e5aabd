import { randomUUID } from "node:crypto";
import { headers, type Msg, type NatsConnection, type Subscription } from "@nats-io/transport-node";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";

const PART = "Troupe-Part";
const HEADER_ROOM_BYTES = 256;
const PARTIAL_MESSAGES = 1024;
const PARTS_TIMEOUT_MS = 30_000;

/** Sends what one tick produced for one subject as one JSON array, in parts when it is past the server's limit. */
export class NatsWire {
  readonly #nats: NatsConnection;
  readonly #logger: Logger;
  readonly #partial = new LRUCache<string, Uint8Array[]>({ max: PARTIAL_MESSAGES, ttl: PARTS_TIMEOUT_MS });
  #batches = new Map<string, { json: string; readonly reply: string | undefined }>();

  constructor(nats: NatsConnection, logger: Logger) {
    this.#nats = nats;
    this.#logger = logger;
  }

  /** If nobody listens on `subject`, the server says so on `reply`. */
  send(subject: string, json: string, reply?: string): void {
    const batch = this.#batches.get(subject);
    if (batch) {
      batch.json += `,${json}`;
      return;
    }
    if (this.#batches.size === 0) setImmediate(() => this.flush());
    this.#batches.set(subject, { json, reply });
  }

  flush(): void {
    const batches = this.#batches;
    this.#batches = new Map();
    if (this.#nats.isClosed()) return;
    for (const [subject, { json, reply }] of batches) {
      try {
        this.#publish(subject, Buffer.from(`[${json}]`), reply);
      } catch (error) {
        this.#logger.warn({ err: error }, "A message to NATS was dropped");
      }
    }
  }

  listen(subject: string, receive: (entries: unknown[], reply: string | undefined) => void): Subscription {
    return this.#nats.subscribe(subject, {
      callback: (refusal, message) => {
        try {
          if (refusal) throw refusal;
          const bytes = this.#whole(message);
          if (bytes) receive(JSON.parse(bytes.toString()) as unknown[], message.reply);
        } catch (error) {
          this.#logger.warn({ err: error, subject }, "A message from NATS was dropped");
        }
      },
    });
  }

  #publish(subject: string, bytes: Buffer, reply: string | undefined): void {
    const partBytes = (this.#nats.info?.max_payload ?? 1 << 20) - HEADER_ROOM_BYTES;
    if (bytes.length <= partBytes) {
      this.#nats.publish(subject, bytes, { reply });
      return;
    }
    const id = randomUUID();
    const count = Math.ceil(bytes.length / partBytes);
    for (let at = 0; at < count; at++) {
      const marks = headers();
      marks.set(PART, `${id} ${count}`);
      this.#nats.publish(subject, bytes.subarray(at * partBytes, (at + 1) * partBytes), { reply, headers: marks });
    }
  }

  /** Parts arrive in order. If one is lost, the count is never reached and the rest expire. */
  #whole({ data, headers }: Msg): Buffer | undefined {
    const mark = headers?.get(PART);
    if (!mark) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    const parts = this.#partial.get(mark) ?? [];
    if (parts.push(data) < Number(mark.split(" ")[1])) return void this.#partial.set(mark, parts);
    this.#partial.delete(mark);
    return Buffer.concat(parts);
  }
}
