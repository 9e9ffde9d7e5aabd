import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import Database from "libsql";
import {
  type HotRecords,
  type IndexRow,
  type SessionWrite,
  type Slot,
  STORAGE_FORMAT,
  type Store,
  type Verdict,
} from "./store.ts";

/** The embedded store has one writer, held in place by a file lock, and so one fence. */
export const SOLE_FENCE = "sole";

const SCHEMA = `
  create table sessions (id integer primary key, key text not null unique, position integer not null, wake_at integer);
  create index sessions_due on sessions (wake_at) where wake_at is not null;
  create table hot (session integer, name text, value text not null, primary key (session, name)) without rowid;
  create table cold (session integer not null, name text not null, value text not null);
  create unique index cold_names on cold (session, name);
  create table entries (key text primary key, value text not null) without rowid;
  pragma user_version = ${STORAGE_FORMAT};`;

// Queries return one row of JSON, because the driver's row iterators cost more than parsing it.
const STATEMENTS = {
  begin: "begin",
  commit: "commit",
  session: "select id, position from sessions where key = ?",
  create: "insert into sessions (key, position) values (?, 0)",
  advance: "update sessions set position = position + 1 where id = ?",
  wake: "update sessions set position = position + 1, wake_at = ? where id = ?",
  remove: "delete from sessions where id = ?",
  putHot: "insert into hot values (?, ?, ?) on conflict do update set value = excluded.value",
  dropHot: "delete from hot where session = ? and name = ?",
  putCold: "insert into cold values (?, ?, ?) on conflict do update set value = excluded.value",
  eraseHot: "delete from hot where session = ?",
  eraseCold: "delete from cold where session = ?",
  putEntry: "insert into entries values (?, ?) on conflict do update set value = excluded.value",
  dropEntry: "delete from entries where key = ?",
  hot: "select json_group_array(json_array(name, value)) from hot where session = ?",
  oneHot: "select value from hot where session = ? and name = ?",
  oneCold: "select value from cold where session = ? and name = ?",
  due: "select json_group_array(key) from (select key from sessions where wake_at <= ? order by wake_at limit ?)",
  scan: `select json_group_array(json_array(key, value))
         from (select key, value from entries where key >= ? and key < ? order by key limit ?)`,
} as const;

type Statements = Record<keyof typeof STATEMENTS, Database.Statement>;

export class SqliteStore implements Store {
  readonly #db: Database.Database;
  readonly #sql: Statements;
  readonly #onError: (error: unknown) => void;
  #closed = false;

