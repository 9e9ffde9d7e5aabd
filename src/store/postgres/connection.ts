import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import pg from "pg";
import type { Logger } from "pino";
import { SILENCE_MS, watchSilence } from "../silence.ts";
import { disconnect, firstQuery, type PrimaryLocator, reasonOf } from "./primary.ts";

const RECONNECT_EVERY_MS = 250;
/** A large write earns the server more time: a second for each megabyte. */
const BYTES_PER_MS = 1000;

/**
 * Every statement finds its rows through one index. The planner must not choose otherwise because a table happened to
 * be small when the statement was prepared. The other settings make the server drop a vanished node, with its locks.
 */
const SESSION_SETTINGS = {
  plan_cache_mode: "force_generic_plan",
  enable_seqscan: "off",
  enable_bitmapscan: "off",
  jit: "off",
  max_parallel_workers_per_gather: "0",
  default_transaction_isolation: "read committed",
  client_min_messages: "warning",
  lock_timeout: "2s",
  idle_in_transaction_session_timeout: "30s",
  tcp_keepalives_idle: "3",
  tcp_keepalives_interval: "1",
  tcp_keepalives_count: "3",
  tcp_user_timeout: "10000",
};

/** A statement that each connection prepares once, under its name. */
export interface Statement {
  readonly name: string;
  readonly text: string;
}

/** The statement was not sent. */
export class PostgresUnavailable extends Error {}

/** Whether the statement that failed with this error is known to have changed nothing. */
export function wroteNothing(error: unknown): boolean {
  // A FATAL or a PANIC can come after the commit.
  return error instanceof PostgresUnavailable || (error instanceof pg.DatabaseError && error.severity === "ERROR");
}

export interface LinkOptions {
  readonly primary: PrimaryLocator;
  readonly schema: string;
  /** Names the connection in `pg_stat_activity`. */
  readonly purpose: string;
  /** SQL expressions for further settings of the connection, by name. */
  readonly settings?: Readonly<Record<string, string>>;
  readonly logger: Logger;
}

/**
 * One pipelined connection to the primary, which reconnects by itself. While the server is away a statement fails at
 * once, and none is ever sent twice: a commit that was sent again could land behind a newer one.
 */
export class PostgresLink {
  readonly #options: LinkOptions;
  readonly #applicationName: string;
  #client: pg.Client | undefined;
  #state: "open" | "connecting" | "closed" = "open";
  #timer: NodeJS.Timeout | undefined;
  #owedReplies = 0;
  #owedBytes = 0;

  private constructor(options: LinkOptions) {
    this.#options = options;
    this.#applicationName = `troupe ${options.purpose} ${randomBytes(8).toString("hex")}`;
  }

  static async open(options: LinkOptions): Promise<PostgresLink> {
    const link = new PostgresLink(options);
    await link.#connect().catch((error: unknown) => {
      throw new Error(`Cannot reach the PostgreSQL in TROUPE_POSTGRES_URL: ${reasonOf(error)}`);
    });
    options.primary.onMove(() => link.#drop("Another server has become the primary."));
    link.#timer = setInterval(() => link.#reconnect(), RECONNECT_EVERY_MS).unref();
    return link;
  }

  get connected(): boolean {
    return this.#client !== undefined;
  }

  /** Runs one statement as a transaction of its own. Statements run in the order of the calls. */
  async query<Row extends unknown[]>({ name, text }: Statement, values: unknown[] = []): Promise<Row[]> {
    const client = this.#client;
    if (!client) throw new PostgresUnavailable("PostgreSQL is unreachable.");
    const bytes = values.reduce<number>((sum, value) => sum + (value instanceof Buffer ? value.length : 0), 0);
    this.#owedReplies++;
    this.#owedBytes += bytes;
    try {
      const { rows } = await client.query<Row>({ name, text, values, rowMode: "array" });
      if (client !== this.#client) throw new Error("The connection to PostgreSQL was given up before it answered.");
      return rows;
    } finally {
      this.#owedReplies--;
      this.#owedBytes -= bytes;
    }
  }

  /** Runs a statement that always gives one row. */
  async queryRow<Row extends unknown[]>(statement: Statement, values?: unknown[]): Promise<Row> {
    return (await this.query<Row>(statement, values))[0] as Row;
  }

  close(): void {
    const client = this.#client;
    this.#state = "closed";
    this.#client = undefined;
    clearInterval(this.#timer);
    if (!client) return;
    if (this.#owedReplies === 0) void client.end();
    disconnect(client);
  }

  async #connect(): Promise<void> {
    const { primary } = this.#options;
    const client = await primary.connect();
    await firstQuery(client, this.#setUpStatement());
    if (this.#state === "closed") return disconnect(client);
    const drop = (reason: string): void => void (this.#client === client && this.#drop(reason));
    client.on("error", (error) => drop(error.message));
    // A commit whose wait for a standby was cancelled reports success, with only this warning.
    client.on("notice", ({ routine, message }) => routine === "SyncRepWaitForLSN" && drop(`${message}`));
    watchSilence(
      client.connection.stream as Socket,
      () => (this.#owedReplies > 0 ? SILENCE_MS + this.#owedBytes / BYTES_PER_MS : undefined),
      () => drop("The server does not answer."),
    );
    this.#client = client;
  }

  /** It also ends this link's earlier connection, which may be stuck on the server and holding locks. */
  #setUpStatement(): string {
    const { schema, settings } = this.#options;
    const literals = {
      ...SESSION_SETTINGS,
      search_path: pg.escapeIdentifier(schema),
      application_name: this.#applicationName,
    };
    const expressions = [
      ...Object.entries(literals).map(([name, value]) => [name, pg.escapeLiteral(value)]),
      ...Object.entries(settings ?? {}),
    ];
    return `select ${expressions.map(([name, value]) => `set_config('${name}', ${value}, false)`).join(", ")},
      (select count(pg_terminate_backend(pid)) from pg_stat_activity
        where application_name = ${pg.escapeLiteral(this.#applicationName)}
          and usename = session_user and pid <> pg_backend_pid())`;
  }

  #reconnect(): void {
    if (this.#client || this.#state !== "open") return;
    this.#state = "connecting";
    void this.#connect()
      .catch((error: unknown) => this.#options.logger.debug({ reason: reasonOf(error) }, "PostgreSQL is still away"))
      .then(() => {
        if (this.#state === "connecting") this.#state = "open";
      });
  }

  /** Every statement that is under way fails, even one whose reply has already arrived. */
  #drop(reason: string): void {
    const client = this.#client;
    if (!client) return;
    this.#client = undefined;
    this.#options.logger.warn({ reason, connection: this.#options.purpose }, "PostgreSQL is unreachable");
    disconnect(client);
  }
}
