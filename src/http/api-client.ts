export interface RequestOptions {
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  /** Sent as JSON, unless it is a `Blob` or a `Uint8Array`. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  /** The idempotency key. The default is a random one, which every retry of this request repeats. */
  readonly key?: string;
  readonly signal?: AbortSignal;
}

/** Calls the routes of one node with a token. It retries what is safe to retry, and throws refusals. */
export interface ApiClient {
  /** Calls a route that answers with JSON. */
  request<Answer = unknown>(method: string, route: string, options?: RequestOptions): Promise<Answer>;
  /** Calls a route that answers with bytes or a stream. */
  fetch(method: string, route: string, options?: RequestOptions): Promise<Response>;
}
