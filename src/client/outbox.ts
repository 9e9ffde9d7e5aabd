/** Keeps what a person sends until the server has answered, through lost connections, reloads and new sign-ins. */
import type { RequestOptions } from "../http/api-client.ts";
import { TroupeError } from "../http/troupe-error.ts";
import { type KeyValueStorage, SavedValues } from "./saved-values.ts";
import { pause, randomKey, retryDelayMs, type Transport } from "./transport.ts";

/** After this long a request waits for the person, who may no longer want a pause or a top-up that they asked for. */
const RESEND_FOR_MS = 10 * 60_000;

/** A change that the server has not been heard to accept. */
export interface UnsentRequest extends Pick<RequestOptions, "query" | "body" | "headers"> {
  /** Its idempotency key. Every attempt repeats it, so the server applies the request once. */
  readonly key: string;
  readonly method: string;
  readonly path: string;
  /** When the person sent it, and when it is no longer retried unless they ask. */
  readonly at: number;
  readonly retryUntil: number;
  /** `notSent`: no answer has come, so it may or may not be stored. `refused`: it is not stored, and never will be. */
  readonly state: "sending" | "notSent" | "refused";
  readonly error?: string;
}

interface Waiter {
  readonly answer: Promise<unknown>;
  resolve(answer: unknown): void;
  reject(error: unknown): void;
}

/** One person's drafts and unsent requests. `client.openOutbox` makes it. */
export class Outbox {
  /** What the person has typed and not yet sent, by any name. */
  readonly drafts: SavedValues<unknown>;
  readonly #requests: SavedValues<UnsentRequest>;
  readonly #transport: Transport;
  /** The callers in this page who await an answer, and the requests that this page is delivering, by key. */
  readonly #waiters = new Map<string, Waiter>();
  readonly #delivering = new Set<string>();
  readonly #closed = new AbortController();
  #wake = new AbortController();

