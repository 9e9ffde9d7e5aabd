import type { SearchQuery, SearchResult } from "../features/search/query.ts";
import type { RequestOptions } from "../http/api-client.ts";
import { path } from "../http/path.ts";
import type { AgentDescription } from "../http/schemas.ts";
import type { ListEntry, ListOptions, SessionQuery, SessionSummary } from "../machines/gateway.ts";
import type { Caller } from "../machines/records.ts";
import type { SessionTypes } from "../machines/session.ts";
import { Outbox } from "./outbox.ts";
import type { KeyValueStorage } from "./saved-values.ts";
import { type SendOptions, SessionClient } from "./session.ts";
import { type ClientOptions, Transport } from "./transport.ts";
import type { Named, Source, TopicEvent, TypesOf } from "./types.ts";

/** A caller of one Troupe API. Refusals are thrown as `TroupeError`. */
export class Client<T extends SessionTypes = SessionTypes> {
  readonly #transport: Transport;
  readonly #url: string;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.#url = options.url;
  }

  session<Name extends T["name"]>(agent: Name, id: string): SessionClient<Named<T, Name>> {
    return new SessionClient(this.#transport, agent, id);
  }

  sessions(agent: T["name"], query: SessionQuery = {}): Promise<{ sessions: SessionSummary[]; next?: string }> {
    return this.request("GET", path`/v1/agents/${agent}/sessions`, { query: { ...query } });
  }

  /**
   * Finds sessions by their attributes.
   *
   * @example
   * const { sessions } = await client.search("claims", { where: { amount: { gt: 5000 } }, sort: "-amount" });
   */
  search(agent: T["name"], query: SearchQuery = {}): Promise<SearchResult> {
    // A request with a signal is not saved in the outbox, and a search has nothing to save.
    return this.request("POST", path`/v1/agents/${agent}/search`, {
      body: query,
      signal: new AbortController().signal,
    });
  }

  /** Sends to every live subscriber of a business key. */
  publish(topic: string, event: TopicEvent<T>, options: SendOptions = {}): Promise<{ delivered: number }> {
    return this.request("POST", path`/v1/topics/${topic}/events`, { ...options, body: event });
  }

  /** The caller's entries in a list, such as `inbox`. */
  list(name: string, options: ListOptions = {}): Promise<{ entries: ListEntry[]; next?: string }> {
    return this.request("GET", path`/v1/lists/${name}`, { query: { ...options } });
  }

  me(): Promise<Caller> {
    return this.request("GET", "/v1/me");
  }

  /**
   * From now on, saves each change that this client sends until the server has answered it. It also sends what this
   * person left unsent in an earlier page. Call it once, after signing in.
   *
   * @example
   * const outbox = await client.openOutbox(localStorage);
   */
  async openOutbox(storage: KeyValueStorage): Promise<Outbox> {
    const { tenant, sub } = await this.me();
    const owner = [this.#url, tenant, sub].map(encodeURIComponent).join("/");
    const outbox = new Outbox(this.#transport, storage, owner);
    this.#transport.outbox = outbox;
    return outbox;
  }

  agents(): Promise<{ agents: AgentDescription[] }> {
    return this.request("GET", "/v1/agents");
  }

  agent(name: T["name"]): Promise<AgentDescription> {
    return this.request("GET", path`/v1/agents/${name}`);
  }

  /** Calls any route that answers with JSON, with the same token and retries. */
  request<Answer = unknown>(method: string, route: string, options?: RequestOptions): Promise<Answer> {
    return this.#transport.json(method, route, options);
  }

  /** Like `request`, for a route that answers with bytes or a stream. */
  fetch(method: string, route: string, options?: RequestOptions): Promise<Response> {
    return this.#transport.response(method, route, options);
  }
}

/** Give it `typeof app` or `typeof agent`, imported as a type, and the compiler checks every call. */
export function createClient<S extends Source = { readonly types: SessionTypes }>(
  options: ClientOptions,
): Client<TypesOf<S>> {
  return new Client(options);
}
