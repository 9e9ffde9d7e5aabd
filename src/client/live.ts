import { createStore } from "@xstate/store";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { TroupeError } from "../http/troupe-error.ts";
import type { SessionView } from "../machines/gateway.ts";
import type { Frame } from "../runtime/frames.ts";
import { applyFrame, type LiveState, merge, NOTHING_YET } from "./live-state.ts";
import { Attempt, pause, retryDelayMs, type Transport } from "./transport.ts";

/** Three heartbeats. */
const SILENCE_MS = 45_000;
/** A stream that lasted this long was healthy, so the next one is opened without delay. */
const STEADY_MS = 1_000;
const PAGE_TRIES = 3;

function liveStore<View>() {
  return createStore({
    context: NOTHING_YET as LiveState<View>,
    on: { changed: (_, { state }: { state: LiveState<View> }) => state },
  });
}

/** A session as the caller sees it, kept current until `close`. */
export class LiveSession<View = SessionView> {
  /** An @xstate/store whose context is the `LiveState`. */
  readonly store = liveStore<View>();
  readonly #transport: Transport;
  readonly #path: string;
  readonly #closed = new AbortController();
  #nudge = new AbortController();
  #resumable = false;
  /** Rises whenever the items are replaced, which makes a page in flight useless. */
  #generation = 0;
  #loading: Promise<void> | undefined;
  /** While a page is in flight: the changes that it may not have. */
  #sincePage: Extract<Frame, { type: "change" }>[] | undefined;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
    void this.#follow();
  }

  get state(): LiveState<View> {
    return this.store.getSnapshot().context;
  }

  /** Resolves with the first state that passes, and rejects if the watch closes before one does. */
  until(passes: (state: LiveState<View>) => unknown): Promise<LiveState<View>> {
    return new Promise((resolve, reject) => {
      const look = (): void => {
        const { state } = this;
        if (passes(state)) resolve(state);
        else if (state.status === "closed") reject(state.error ?? new Error("The watch was closed."));
        else return;
        subscription.unsubscribe();
      };
      const subscription = this.store.subscribe(look);
      look();
    });
  }

  /** Adds the page of items before those that are loaded, if there is one. */
  loadOlder(limit?: number): Promise<void> {
    this.#loading ??= this.#load(limit).finally(() => {
      this.#loading = undefined;
      this.#sincePage = undefined;
    });
    return this.#loading;
  }

  /** Cuts short the wait before the next attempt to connect. */
  retryNow(): void {
    this.#nudge.abort();
  }

  close(): void {
    this.#stop(undefined);
  }

  get #state(): LiveState {
    return this.state as LiveState;
  }

  #set(changes: Partial<LiveState>): void {
    if (this.#state.status === "closed") return;
    this.store.trigger.changed({ state: { ...this.#state, ...changes } as LiveState<View> });
  }

  #stop(error: TroupeError | undefined): void {
    this.#set({ status: "closed", texts: [], error });
    this.#closed.abort();
    this.#nudge.abort();
  }

  async #load(limit: number | undefined): Promise<void> {
    for (let tries = 0; tries < PAGE_TRIES; tries++) {
      const before = this.#state.session?.next;
      if (before === undefined) return;
      const generation = this.#generation;
      this.#sincePage = [];
      const options = { query: { before, limit }, signal: this.#closed.signal };
      const page = await this.#transport.json<SessionView>("GET", this.#path, options);
      const { session } = this.#state;
      if (!session || generation !== this.#generation) continue;
      const removed = new Set(this.#sincePage.flatMap((frame) => frame.removed ?? []));
      const items = merge(
        page.items.filter(({ id }) => !removed.has(id)),
        session.items,
      );
      return this.#set({ session: { ...session, items, next: page.next } });
    }
  }

  async #follow(): Promise<void> {
    let failures = 0;
    let refusals = 0;
    while (!this.#closed.signal.aborted) {
      this.#nudge = new AbortController();
      const startedMs = Date.now();
      const error = await this.#connect().catch((cause: unknown) =>
        cause instanceof TroupeError ? cause : this.#transport.unreachable(cause),
      );
      const wasLive = this.#state.status === "live";
      failures = wasLive && Date.now() - startedMs > STEADY_MS ? 0 : failures + 1;
      // A token that expired may be renewed, so only a second refusal in a row is final.
      refusals = error.status === 401 && !wasLive ? refusals + 1 : 0;
      if (error.status === 404) {
        this.#resumable = false;
        this.#set({ status: "missing", session: undefined, texts: [], error });
      } else if (error.retryable || error.status >= 500 || (error.status === 401 && refusals < 2)) {
        this.#set({ status: this.#state.session ? "reconnecting" : "connecting", error });
      } else {
        this.#stop(error);
      }
      await pause(error.retryAfterMs + retryDelayMs(failures), this.#nudge.signal);
    }
  }

  /** Reads one stream to its end, and throws why it ended. */
  async #connect(): Promise<never> {
    const attempt = new Attempt(this.#closed.signal, SILENCE_MS);
    try {
      const headers = this.#resumable ? { "last-event-id": String(this.#state.session?.seq) } : undefined;
      const response = await this.#transport.once("GET", `${this.#path}/stream`, { headers, signal: attempt.signal });
      const reader = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
      const parser = createParser({ onEvent: (message) => this.#hear(message) });
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
        attempt.heard();
        parser.feed(chunk.value);
      }
      throw new Error("The stream ended.");
    } finally {
      attempt.end();
    }
  }

  #hear({ event, data }: EventSourceMessage): void {
    if (event === "end") throw new TroupeError(JSON.parse(data));
    const frame = JSON.parse(data) as Frame;
    if (frame.type === "change" && !sameRoles(frame.roles, this.#state.session?.roles)) {
      this.#resumable = false;
      throw new TroupeError({ code: "moved", status: 503, detail: "The caller's roles have changed." });
    }
    if (frame.type === "snapshot" || (frame.type === "change" && frame.keep)) this.#generation++;
    if (frame.type === "snapshot") this.#resumable = true;
    if (frame.type === "change") this.#sincePage?.push(frame);
    this.#set(applyFrame(this.#state, frame));
  }
}

function sameRoles(a: readonly string[], b: readonly string[] = []): boolean {
  return a.length === b.length && a.every((role) => b.includes(role));
}
