import type { Logger } from "pino";
import { type PostgresLink, PostgresUnavailable, type Statement } from "./connection.ts";
import type { PrimaryLocator } from "./primary.ts";

const INSPECT_EVERY_MS = 500;
/** A primary that is cut off from its standby can take a minute to notice, and would serve old reads until then. */
const LOCATE_EVERY_MS = 3000;
const OLDEST_MAJOR_VERSION = 15;

/**
 * `strict` needs every commit on disk, and on a standby's disk if there are standbys. `local` accepts standbys that
 * lag, such as read replicas. `unchecked` accepts any settings.
 */
export type PostgresDurability = "strict" | "local" | "unchecked";

/** What decides whether the primary keeps the writes that it acknowledges. */
export interface ServerState {
  readonly version: string;
  readonly encoding: string;
  readonly readOnly: boolean;
  /** Which of `fsync`, `full_page_writes` and `synchronous_commit` are off. */
  readonly switchedOff: readonly string[];
  readonly synchronousStandbyNames: string;
  /** Physical standbys that are connected. */
  readonly standbys: number;
  /** Connections that can confirm a commit. A role without `pg_monitor` cannot tell, and then all of them count. */
  readonly confirming: number;
}

const INSPECT: Statement = {
  name: "inspect",
  text: `select json_build_object(
    'version', split_part(current_setting('server_version'), ' ', 1),
    'encoding', current_setting('server_encoding'),
    'readOnly', current_setting('transaction_read_only')::boolean,
    'switchedOff', array(select name from unnest('{fsync,full_page_writes,synchronous_commit}'::text[]) name
                         where current_setting(name) = 'off'),
    'synchronousStandbyNames', current_setting('synchronous_standby_names'),
    'standbys', count(*) filter (where (select datid from pg_stat_get_activity(sender.pid)) is null
                                   and application_name not in ('pg_basebackup', 'pg_receivewal')),
    'confirming', count(*) filter (where sync_state is null or sync_state in ('sync', 'quorum')))
    from pg_stat_replication sender`,
};

/** The connection that commits never acknowledges less than `on`, even if the server's default changes under it. */
export const SYNCHRONOUS_COMMIT = `case current_setting('synchronous_commit')
  when 'remote_apply' then 'remote_apply' else 'on' end`;

/** `link` must be one that leaves `synchronous_commit` at the server's default. */
export async function inspectServer(link: PostgresLink): Promise<ServerState> {
  const [state] = await link.queryRow<[ServerState]>(INSPECT);
  return state;
}

/** Refuses a server that Troupe cannot run on, whatever the durability. */
export function checkServer({ version, encoding }: ServerState, name: string): void {
  if (Number.parseInt(version, 10) < OLDEST_MAJOR_VERSION)
    throw new Error(`${name} is version ${version}. Troupe needs ${OLDEST_MAJOR_VERSION} or later.`);
  if (encoding !== "UTF8") throw new Error(`The database of ${name} has the encoding ${encoding}. Troupe needs UTF8.`);
}

/** Says, naming the settings, why a crash of this server could lose a write that it acknowledged. */
export function weakSettings({ switchedOff }: ServerState, name: string): string | undefined {
  if (switchedOff.length === 0) return undefined;
  const wrong = switchedOff.map((setting) => `${setting} is "off" and must be "on"`).join("; ");
  return `${name} can lose acknowledged writes: ${wrong}. To accept that, set TROUPE_POSTGRES_DURABILITY=unchecked.`;
}

/** Says why a failover could lose a write that this server acknowledged. */
export function laggingStandbys(state: ServerState, name: string): string | undefined {
  if (state.standbys === 0 || state.synchronousStandbyNames !== "") return undefined;
  return (
    `${name} has a standby, but synchronous_standby_names is empty, so a failover can lose acknowledged writes. ` +
    "Name the standby there. If it is never promoted, set TROUPE_POSTGRES_DURABILITY=local."
  );
}

/** Says why a commit would fail or hang now. */
export function cannotCommit(state: ServerState, name: string): string | undefined {
  if (state.readOnly) return `${name} is read-only. Its disk may be full.`;
  const names = state.synchronousStandbyNames;
  const needed = names === "" ? 0 : Number(/^\s*(?:any|first)?\s*(\d+)\s*\(/i.exec(names)?.[1] ?? 1);
  if (state.confirming >= needed) return undefined;
  return (
    `${name} has ${state.confirming} synchronous standbys connected, and a write needs ${needed}. ` +
    "Bring a standby back, or change synchronous_standby_names."
  );
}

export interface DurabilityWatchOptions {
  readonly link: PostgresLink;
  readonly primary: PrimaryLocator;
  readonly durability: PostgresDurability;
  readonly logger: Logger;
}

/** Makes "PostgreSQL answered" mean "stored": it watches the primary's settings and its standbys. */
export class DurabilityWatch {
  /** Why writes are being refused now. */
  problem: string | undefined;
  readonly #options: DurabilityWatchOptions;
  #warning: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #locatedAt = performance.now();
  #closed = false;

  private constructor(options: DurabilityWatchOptions) {
    this.#options = options;
  }

  /** Refuses a PostgreSQL that is too old, or that is set up to lose writes. */
  static async open(options: DurabilityWatchOptions): Promise<DurabilityWatch> {
    const watch = new DurabilityWatch(options);
    const state = await inspectServer(options.link);
    checkServer(state, watch.#name);
    const refusal = watch.#problemOf(state) ?? watch.#warningOf(state);
    if (refusal) throw new Error(refusal);
    watch.#schedule();
    return watch;
  }

  /** Call it before each write. */
  check(): void {
    if (this.problem) throw new PostgresUnavailable(this.problem);
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  get #name(): string {
    return `PostgreSQL at ${this.#options.primary.current.address}`;
  }

  #problemOf(state: ServerState): string | undefined {
    if (this.#options.durability === "unchecked") return undefined;
    return weakSettings(state, this.#name) ?? cannotCommit(state, this.#name);
  }

  #warningOf(state: ServerState): string | undefined {
    return this.#options.durability === "strict" ? laggingStandbys(state, this.#name) : undefined;
  }

  #schedule(): void {
    if (this.#closed) return;
    // A server that cannot be inspected keeps its last verdict. Its writes fail by themselves.
    const inspect = (): unknown =>
      this.#inspect()
        .catch(() => {})
        .then(() => this.#schedule());
    this.#timer = setTimeout(inspect, INSPECT_EVERY_MS).unref();
  }

  async #inspect(): Promise<void> {
    const { link, primary, logger } = this.#options;
    const state = await inspectServer(link);
    const problem = this.#problemOf(state);
    // A standby that lags does not stop a running node, because every new standby lags until it has caught up.
    const warning = this.#warningOf(state);
    if (problem && problem !== this.problem) logger.error(problem);
    if (warning && warning !== this.#warning) logger.error(warning);
    this.problem = problem;
    this.#warning = warning;
    // A primary that has lost its standby may be the one that was failed over from.
    if (!cannotCommit(state, this.#name) && performance.now() - this.#locatedAt < LOCATE_EVERY_MS) return;
    this.#locatedAt = performance.now();
    // A host that is down takes seconds to fail, and must not delay the next inspection.
    primary.locate().catch(() => {});
  }
}
