import { LRUCache } from "lru-cache";
import { type Extension, type Gateway, type Logger, type Service, toMs } from "../../agent/engine.ts";
import type { McpServerConfig } from "./config.ts";
import type { Connection } from "./connection.ts";

/** Per server, when each person connects with a token of their own. */
const MAX_CONNECTIONS = 256;

const poolService: Service<Pool> = { name: "mcp" };

/** A node's connections. Agents that share a server's config share its connection. */
class Pool {
  readonly #logger: Logger;
  readonly #servers = new Map<McpServerConfig, LRUCache<string, Connection>>();
  #closed = false;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  async connection(name: string, config: McpServerConfig, token?: string): Promise<Connection> {
    const { Connection } = await import("./connection.ts");
    if (this.#closed) throw new Error("The node is stopping.");
    const byToken =
      this.#servers.get(config) ??
      new LRUCache<string, Connection>({ max: MAX_CONNECTIONS, dispose: (old) => void old.close() });
    this.#servers.set(config, byToken);
    const listTimeoutMs = toMs(config.listTimeout ?? "5s", "`listTimeout`");
    const connection =
      byToken.get(token ?? "") ?? new Connection({ name, config, token, listTimeoutMs, logger: this.#logger });
    byToken.set(token ?? "", connection);
    return connection;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#servers.values()].flatMap((all) => [...all.values()].map((one) => one.close())));
  }
}

export function poolOf(runtime: Gateway): Pool {
  return runtime.require(poolService);
}

export const poolExtension: Extension = {
  name: "troupe.mcp",
  setUp(runtime, provide) {
    const pool = new Pool(runtime.logger);
    provide(poolService, pool);
    return () => pool.close();
  },
};
