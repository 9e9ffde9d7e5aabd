/** One link to one MCP server. This module loads the official client, so it is itself loaded only when needed. */
import {
  type CallToolResult,
  Client,
  type ElicitRequestFormParams,
  type ElicitResult,
  type InputRequiredResult,
  type Tool as RemoteTool,
  type Transport,
} from "@modelcontextprotocol/client";
import { jsonForm, type Logger, messageOf } from "../../agent/engine.ts";
import { type ToolContext, ToolError } from "../../agent/tool.ts";
import { CallsInFlight, IDEMPOTENCY_KEY, tagWithCall } from "./calls-in-flight.ts";
import { causeOf, isRefusal, statusOf, systemCodeOf } from "./causes.ts";
import type { McpServerConfig } from "./config.ts";
import { marked, unmarked } from "./exact-json.ts";
import { Secrets } from "./secrets.ts";
import { mendToolList } from "./tool-list.ts";
import { httpTransport, type Mend, stdioTransport } from "./transports.ts";

const CONNECT_TIMEOUT_MS = 30_000;
const LIST_FRESH_MS = 30_000;
const RETRY_GAP_MS = 1_000;
/** The tool's own timeout ends a call, through its signal. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;
const STDERR_LINES = 5;

export interface Link {
  readonly name: string;
  readonly config: McpServerConfig;
  readonly listTimeoutMs: number;
  /** Given by the credential broker, in place of the config's own. */
  readonly token?: string;
  readonly logger: Logger;
}

/** Why a server gave no list. `detail` has the server's own words, for operators. */
export interface Unusable {
  readonly cause: string;
  readonly detail?: string;
}

export interface CallExtras {
  /** The answers to the server's last `input_required`, and the state that came with it. */
  readonly resume?: { readonly inputResponses?: Record<string, ElicitResult>; readonly requestState?: string };
  /** Answers a server of the previous revision, which asks while the call stays open. */
  ask(form: ElicitRequestFormParams): Promise<ElicitResult>;
}

export class Connection {
  /** The tools that were left out of the latest list, because they cannot be called. */
  readonly malformed = new Set<string>();
  readonly #link: Link;
  readonly #closing = new AbortController();
  readonly #secrets: Secrets;
  readonly #inFlight = new CallsInFlight();
  #open: { readonly client: Client; readonly transport: Transport; readonly ready: Promise<void> } | undefined;
  #tools: readonly RemoteTool[] | undefined;
  #unusable: Unusable | undefined;
  /** `bounded` also resolves once the list is later than a turn should wait. */
  #listing: { readonly done: Promise<void>; readonly bounded: Promise<void> } | undefined;
  #listAgainAt = 0;
  /** How often the server has said that its tools changed, and how many of those times the latest listing covers. */
  readonly #changes = { announced: 0, listed: 0 };
  #hung = false;
  #stderr: string[] = [];

  constructor(link: Link) {
    this.#link = link;
    this.#secrets = new Secrets(link.config, link.token);
  }

