/** One link to one MCP server. This module loads the official client, so it is itself loaded only when needed. */
import { basename, isAbsolute } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import {
  type AuthProvider,
  type CallToolResult,
  Client,
  type OAuthClientProvider,
  ProtocolError,
  ProtocolErrorCode,
  type Tool as RemoteTool,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { type ToolContext, ToolError } from "../../agent/tool.ts";
import { type Logger, messageOf } from "../../engine.ts";
import { baseOf, locate } from "../../store/app-folder.ts";
import { MIN_SECRET_LENGTH, Redactor } from "../credentials/redactor.ts";
import { type McpServerConfig, secretsIn } from "./config.ts";

const CONNECT_TIMEOUT_MS = 30_000;
const LIST_FRESH_MS = 30_000;
/** How many earlier tokens are still kept out of results. */
const MAX_TOKENS = 7;
const RETRY_GAP_MS = 1_000;
/** The tool's own timeout ends a call, through its signal. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;
const REFUSALS: readonly number[] = [
  ProtocolErrorCode.InvalidParams,
  ProtocolErrorCode.MethodNotFound,
  ProtocolErrorCode.ParseError,
];

export interface Link {
  readonly name: string;
  readonly config: McpServerConfig;
  readonly listTimeoutMs: number;
  /** Given by the credential broker, in place of the config's own. */
  readonly token?: string;
  readonly logger: Logger;
}

export class Connection {
  readonly #link: Link;
  readonly #closing = new AbortController();
  #tokens: string[] = [];
  #redactor: Redactor;
  #open: { readonly client: Client; readonly transport: Transport; readonly ready: Promise<void> } | undefined;
  #tools: readonly RemoteTool[] | undefined;
  #listing: { readonly done: Promise<void>; readonly patience: Promise<void> } | undefined;
  #listAgainAt = 0;
  #hung = false;

  constructor(link: Link) {
    this.#link = link;
    this.#redactor = new Redactor(secretsIn(link.config));
  }

