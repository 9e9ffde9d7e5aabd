import type { RequestOptions } from "../http/api-client.ts";
import { TroupeError } from "../http/troupe-error.ts";
import { backoffMs } from "../machines/backoff.ts";
import type { ProblemCode } from "../machines/problem.ts";

const DEFAULT_RETRY_MS = 60_000;
/** Longer than the server's wait for a session to settle. */
const ANSWER_MS = 90_000;

export interface ClientOptions {
  /** Where the API is, such as `http://127.0.0.1:7700`. In a page of the same origin, `""`. */
  readonly url: string;
  /** A function is called before each attempt, so it can renew the token. Leave it out where cookies sign in. */
  readonly token?: string | (() => string | Promise<string>);
  /** How long a request is retried before its error is thrown. The default is a minute. */
  readonly retryForMs?: number;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export class Transport {
  /** Once it is set, changes go through it. A request with a `signal` or with bytes stays the caller's to retry. */
  outbox: { send(method: string, path: string, options: RequestOptions): Promise<unknown> } | undefined;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  /** Resolves with the JSON of the answer. An answer that is cut short is retried like one that never came. */
  json<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    const { body, signal } = options;
    const isSaved = method !== "GET" && !signal && !(body instanceof Blob || body instanceof Uint8Array);
    if (isSaved && this.outbox) return this.outbox.send(method, path, options) as Promise<T>;
    return this.#retrying(method, options, (keyed) => this.jsonOnce<T>(method, path, keyed));
  }

  /** One attempt of `json`. */
  async jsonOnce<T>(method: string, path: string, options: RequestOptions): Promise<T> {
    const attempt = new Attempt(options.signal, ANSWER_MS);
    try {
      const response = await this.once(method, path, { ...options, signal: attempt.signal });
      const text = await response.text().catch((cause: unknown) => Promise.reject(this.unreachable(cause)));
      return (text ? JSON.parse(text) : undefined) as T;
    } finally {
      attempt.end();
    }
  }

  response(method: string, path: string, options: RequestOptions = {}): Promise<Response> {
    return this.#retrying(method, options, (keyed) => this.once(method, path, keyed));
  }

  /** One attempt. Every answer but a success is thrown as a `TroupeError`. */
  async once(
    method: string,
    path: string,
    { query = {}, body, headers, key, signal }: RequestOptions,
  ): Promise<Response> {
    const { url, token, fetch: send = fetch } = this.#options;
    const given = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, String(value)]],
    );
    const search = given.length > 0 ? `?${new URLSearchParams(given)}` : "";
    const isJson = body !== undefined && !(body instanceof Blob || body instanceof Uint8Array);
    const all = new Headers(headers);
    const bearer = typeof token === "function" ? await token() : token;
    if (bearer) all.set("authorization", `Bearer ${bearer}`);
    if (isJson) all.set("content-type", "application/json");
    if (key !== undefined) all.set("idempotency-key", key.replace(/[^ -~]+/gu, encodeURIComponent));
    const init = { method, headers: all, body: isJson ? JSON.stringify(body, inJsonForm) : (body as BodyInit), signal };
    const response = await send(url.replace(/\/$/, "") + path + search, init).catch((cause: unknown) =>
      Promise.reject(this.unreachable(cause)),
    );
    if (response.ok) return response;
    const { status } = response;
    const problem = (await response.json().catch(() => undefined)) as
      | { code?: ProblemCode; detail?: string }
      | undefined;
    const { code = "unexpected", detail = `The server answered ${status}.` } = problem ?? {};
    const retryAfterMs = Number(response.headers.get("retry-after")) * 1000 || 0;
    throw new TroupeError({ ...problem, status, code, detail }, { retryAfterMs });
  }

  unreachable(cause: unknown): TroupeError {
    const detail = `There was no answer from ${this.#options.url || "the server"}.`;
    return new TroupeError({ code: "network", status: 0, detail }, { cause });
  }

  async #retrying<T>(
    method: string,
    options: RequestOptions,
    attempt: (keyed: RequestOptions) => Promise<T>,
  ): Promise<T> {
    const keyed = method === "GET" ? options : { ...options, key: options.key ?? randomKey() };
    let deadline: number | undefined;
    for (let failures = 0; ; failures++) {
      try {
        return await attempt(keyed);
      } catch (error) {
        options.signal?.throwIfAborted();
        if (!(error instanceof TroupeError && error.retryable)) throw error;
        deadline ??= Date.now() + (this.#options.retryForMs ?? DEFAULT_RETRY_MS);
        const waitMs = error.retryAfterMs + retryDelayMs(failures);
        if (Date.now() + waitMs > deadline) throw error;
        await pause(waitMs, options.signal);
      }
    }
  }
}

/** Writes what JSON lacks in the form that the API reads back. `JSON.stringify` alone would lose a Map, or throw. */
function inJsonForm(this: Readonly<Record<string, unknown>>, key: string, value: unknown): unknown {
  // A Buffer has already been through its own `toJSON`.
  const original = this[key];
  if (original instanceof Uint8Array) return btoa(Array.from(original, (byte) => String.fromCharCode(byte)).join(""));
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}

/** A signal that aborts with its parent, after a silence, or at the end. */
export class Attempt {
  readonly #controller = new AbortController();
  readonly #silenceMs: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly signal = this.#controller.signal;

  constructor(parent: AbortSignal | undefined, silenceMs: number) {
    this.#silenceMs = silenceMs;
    this.heard();
    if (parent?.aborted) this.end();
    else parent?.addEventListener("abort", () => this.end(), { signal: this.signal });
  }

  heard(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.end(), this.#silenceMs);
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#controller.abort("ended");
  }
}

export function retryDelayMs(failures: number): number {
  return backoffMs(failures + 1, { firstMs: 50, maxMs: 2_000 }, String(Math.random()));
}

/** Resolves after the time, or as soon as the signal aborts. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  const wait = new Attempt(signal, ms).signal;
  return new Promise((resolve) => (wait.aborted ? resolve() : wait.addEventListener("abort", () => resolve())));
}

/** `randomUUID` is missing on pages that are not served over HTTPS. */
export function randomKey(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");
}
