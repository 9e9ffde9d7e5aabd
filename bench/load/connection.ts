import { connect, type Socket } from "node:net";

export interface Call {
  readonly method: "GET" | "POST" | "PUT";
  readonly path: string;
  readonly token: string;
  /** JSON in ASCII. */
  readonly body?: string;
  readonly idempotencyKey?: string;
  /** One more line of the head. */
  readonly header?: string;
}

export interface Answer {
  readonly status: number;
  readonly body: string;
}

interface Exchange {
  readonly resolve: (answer: Answer) => void;
  readonly reject: (error: Error) => void;
  readonly onChunk: ((text: string) => void) | undefined;
  status: number;
  /** Bytes of body to expect, or `undefined` for a chunked one. */
  length: number | undefined;
  closes: boolean;
  body: string;
}

const SILENCE_LIMIT_MS = 60_000;
const readBuffer = Buffer.allocUnsafe(256 * 1024);

/**
 * One kept-alive HTTP/1.1 connection to loopback, with one request at a time. The callers share the machine with
 * the system that they measure, so this reads only what the benchmark needs, straight off the socket.
 */
export class Connection {
  readonly port: number;
  #socket: Socket | undefined;
  #exchange: Exchange | undefined;
  #unread = "";

  constructor(port: number) {
    this.port = port;
  }

  /** With `onChunk`, a chunked body is handed over as it arrives and is not kept. */
  send(call: Call, onChunk?: (text: string) => void): Promise<Answer> {
    let text = `${call.method} ${call.path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer ${call.token}\r\n`;
    if (call.idempotencyKey) text += `idempotency-key: ${call.idempotencyKey}\r\n`;
    if (call.header) text += `${call.header}\r\n`;
    text += call.body
      ? `content-type: application/json\r\ncontent-length: ${call.body.length}\r\n\r\n${call.body}`
      : "\r\n";
    return new Promise((resolve, reject) => {
      this.#exchange = { resolve, reject, onChunk, status: 0, length: undefined, closes: false, body: "" };
      this.#socket ??= this.#open();
      this.#socket.write(text, "latin1");
    });
  }

  close(cause: Error = new Error("The connection was closed")): void {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.#unread = "";
    this.#exchange?.reject(cause);
    this.#exchange = undefined;
  }

  #open(): Socket {
    const callback = (size: number): boolean => {
      this.#unread += readBuffer.toString("latin1", 0, size);
      if (this.#exchange) this.#read(this.#exchange);
      return true;
    };
    const socket = connect({
      host: "127.0.0.1",
      port: this.port,
      noDelay: true,
      onread: { buffer: readBuffer, callback },
    });
    const fail = (error?: Error): void => {
      if (this.#socket === socket) this.close(error);
    };
    socket.setTimeout(SILENCE_LIMIT_MS, () => fail(new Error(`No answer in ${SILENCE_LIMIT_MS} ms`)));
    return socket.on("error", fail).on("close", () => fail());
  }

  #read(exchange: Exchange): void {
    if (exchange.status === 0) {
      const end = this.#unread.indexOf("\r\n\r\n");
      if (end < 0) return;
      const head = this.#unread.slice(0, end).toLowerCase();
      const lengthAt = head.indexOf("\r\ncontent-length:");
      exchange.status = Number(head.slice(9, 12));
      exchange.closes = head.includes("\r\nconnection: close");
      if (lengthAt >= 0) exchange.length = Number.parseInt(head.slice(lengthAt + 17), 10);
      else if (!head.includes("chunked")) exchange.length = 0;
      this.#unread = this.#unread.slice(end + 4);
    }
    if (exchange.length === undefined) {
      if (!this.#readChunks(exchange)) return;
    } else {
      if (this.#unread.length < exchange.length) return;
      exchange.body = this.#unread;
    }
    this.#unread = "";
    this.#exchange = undefined;
    if (exchange.closes) this.close();
    exchange.resolve(exchange);
  }

  /** Whether the last chunk has come. */
  #readChunks(exchange: Exchange): boolean {
    for (let start = this.#unread.indexOf("\r\n") + 2; start > 1; start = this.#unread.indexOf("\r\n") + 2) {
      const size = Number.parseInt(this.#unread.slice(0, start), 16);
      if (this.#unread.length < start + size + 2) break;
      if (size === 0) return true;
      const chunk = this.#unread.slice(start, start + size);
      this.#unread = this.#unread.slice(start + size + 2);
      if (exchange.onChunk) exchange.onChunk(chunk);
      else exchange.body += chunk;
    }
    return false;
  }
}

/** The body of a 2xx answer. Anything else fails the measurement. */
export async function succeed(connection: Connection, call: Call): Promise<string> {
  const { status, body } = await connection.send(call);
  if (status >= 300) throw new Error(`${call.method} ${call.path} answered ${status}: ${body.slice(0, 300)}`);
  return body;
}
