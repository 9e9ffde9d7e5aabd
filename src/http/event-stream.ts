import type { FastifyReply } from "fastify";
import { writeJson } from "../machines/json.ts";
import { Problem } from "../machines/problem.ts";
import { problemBody } from "./problems.ts";
import { WriteBatching } from "./write-batching.ts";

/** How far a watcher may fall behind, beyond its largest unsent frame, before it is cut off. */
export const STREAM_BUFFER_BYTES = 1024 * 1024;
export const HEARTBEAT_MS = 15_000;
/** How long a watcher has to read what is left of a stream that has ended. */
const LINGER_MS = 30_000;

/** The last two keep nginx, and a host's compression, from holding frames back. */
const STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "x-accel-buffering": "no",
  "cache-control": "no-store, no-transform",
};

/** The sending end of a stream. Nothing on it waits or throws, and after the end it does nothing. */
export interface EventSink {
  /** `event` must be a name from code: unlike `data`, it is not escaped. */
  send(data: unknown, fields?: { readonly event?: string; readonly id?: number }): void;
  /**
   * Like `send`, for a piece of provisional text in plain JSON data. A busy node may hold it for a moment, but never
   * past a later `send`. Half of a surrogate pair stays as it is, for the next piece to complete.
   */
  sendToken(data: object, event?: string): void;
  /** Sends one line from code as it is, for a protocol whose last event is not JSON. */
  sendLine(line: string): void;
  /** A problem is sent as a last event named `end`, or as the HTTP status if nothing was sent yet. */
  end(problem?: Problem): void;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a source with nothing to stop need not return anything
type Stop = void | (() => void);

/** What another protocol asks of its streams. */
export interface StreamFormat {
  /** Added to the answer's own. */
  readonly headers?: Readonly<Record<string, string>>;
  /** The last event of a stream that a problem ends, in place of the one named `end`. */
  errorEvent?(problem: Problem): unknown;
}

/** A handler's answer in server-sent events. `open` may throw a `Problem`, and returns what stops its source. */
export class EventStream {
  readonly open: (sink: EventSink) => Stop | Promise<Stop>;
  readonly format: StreamFormat;

  constructor(open: EventStream["open"], format: StreamFormat = {}) {
    this.open = open;
    this.format = format;
  }
}

/** A server's open streams. They share one timer, for heartbeats. */
export class OpenStreams {
  readonly #open = new Set<OpenStream>();
  readonly #heartbeats = setInterval(() => {
    for (const opened of this.#open) opened.beat();
  }, HEARTBEAT_MS).unref();
  readonly #batching = new WriteBatching();
  #closed = false;
  /** Streams that were cut off for falling behind. */
  cut = 0;

  get size(): number {
    return this.#open.size;
  }

  async serve(stream: EventStream, reply: FastifyReply, expiry?: { atMs: number; problem(): Problem }): Promise<void> {
    if (this.#closed) throw stopping();
    if (reply.raw.destroyed) return;
    if (stream.format.headers) reply.headers(stream.format.headers);
    const opened = new OpenStream(reply, stream.format, this.#batching, () => this.cut++);
    this.#open.add(opened);
    opened.onEnd(() => this.#open.delete(opened));
    if (expiry) opened.endAt(expiry.atMs, expiry.problem);
    try {
      const stop = await stream.open(opened);
      if (stop) opened.onEnd(stop);
      opened.begin();
    } catch (error) {
      if (!reply.sent) opened.finish();
      else opened.end(error instanceof Problem ? error : new Problem("internal", "The stream failed."));
      throw error;
    }
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#heartbeats);
    for (const opened of this.#open) opened.end(stopping());
  }
}

function stopping(): Problem {
  return new Problem("unavailable", "This node is stopping. Try again.");
}

class OpenStream implements EventSink {
  readonly #reply: FastifyReply;
  readonly #format: StreamFormat;
  readonly #batching: WriteBatching;
  readonly #onCut: () => void;
  readonly #stops: (() => void)[] = [];
  #largestUnsent = 0;
  #held = "";
  #begun = false;
  #ended = false;
  #refusal: Problem | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(reply: FastifyReply, format: StreamFormat, batching: WriteBatching, onCut: () => void) {
    this.#batching = batching;
    this.#format = format;
    this.#reply = reply;
    this.#onCut = onCut;
    reply.raw.once("close", () => this.finish());
  }

  send(data: unknown, { event, id }: { readonly event?: string; readonly id?: number } = {}): void {
    const fields = `${id === undefined ? "" : `id: ${id}\n`}${event === undefined ? "" : `event: ${event}\n`}`;
    this.#write(`${fields}data: ${writeJson(data)}\n\n`);
  }

  sendToken(data: object, event?: string): void {
    const text = `${event === undefined ? "" : `event: ${event}\n`}data: ${JSON.stringify(data)}\n\n`;
    const isHolding = this.#held !== "";
    this.#held += text;
    if (isHolding) return;
    if (this.#begun && this.#batching.isBusy) this.#batching.flushLater(this);
    else this.flush();
  }

  flush(): void {
    if (this.#held !== "") this.#write("");
  }

  sendLine(line: string): void {
    this.#write(`data: ${line}\n\n`);
  }

  end(problem?: Problem): void {
    if (this.#ended) return;
    if (problem && !this.#begun) {
      this.#refusal = problem;
    } else {
      this.begin();
      this.flush();
      if (problem && this.#format.errorEvent) this.send(this.#format.errorEvent(problem));
      else if (problem) this.send(problemBody(problem), { event: "end" });
      const { raw } = this.#reply;
      const linger = setTimeout(() => raw.destroy(), LINGER_MS).unref();
      raw.once("close", () => clearTimeout(linger)).end();
    }
    this.finish();
  }

  endAt(atMs: number, problem: () => Problem): void {
    // A timer cannot be set for weeks ahead, and may fire a moment early.
    const look = (): void => (Date.now() < atMs ? this.endAt(atMs, problem) : this.end(problem()));
    this.#timer = setTimeout(look, Math.min(Math.max(0, atMs - Date.now()), 2 ** 30)).unref();
  }

  beat(): void {
    if (this.#begun) this.#write(": heartbeat\n\n");
  }

  /** The head waits for the first frame, so that an early refusal is a plain HTTP error. */
  begin(): void {
    if (this.#refusal) throw this.#refusal;
    if (this.#begun || this.#ended) return;
    this.#begun = true;
    const { raw } = this.#reply.hijack();
    for (const [name, value] of Object.entries(this.#reply.getHeaders())) if (value) raw.setHeader(name, value);
    raw.writeHead(200, STREAM_HEADERS).flushHeaders();
  }

  onEnd(stop: () => void): void {
    if (this.#ended) stop();
    else this.#stops.push(stop);
  }

  finish(): void {
    this.#ended = true;
    clearTimeout(this.#timer);
    for (const stop of this.#stops.splice(0)) stop();
  }

  #write(text: string): void {
    if (this.#ended) return;
    this.begin();
    const { raw } = this.#reply;
    const bytes = Buffer.from(this.#held + text);
    this.#held = "";
    this.#largestUnsent = raw.writableLength === 0 ? bytes.length : Math.max(this.#largestUnsent, bytes.length);
    if (raw.writableLength + bytes.length - this.#largestUnsent <= STREAM_BUFFER_BYTES) return void raw.write(bytes);
    this.#onCut();
    raw.destroy();
    this.finish();
  }
}