  /**
   * The last list that the server gave, refreshed in the background. Without one it waits a bounded time, and not
   * at all for a server that has already used that time up.
   */
  async tools(): Promise<readonly RemoteTool[] | undefined> {
    if (performance.now() >= this.#listAgainAt) this.#list();
    if (!this.#tools && !this.#hung) await this.#listing?.patience;
    return this.#tools;
  }

  /** The list for a call, which waits for the server as long as a connection may take. */
  async toolsToCall(): Promise<readonly RemoteTool[]> {
    if (!this.#tools) await this.#list();
    if (!this.#tools) throw this.#unavailable();
    return this.#tools;
  }

  /** Throws `ToolError` only when the request is known not to have been carried out. */
  async call(tool: RemoteTool, input: Record<string, unknown>, context: ToolContext): Promise<CallToolResult> {
    const client = await this.#connect().catch(() => Promise.reject(this.#unavailable()));
    try {
      const result = await client.callTool(
        { name: tool.name, arguments: input, _meta: { "troupe/idempotencyKey": context.idempotencyKey } },
        // A result that breaks its schema would look like a refusal, though the tool has acted.
        { signal: context.signal, timeout: NO_TIMEOUT_MS, toolDefinition: { ...tool, outputSchema: undefined } },
      );
      return this.#redactor.value(result);
    } catch (error) {
      throw this.#failure(client, error);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#drop();
  }

  #failure(client: Client, error: unknown): Error {
    const message = this.#redactor.text(`The MCP server "${this.#link.name}": ${messageOf(error)}`);
    const status = error instanceof SdkHttpError ? error.status : error instanceof UnauthorizedError ? 401 : 0;
    if (status === 400 || status === 404) {
      // A restarted server has forgotten the session, and says so with one of these.
      if (this.#open?.client === client) void this.#drop();
      return new ToolError(message, { retry: { afterMs: 0 } });
    }
    if (status === 429) return new ToolError(message, { retry: {} });
    if ((error as { cause?: { code?: string } }).cause?.code === "ECONNREFUSED") return this.#unavailable();
    const refused = error instanceof ProtocolError ? REFUSALS.includes(error.code) : status > 400 && status < 500;
    return refused && status !== 408 ? new ToolError(message) : new Error(message);
  }

  #unavailable(): ToolError {
    return new ToolError(`The MCP server "${this.#link.name}" cannot be reached, so the call was not made.`);
  }

  #list(): Promise<void> {
    if (this.#listing) return this.#listing.done;
    const { name, logger, listTimeoutMs } = this.#link;
    let timer: NodeJS.Timeout | undefined;
    const done = this.#connect()
      .then((client) => client.listTools(undefined, { timeout: CONNECT_TIMEOUT_MS, cacheMode: "refresh" }))
      .then(
        ({ tools }) => {
          this.#tools = this.#redactor.value(tools);
          this.#listAgainAt = performance.now() + LIST_FRESH_MS;
        },
        (error: unknown) => {
          this.#listAgainAt = performance.now() + RETRY_GAP_MS;
          if (this.#closing.signal.aborted) return;
          logger.warn(
            { server: name, cause: this.#redactor.text(messageOf(error)) },
            "An MCP server did not list its tools",
          );
        },
      )
      .finally(() => {
        clearTimeout(timer);
        this.#listing = undefined;
      });
    const late = new Promise<void>((resolve) => {
      timer = setTimeout(() => {
        this.#hung = true;
        resolve();
      }, listTimeoutMs);
    });
    this.#listing = { done, patience: Promise.race([done, late]) };
    return done;
  }

  async #connect(): Promise<Client> {
    this.#closing.signal.throwIfAborted();
    if (!this.#open) {
      // Over stdio, silence is how a server of the previous revision may answer the probe.
      const probe = { timeoutMs: this.#link.config.url ? CONNECT_TIMEOUT_MS : this.#link.listTimeoutMs / 2 };
      const client = new Client({ name: "troupe", version: "1" }, { versionNegotiation: { mode: "auto", probe } });
      const transport = this.#transport();
      const forget = (): void => {
        if (this.#open?.client === client) void this.#drop();
      };
      client.onclose = forget;
      client.setNotificationHandler("notifications/tools/list_changed", () => {
        this.#listAgainAt = 0;
      });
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

  #transport(): Transport {
    const { config, name, logger } = this.#link;
    if (config.url !== undefined) {
      const requestInit = { headers: config.headers };
      return new StreamableHTTPClientTransport(new URL(config.url), { authProvider: this.#auth(), requestInit });
    }
    const { command, args = [], env } = config;
    const paths = basename(command) === command || isAbsolute(command) ? args : [command, ...args];
    const cwd = config.cwd === undefined ? baseOf(paths) : locate(config.cwd);
    const transport = new StdioClientTransport({ command, args: [...args], env, cwd, stderr: "pipe" });
    createInterface({ input: transport.stderr as Readable }).on("line", (line) =>
      logger.info({ server: name, line: this.#redactor.text(line).slice(0, 2_000) }, "An MCP server wrote to stderr"),
    );
    return transport;
  }

  #auth(): AuthProvider | OAuthClientProvider | undefined {
    const { config, token: brokered } = this.#link;
    const auth = brokered ?? (config.url ? config.auth : undefined);
    if (auth === undefined) return undefined;
    if (typeof auth === "object" && !("token" in auth)) return this.#watched(auth as OAuthClientProvider);
    const provider = typeof auth === "object" ? auth : { token: auth };
    return {
      onUnauthorized: (provider as AuthProvider).onUnauthorized?.bind(provider),
      token: async () => {
        const token = typeof provider.token === "function" ? await provider.token() : provider.token;
        this.#learnSecret(token);
        return token;
      },
    };
  }

  /** The client takes each token that it sends from `tokens`. Other methods run on the provider itself, for its private fields. */
  #watched(provider: OAuthClientProvider): OAuthClientProvider {
    const tokens: OAuthClientProvider["tokens"] = async (...args) => {
      const current = await provider.tokens(...args);
      for (const token of [current?.access_token, current?.refresh_token]) this.#learnSecret(token);
      return current;
    };
    return new Proxy(provider, {
      get(target, key) {
        const value: unknown = key === "tokens" ? tokens : Reflect.get(target, key);
        return typeof value === "function" ? value.bind(target) : value;
      },
    });
  }

  /** The secrets in this server's own config are unknown to the credential broker. */
  #learnSecret(secret: string | undefined): void {
    if (!secret || secret.length < MIN_SECRET_LENGTH || this.#tokens.includes(secret)) return;
    this.#tokens = [secret, ...this.#tokens.slice(0, MAX_TOKENS)];
    this.#redactor = new Redactor([...this.#tokens, ...secretsIn(this.#link.config)]);
  }
}
