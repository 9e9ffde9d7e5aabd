import pg from "pg";
import { parseServerUrl } from "../server-url.ts";

const DEFAULT_PORT = 5432;
const CONNECT_TIMEOUT_MS = 3000;

/** One of the hosts in `TROUPE_POSTGRES_URL`. */
export interface PostgresServer {
  /** `host:port`, for messages. */
  readonly address: string;
  readonly config: pg.ClientConfig;
}

/** Cuts a connection at once. `end` alone would wait for a server that may never answer. */
export function disconnect(client: pg.Client): void {
  client.connection.stream.destroy();
}

/** Node reports a host whose every address refused as an error with no message. */
export function reasonOf(error: unknown): string {
  return error instanceof AggregateError ? reasonOf(error.errors[0]) : (error as Error).message;
}

/**
 * Knows which of the URL's servers is the primary. All of a node's connections ask one locator, so that they move to a
 * promoted standby together and no read comes from a former primary.
 */
export class PrimaryLocator {
  readonly #servers: readonly PostgresServer[];
  readonly #listeners = new Set<() => void>();
  #current: PostgresServer;
  /** Each promotion starts a higher timeline, so a writable server on a lower one is a primary that was replaced. */
  #timeline = 0;
  #locating: Promise<void> | undefined;

  constructor(postgresUrl: string) {
    this.#servers = serversOf(postgresUrl);
    this.#current = this.#servers[0] as PostgresServer;
  }

  /** The server that was last found to be the primary. */
  get current(): PostgresServer {
    return this.#current;
  }

  /** Calls `listener` whenever another server has become the primary. */
  onMove(listener: () => void): void {
    this.#listeners.add(listener);
  }

  /** Asks every server again. With one host in the URL, whatever answers at that name is taken for the primary. */
  locate(): Promise<void> {
    if (this.#servers.length === 1) return Promise.resolve();
    this.#locating ??= this.#chooseServer().finally(() => {
      this.#locating = undefined;
    });
    return this.#locating;
  }

  /** Opens a connection to the primary. It refuses a standby. */
  async connect(): Promise<pg.Client> {
    await this.locate();
    return connectToPrimary(this.#current);
  }

  async #chooseServer(): Promise<void> {
    const answers = await Promise.allSettled(this.#servers.map(timelineOf));
    const timelines = answers.map((answer) => (answer.status === "fulfilled" ? answer.value : -1));
    const highest = Math.max(...timelines);
    if (highest < this.#timeline) {
      const reasons = answers.map((answer, at) => {
        const reason = answer.status === "rejected" ? reasonOf(answer.reason) : "another server has replaced it";
        return `${this.#servers[at]?.address}: ${reason}`;
      });
      throw new Error(`no server is the primary (${reasons.join("; ")})`);
    }
    this.#timeline = highest;
    if (timelines[this.#servers.indexOf(this.#current)] === highest) return;
    this.#current = this.#servers[timelines.indexOf(highest)] as PostgresServer;
    for (const listener of this.#listeners) listener();
  }
}

/** The driver takes one host, so each gets a URL of its own, with the same user, database and parameters. */
function serversOf(postgresUrl: string): PostgresServer[] {
  const url = parseServerUrl("TROUPE_POSTGRES_URL", postgresUrl, ["postgres", "postgresql"]);
  const login = [url.username, url.password].map((part) => encodeURIComponent(part ?? "")).join(":");
  const database = encodeURI(url.path.join("/"));
  return url.servers.map(({ host, port = DEFAULT_PORT }) => {
    const address = `${host.includes(":") ? `[${host}]` : host}:${port}`;
    const connectionString = `postgres://${login}@${address}/${database}?${url.query}`;
    return { address, config: { connectionString, connectionTimeoutMillis: CONNECT_TIMEOUT_MS, keepAlive: true } };
  });
}

/** Runs a statement on a new connection, and cuts the connection if it fails or the server stays silent. */
export async function firstQuery<Row extends pg.QueryResultRow>(
  client: pg.Client,
  text: string,
): Promise<Row | undefined> {
  const timer = setTimeout(() => disconnect(client), CONNECT_TIMEOUT_MS);
  try {
    return (await client.query<Row>(text)).rows[0];
  } catch (error) {
    disconnect(client);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

async function connectToPrimary({ config }: PostgresServer): Promise<pg.Client> {
  // A lost connection also rejects its queries, which is where the failure is handled.
  const client = new pg.Client({ ...config, pipeline: true }).on("error", () => {});
  await client.connect().catch((error: unknown) => {
    disconnect(client);
    throw error;
  });
  const role = await firstQuery<{ standby: boolean }>(client, "select pg_is_in_recovery() as standby");
  if (role?.standby === false) return client;
  void client.end();
  throw new Error("the server is a standby");
}

async function timelineOf(server: PostgresServer): Promise<number> {
  const client = await connectToPrimary(server);
  const log = await firstQuery<{ file: string }>(client, "select pg_walfile_name(pg_current_wal_lsn()) as file");
  void client.end();
  return Number.parseInt(log?.file.slice(0, 8) ?? "0", 16);
}
