import type { RequestOptions } from "../http/api-client.ts";
import { path } from "../http/path.ts";
import type { Receipt, ViewOptions } from "../machines/gateway.ts";
import type { JournalEntry } from "../machines/records.ts";
import type { SessionTypes } from "../machines/session.ts";
import { type ClientTools, clientToolRunner } from "./client-tools.ts";
import { LiveSession } from "./live.ts";
import type { LiveState } from "./live-state.ts";
import type { Transport } from "./transport.ts";
import type { SessionEvent, ViewOf } from "./types.ts";

export type SendOptions = Pick<RequestOptions, "key" | "signal" | "headers">;

export interface WatchOptions {
  readonly tools?: ClientTools | undefined;
}

/** One session, which need not exist yet. */
export class SessionClient<T extends SessionTypes = SessionTypes> {
  /** For routes below the session, through `client.request`. */
  readonly path: string;
  readonly #transport: Transport;
  readonly #watches = new Set<LiveSession<ViewOf<T>>>();

  constructor(transport: Transport, agent: string, id: string) {
    this.#transport = transport;
    this.path = path`/v1/agents/${agent}/sessions/${id}`;
  }

  /** Repeating it with the same input changes nothing. */
  start(...[input]: undefined extends T["input"] ? [input?: T["input"]] : [input: T["input"]]): Promise<Receipt> {
    return this.#write("PUT", "", { body: { input } });
  }

  /** Resolves once the event is stored. */
  send(event: SessionEvent<T>, options: SendOptions = {}): Promise<Receipt> {
    return this.#write("POST", "/events", { ...options, body: event });
  }

  /** Resolves with the view once no model or tool call is in flight, or after a minute with `settled: false`. */
  ask(event: SessionEvent<T>, options: SendOptions & { readonly limit?: number } = {}): Promise<ViewOf<T>> {
    return this.#write("POST", "/events", {
      ...options,
      body: event,
      query: { wait: "settled", limit: options.limit },
    });
  }

  view(options: ViewOptions = {}): Promise<ViewOf<T>> {
    return this.#transport.json("GET", this.path, { query: { ...options } });
  }

  /** For operators and auditors. */
  journal(options: { readonly after?: number; readonly limit?: number } = {}): Promise<{ entries: JournalEntry[] }> {
    return this.#transport.json("GET", `${this.path}/journal`, { query: options });
  }

  /**
   * Follows the caller's view until it is closed. With `tools`, it also carries out the caller's calls of client tools.
   *
   * @example
   * const live = session.watch({ tools: { locate: async () => ({ city: "Oslo" }) } });
   */
  watch(options: WatchOptions = {}): LiveSession<ViewOf<T>> {
    const live = new LiveSession<ViewOf<T>>(this.#transport, this.path);
    const runCalls = clientToolRunner(
      () => options.tools,
      (event) => this.#write("POST", "/events", { body: event }),
    );
    live.store.subscribe(({ context }) => runCalls(context as LiveState));
    this.#watches.add(live);
    void live.until(({ status }) => status === "closed").then(() => this.#watches.delete(live));
    return live;
  }

  async #write<Answer>(method: string, below: string, options: RequestOptions): Promise<Answer> {
    const answer = await this.#transport.json<Answer>(method, this.path + below, options);
    // The session exists now, so a watch that found it missing need not wait.
    for (const live of this.#watches) live.retryNow();
    return answer;
  }
}