  /** `owner` is part of every storage key, so that nothing is ever shown to another person or sent in their name. */
  constructor(transport: Transport, storage: KeyValueStorage, owner: string) {
    this.#transport = transport;
    this.drafts = new SavedValues(storage, `troupe.draft/${owner}/`);
    this.#requests = new SavedValues(storage, `troupe.unsent/${owner}/`);
    const { signal } = this.#closed;
    globalThis.addEventListener?.("online", () => this.#retryNow(), { signal });
    globalThis.addEventListener?.("storage", ({ key }) => this.#changedElsewhere(key), { signal });
    for (const request of this.unsent) if (request.state === "sending") this.#save({ ...request, state: "notSent" });
    for (const { key, state } of this.unsent) if (state !== "refused") void this.#deliver(key);
  }

  /** The same array until something changes. */
  get unsent(): readonly UnsentRequest[] {
    return this.#requests.all();
  }

  /** Calls the listener whenever `unsent` changes. Returns the function that stops that. */
  get subscribe(): (listener: () => void) => () => void {
    return this.#requests.subscribe;
  }

  /**
   * Saves a request, and settles with the server's answer however long that takes. A request that equals the last
   * unanswered one on its path is that same request, as after a double click or when a person types a lost message again.
   */
  send(method: string, path: string, { query, body, headers, key }: RequestOptions): Promise<unknown> {
    const content = JSON.stringify([method, path, query, body]);
    const open = this.#onPath(path).filter(({ state }) => state !== "refused");
    const last = key === undefined ? open.at(-1) : open.find((other) => other.key === key);
    const twin = last && JSON.stringify([last.method, path, last.query, last.body]) === content ? last : undefined;
    // Requests of one millisecond still need an order.
    const at = Math.max(Date.now(), ...this.unsent.map((other) => other.at + 1));
    const request = twin ?? { key: key ?? randomKey(), method, path, query, body, headers, at, state: "sending" };
    const waiter = this.#waiters.get(request.key) ?? newWaiter();
    this.#waiters.set(request.key, waiter);
    this.#start(request);
    return waiter.answer;
  }

  /** Tries a request again now, under its own key. */
  resend(key: string): void {
    const request = this.#requests.get(key);
    if (request && request.state !== "refused") this.#start(request);
  }

  /** Stops sending a request. One that was `notSent` may have been stored all the same. */
  discard(key: string): void {
    this.#requests.set(key, undefined);
    this.#abandon(key);
  }

  /** Stops sending. What is unsent stays in the storage, for this person's next outbox. */
  close(): void {
    this.#closed.abort();
    this.#retryNow();
  }

  #start(request: Omit<UnsentRequest, "retryUntil">): void {
    this.#save({ ...request, retryUntil: Date.now() + RESEND_FOR_MS });
    this.#retryNow();
    void this.#deliver(request.key);
  }

  async #deliver(key: string): Promise<void> {
    if (this.#delivering.has(key)) return;
    this.#delivering.add(key);
    for (let failures = 0; !this.#closed.signal.aborted; failures++) {
      const request = this.#requests.get(key);
      if (!request || !isRetried(request)) break;
      const ahead = this.#firstAhead(request);
      const waitMs = ahead ? this.#waitBehind(ahead, request) : await this.#attempt(request);
      if (waitMs === undefined) break;
      await pause(waitMs + retryDelayMs(failures), this.#wake.signal);
    }
    this.#delivering.delete(key);
  }

  /** Oldest first. */
  #onPath(path: string): UnsentRequest[] {
    return this.unsent.filter((other) => other.path === path).sort((a, b) => a.at - b.at);
  }

  /** A request must not overtake an earlier one to the same session. One that waits for a whole run holds nothing up. */
  #firstAhead({ path, at }: UnsentRequest): UnsentRequest | undefined {
    return this.#onPath(path).find(
      (other) => other.at < at && isRetried(other) && (other.state === "notSent" || !other.query?.wait),
    );
  }

  #waitBehind(ahead: UnsentRequest, request: UnsentRequest): number {
    // The tab that was delivering it may have closed.
    void this.#deliver(ahead.key);
    return ahead.state === "notSent" ? this.#notSent(request) : 0;
  }

  /** Returns the least wait before the next attempt, or undefined if there is to be none. */
  async #attempt(request: UnsentRequest): Promise<number | undefined> {
    const { key, method, path } = request;
    try {
      const answer = await this.#transport.jsonOnce(method, path, request);
      this.#requests.set(key, undefined);
      this.#takeWaiter(key)?.resolve(answer);
    } catch (error) {
      const current = this.#requests.get(key);
      if (!current) return undefined;
      // A new sign-in cures a 401. An error of another class came from the token's source or a garbled answer.
      if (!(error instanceof TroupeError)) return this.#notSent(current);
      if (error.retryable || error.status === 401 || mayBeStored(error))
        return this.#notSent(current, error.message) + error.retryAfterMs;
      const waiter = this.#takeWaiter(key);
      // An earlier attempt, whose answer was lost, has deleted it.
      if (method === "DELETE" && error.status === 404 && current.state === "notSent") {
        this.#requests.set(key, undefined);
        waiter?.resolve(undefined);
        return this.#retryNow();
      }
      // With no caller left to tell, as after a reload, the refusal stays until the person has seen it.
      this.#requests.set(key, waiter ? undefined : { ...current, state: "refused", error: error.message });
      waiter?.reject(error);
    }
    this.#retryNow();
    return undefined;
  }

  #notSent(request: UnsentRequest, error = request.error): number {
    if (request.state !== "notSent" || request.error !== error) this.#save({ ...request, state: "notSent", error });
    return 0;
  }

  #changedElsewhere(storageKey: string | null): void {
    this.drafts.refresh(storageKey);
    this.#requests.refresh(storageKey);
    for (const key of this.#waiters.keys()) if (!this.#requests.get(key)) this.#abandon(key);
  }

  #abandon(key: string): void {
    const detail = "It is no longer being sent from this page.";
    this.#takeWaiter(key)?.reject(new TroupeError({ code: "discarded", status: 0, detail }));
    this.#retryNow();
  }

  #takeWaiter(key: string): Waiter | undefined {
    const waiter = this.#waiters.get(key);
    this.#waiters.delete(key);
    return waiter;
  }

  #save(request: UnsentRequest): void {
    this.#requests.set(request.key, request);
  }

  #retryNow(): undefined {
    this.#wake.abort();
    this.#wake = new AbortController();
  }
}

/** A fault of the server's or of a proxy's does not say whether the request was stored. */
function mayBeStored({ status, code }: TroupeError): boolean {
  return status >= 500 && (code === "internal" || code === "unexpected");
}

function isRetried({ state, retryUntil }: UnsentRequest): boolean {
  return state !== "refused" && Date.now() < retryUntil;
}

function newWaiter(): Waiter {
  let settlers: Omit<Waiter, "answer"> | undefined;
  const answer = new Promise((resolve, reject) => {
    settlers = { resolve, reject };
  });
  return { answer, ...(settlers as Omit<Waiter, "answer">) };
}