  /**
   * The last list that the server gave, refreshed in the background. With none, or one that the server has called
   * outdated, it waits a bounded time, and not at all for a server that has already used that time up.
   */
  async tools(): Promise<readonly RemoteTool[] | Unusable> {
    const outdated = (): boolean => this.#changes.announced > this.#changes.listed;
    if (performance.now() >= this.#listAgainAt || outdated()) this.#list();
    if ((!this.#tools || outdated()) && !this.#hung) await this.#listing?.bounded;
    // A listing that was already under way when the change was announced may have missed it.
    if (outdated() && !this.#hung) await this.#list().bounded;
    return this.#tools ?? this.#unusable ?? { cause: "it did not answer in time" };
  }

  /** The list for a call, which waits for the server as long as a connection may take. */
  async toolsToCall(): Promise<readonly RemoteTool[]> {
    if (!this.#tools) await this.#list().done;
    if (!this.#tools) throw this.#unreachable(this.#unusable?.cause);
    return this.#tools;
  }

  /** Throws `ToolError` only when the request is known not to have been carried out. */
  async call(
    tool: RemoteTool,
    input: Record<string, unknown>,
    { idempotencyKey, signal, stream }: ToolContext,
    { resume, ask }: CallExtras,
  ): Promise<CallToolResult | InputRequiredResult> {
    const client = await this.#connect().catch((error: unknown) => Promise.reject(this.#unreachable(causeOf(error))));
    const leave = this.#inFlight.enter(idempotencyKey, (form) =>
      ask(this.#secrets.redactor.value(jsonForm(unmarked(form)))),
    );
    try {
      const result = await client.callTool(
        marked({ name: tool.name, arguments: input, ...resume, _meta: { [IDEMPOTENCY_KEY]: idempotencyKey } }),
        {
          signal,
          timeout: NO_TIMEOUT_MS,
          toolDefinition: tool,
          allowInputRequired: true,
          onprogress: ({ message }) => message && stream(`${this.#secrets.redactor.text(message)}\n`),
        },
      );
      return unmarked(this.#secrets.redactor.value(result));
    } catch (error) {
      throw this.#failure(client, error);
    } finally {
      leave();
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#drop();
  }

  #failure(client: Client, error: unknown): Error {
    const message = this.#secrets.redactor.text(`The MCP server "${this.#link.name}": ${messageOf(error)}`);
    const status = statusOf(error);
    if (status === 400 || status === 404) {
      // A restarted server has forgotten the session, and says so with one of these.
      if (this.#open?.client === client) void this.#drop();
      return new ToolError(message, { retry: { afterMs: 0 } });
    }
    if (status === 429) return new ToolError(message, { retry: {} });
    if (systemCodeOf(error) === "ECONNREFUSED") return this.#unreachable(causeOf(error));
    return isRefusal(error) ? new ToolError(message) : new Error(message);
  }

  #unreachable(cause = "it was closed"): ToolError {
    return new ToolError(`The MCP server "${this.#link.name}" cannot be reached, so the call was not made: ${cause}.`);
  }

  #list(): { readonly done: Promise<void>; readonly bounded: Promise<void> } {
    if (this.#listing) return this.#listing;
    const { announced } = this.#changes;
    let timer: NodeJS.Timeout | undefined;
    this.malformed.clear();
    const done = this.#connect()
      .then((client) => client.listTools(undefined, { timeout: CONNECT_TIMEOUT_MS, cacheMode: "refresh" }))
      .then(
        ({ tools }) => {
          const listed = jsonForm<unknown>(unmarked(this.#secrets.redactor.value(tools))) as RemoteTool[];
          // An unchanged list stays the same object, and with it all that has been worked out from it.
          if (JSON.stringify(listed) !== JSON.stringify(this.#tools)) this.#tools = listed;
          this.#listAgainAt = performance.now() + LIST_FRESH_MS;
          this.#unusable = undefined;
          this.#hung = false;
        },
        (error: unknown) => this.#listFailed(error),
      )
      .finally(() => {
        clearTimeout(timer);
        this.#changes.listed = announced;
        this.#listing = undefined;
      });
    const late = new Promise<void>((resolve) => {
      timer = setTimeout(() => {
        this.#hung = true;
        resolve();
      }, this.#link.listTimeoutMs);
    });
    this.#listing = { done, bounded: Promise.race([done, late]) };
    return this.#listing;
  }

  #listFailed(error: unknown): void {
    this.#listAgainAt = performance.now() + RETRY_GAP_MS;
    if (this.#closing.signal.aborted) return;
    const cause = causeOf(error);
    const detail = [this.#secrets.redactor.text(messageOf(error)).slice(0, 2_000), ...this.#stderr].join("\n");
    if (cause !== this.#unusable?.cause)
      this.#link.logger.warn({ server: this.#link.name, cause, detail }, "An MCP server did not list its tools");
    this.#unusable = { cause, detail };
  }

  async #connect(): Promise<Client> {
    this.#closing.signal.throwIfAborted();
    if (!this.#open) {
      const [client, transport] = [this.#client(), this.#transport()];
      const forget = (): void => {
        if (this.#open?.client === client) void this.#drop();
      };
      client.onclose = forget;
      const ready = client.connect(transport, { timeout: CONNECT_TIMEOUT_MS, signal: this.#closing.signal });
      ready.catch(forget);
      this.#open = { client, transport, ready };
    }
    const { client, ready } = this.#open;
    await ready;
    return client;
  }

  async #drop(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.transport.close().catch(() => {});
  }

  #client(): Client {
    const { config, listTimeoutMs } = this.#link;
    // Over stdio, silence is how a server of the previous revision may answer the probe.
    const probe = { timeoutMs: config.url ? CONNECT_TIMEOUT_MS : listTimeoutMs / 2 };
    const onChanged = (): void => void this.#changes.announced++;
    const client = new Client(
      { name: "troupe", version: "1" },
      {
        versionNegotiation: { mode: "auto", probe },
        capabilities: { elicitation: { form: { applyDefaults: true } } },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
      },
    );
    // Some servers announce changes without having said that they would.
    client.setNotificationHandler("notifications/tools/list_changed", onChanged);
    client.setRequestHandler("elicitation/create", ({ params }) =>
      this.#inFlight.ask(params as ElicitRequestFormParams),
    );
    return client;
  }

  #transport(): Transport {
    const { config, name: server, logger } = this.#link;
    const mend: Mend = (message, request) => {
      tagWithCall(message, request);
      mendToolList(message, (tool) => this.malformed.add(tool));
    };
    if (config.url !== undefined) return httpTransport(config, this.#secrets.provider(), mend);
    this.#stderr = [];
    return stdioTransport(config, mend, (text) => {
      const line = this.#secrets.redactor.text(text).slice(0, 2_000);
      this.#stderr = [...this.#stderr, line].slice(-STDERR_LINES);
      logger.info({ server, line }, "An MCP server wrote to stderr");
    });
  }
}
