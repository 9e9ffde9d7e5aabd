/**
 * Carries storable values between nodes. It is never the truth: a message may be lost, late or doubled. An adapter sends
 * what one tick produced for one node as one message, and carries messages past its server's own size limit.
 */
export interface Bus {
  /** Rejects when `node` is gone or `signal` aborts. Requests to one node reach its handler in the order made. */
  request(node: string, message: unknown, signal: AbortSignal): Promise<unknown>;
  /** Answers the requests for `node`. A slow answer delays no other. `handler` never rejects. */
  serve(node: string, handler: (message: unknown) => Promise<unknown>): Promise<void>;
  /** Tells every subscriber on every node, this one too. `channel` is any printable ASCII. */
  publish(channel: string, message: unknown): void;
  /** Resolves, once later publications will arrive, with the function that ends the subscription. */
  subscribe(channel: string, listener: (message: unknown) => void): Promise<() => void>;
  close(): Promise<void>;
}