  /** Opens the store in `folder`. A second process on the same folder is refused. */
  constructor(folder: string, onError: (error: unknown) => void = () => {}) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#db = new Database(join(folder, "troupe.db"), { timeout: 0 });
    this.#onError = onError;
    try {
      // The exclusive lock is the operating system's, so it goes with the process however that ends.
      this.#db.exec("pragma locking_mode = exclusive; pragma journal_mode = wal; begin exclusive; commit");
    } catch (error) {
      this.#db.close();
      if ((error as { code?: string }).code !== "SQLITE_BUSY") throw error;
      throw new Error(
        `Another Troupe runtime is using the data folder ${resolve(folder)}. Stop it, or use another folder.`,
      );
    }
    this.#db.exec(`pragma synchronous = full; pragma fullfsync = on; pragma secure_delete = on;
      pragma cache_size = -65536; pragma wal_autocheckpoint = 8192`);
    const [format] = this.#db.prepare("pragma user_version").raw().get() as [number];
    if (format > STORAGE_FORMAT) {
      this.#release();
      throw new Error(
        `The data in ${resolve(folder)} has format ${format}; this Troupe reads up to ${STORAGE_FORMAT}.`,
      );
    }
    if (format === 0) this.#db.exec(`begin; ${SCHEMA} commit`);
    const prepared = Object.entries(STATEMENTS).map(([name, text]) => {
      const statement = this.#db.prepare(text);
      return [name, text.startsWith("select") ? statement.raw() : statement];
    });
    this.#sql = Object.fromEntries(prepared) as Statements;
  }

  async load({ key }: Slot, only?: readonly string[]): Promise<HotRecords> {
    const [id, position] = this.#session(key) ?? [undefined, 0];
    if (id === undefined) return { position, records: new Map() };
    if (!only) return { position, records: new Map(this.#json<[string, string][]>("hot", [id])) };
    const found = only.map((name) => [name, this.#value("oneHot", [id, name])] as const);
    return { position, records: new Map(found.filter((pair): pair is [string, string] => pair[1] !== undefined)) };
  }

  async read({ key }: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    const id = this.#session(key)?.[0];
    return names.map((name) => (id === undefined ? undefined : this.#value("oneCold", [id, name])));
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    if (this.#closed) return writes.map(() => "unavailable");
    let committing = false;
    try {
      this.#sql.begin.run([]);
      const verdicts = writes.map((write) => this.#write(write));
      committing = true;
      this.#sql.commit.run([]);
      // Until a checkpoint, the write-ahead log still holds what was erased.
      if (writes.some((write) => write.erase)) this.#db.exec("pragma wal_checkpoint(truncate)");
      return verdicts;
    } catch (error) {
      this.#onError(error);
      if (this.#db.inTransaction) this.#db.exec("rollback");
      return writes.map(() => (committing ? "unknown" : "unavailable"));
    }
  }

  async due(_shards: readonly number[], until: number, limit: number): Promise<string[]> {
    return this.#json("due", [until, limit]);
  }

  async scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]> {
    const from = after !== undefined && after >= prefix ? `${after}\u0001` : prefix;
    return this.#json("scan", [from, `${prefix}\u007f`, limit]);
  }

  async close(): Promise<void> {
    if (!this.#closed) this.#release();
  }

  #release(): void {
    this.#closed = true;
    // The driver keeps the file open until its statements are collected, so give the lock back by hand.
    this.#db.exec("pragma journal_mode = delete; pragma locking_mode = normal; select count(*) from sqlite_master");
    this.#db.close();
  }

  #write({ key, fence, position, hot, cold, index, wakeAt, erase }: SessionWrite): Verdict {
    const sql = this.#sql;
    if (fence !== SOLE_FENCE) return "fenced";
    const stored = this.#session(key);
    if ((stored?.[1] ?? 0) !== position) return "conflict";
    const id = stored?.[0] ?? Number(sql.create.run([key]).lastInsertRowid);
    if (erase) {
      sql.eraseHot.run([id]);
      sql.eraseCold.run([id]);
    }
    for (const [name, value] of index) {
      if (value === null) sql.dropEntry.run([name]);
      else sql.putEntry.run([name, value]);
    }
    if (erase && ![...hot.values()].some((value) => value !== null)) {
      sql.remove.run([id]);
      return "stored";
    }
    if (wakeAt === undefined && !erase) sql.advance.run([id]);
    else sql.wake.run([wakeAt ?? null, id]);
    for (const [name, value] of hot) {
      if (value === null) sql.dropHot.run([id, name]);
      else sql.putHot.run([id, name, value]);
    }
    for (const [name, value] of cold) sql.putCold.run([id, name, value]);
    return "stored";
  }

  #session(key: string): [id: number, position: number] | undefined {
    return this.#row("session", [key]) as [number, number] | undefined;
  }

  #value(statement: keyof Statements, parameters: unknown[]): string | undefined {
    return this.#row(statement, parameters)?.[0] as string | undefined;
  }

  #json<T>(statement: keyof Statements, parameters: unknown[]): T {
    return JSON.parse(this.#value(statement, parameters) as string) as T;
  }

  #row(statement: keyof Statements, parameters: unknown[]): unknown[] | undefined {
    if (this.#closed) throw new Error("The store is closed.");
    return this.#sql[statement].get(parameters) as unknown[] | undefined;
  }
}
