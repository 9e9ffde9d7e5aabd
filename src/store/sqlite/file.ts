import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import Database from "libsql";
import { STORAGE_FORMAT, type Verdict } from "../store.ts";

/** One session's write. Each list alternates names and values. */
export type FlatWrite = [
  key: string,
  position: number,
  wakeAt: number | null | undefined,
  erase: boolean,
  hot: (string | null)[],
  cold: string[],
  index: (string | null)[],
];

// The head changes with every commit, so it shares the row that holds the position.
const SCHEMA = `
  create table sessions (
    id integer primary key, key text not null unique, position integer not null, wake_at integer, head text
  );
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
  head: "select id, position, head from sessions where key = ?",
  create: "insert into sessions (key, position) values (?, 0)",
  advance: "update sessions set position = position + 1, head = iif(?, ?, head) where id = ?",
  wake: "update sessions set position = position + 1, head = iif(?, ?, head), wake_at = ? where id = ?",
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
  due: `select json_group_array(key)
        from (select key from sessions where wake_at > ? and wake_at <= ? order by wake_at limit ?)`,
  scan: `select json_group_array(json_array(key, value))
         from (select key, value from entries where key >= ? and key < ? order by key limit ?)`,
} as const;

const HEAD = "head";

type Statements = Record<keyof typeof STATEMENTS, Database.Statement>;
type Pair = [string, string];

function removes([, , , erase, hot]: FlatWrite): boolean {
  return erase && hot.every((value, at) => at % 2 === 0 || value === null);
}

/** The database file. Its calls block, so it lives on a thread of its own. */
export class SqliteFile {
  readonly #db: Database.Database;
  readonly #sql: Statements;

  constructor(folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#db = new Database(join(folder, "troupe.db"), { timeout: 0 });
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
      this.close();
      throw new Error(
        `The data in ${resolve(folder)} has format ${format}; this Troupe reads up to ${STORAGE_FORMAT}.`,
      );
    }
    if (format === 0) this.#db.exec(`begin; ${SCHEMA} commit`);
    else if (format < STORAGE_FORMAT) this.#db.exec(`pragma user_version = ${STORAGE_FORMAT}`);
    const prepared = Object.entries(STATEMENTS).map(([name, text]) => {
      const statement = this.#db.prepare(text);
      return [name, text.startsWith("select") ? statement.raw() : statement];
    });
    this.#sql = Object.fromEntries(prepared) as Statements;
  }

  load(key: string, only: readonly string[] | undefined): [position: number, records: Pair[]] {
    const row = this.#sql.head.get([key]) as [number, number, string | null] | undefined;
    if (!row) return [0, []];
    const [id, position, head] = row;
    const others = only?.map((name) => [name, this.#value("oneHot", [id, name])]) ?? this.#json<Pair[]>("hot", [id]);
    const records = (only?.includes(HEAD) ?? true) ? [[HEAD, head], ...others] : others;
    return [position, records.filter((pair): pair is Pair => typeof pair[1] === "string")];
  }

  read(key: string, names: readonly string[]): (string | undefined)[] {
    const id = this.#value("session", [key]);
    return names.map((name) => (id === undefined ? undefined : this.#value("oneCold", [id, name])));
  }

  due(after: number, until: number, limit: number): string[] {
    return this.#json("due", [after, until, limit]);
  }

  scan(from: string, below: string, limit: number): Pair[] {
    return this.#json("scan", [from, below, limit]);
  }

  /** One transaction and one fsync for all of them. */
  commit(writes: readonly FlatWrite[], onError: (error: unknown) => void): Verdict[] {
    let committing = false;
    try {
      this.#sql.begin.run([]);
      const verdicts = writes.map((write) => this.#write(write));
      committing = true;
      this.#sql.commit.run([]);
      // Until a checkpoint, the write-ahead log still holds what was erased.
      if (writes.some(removes)) this.#db.exec("pragma wal_checkpoint(truncate)");
      return verdicts;
    } catch (error) {
      onError(error);
      if (this.#db.inTransaction) this.#db.exec("rollback");
      return writes.map(() => (committing ? "unknown" : "unavailable"));
    }
  }

  close(): void {
    // The driver keeps the file open until its statements are collected, so give the lock back by hand.
    this.#db.exec("pragma journal_mode = delete; pragma locking_mode = normal; select count(*) from sqlite_master");
    this.#db.close();
  }

  #write(write: FlatWrite): Verdict {
    const [key, position, wakeAt, erase, hot, cold, index] = write;
    const sql = this.#sql;
    const stored = sql.session.get([key]) as [id: number, position: number] | undefined;
    if ((stored?.[1] ?? 0) !== position) return "conflict";
    const id = stored?.[0] ?? Number(sql.create.run([key]).lastInsertRowid);
    if (erase) {
      sql.eraseHot.run([id]);
      sql.eraseCold.run([id]);
    }
    for (let at = 0; at < index.length; at += 2) {
      if (index[at + 1] === null) sql.dropEntry.run([index[at]]);
      else sql.putEntry.run([index[at], index[at + 1]]);
    }
    if (removes(write)) {
      sql.remove.run([id]);
      return "stored";
    }
    let head: string | null | undefined = erase ? null : undefined;
    for (let at = 0; at < hot.length; at += 2) {
      if (hot[at] === HEAD) head = hot[at + 1];
      else if (hot[at + 1] === null) sql.dropHot.run([id, hot[at]]);
      else sql.putHot.run([id, hot[at], hot[at + 1]]);
    }
    const replaces = Number(head !== undefined);
    if (wakeAt === undefined && !erase) sql.advance.run([replaces, head ?? null, id]);
    else sql.wake.run([replaces, head ?? null, wakeAt ?? null, id]);
    for (let at = 0; at < cold.length; at += 2) sql.putCold.run([id, cold[at], cold[at + 1]]);
    return "stored";
  }

  #value(statement: keyof Statements, parameters: unknown[]): string | undefined {
    return (this.#sql[statement].get(parameters) as [string] | undefined)?.[0];
  }

  #json<T>(statement: keyof Statements, parameters: unknown[]): T {
    return JSON.parse(this.#value(statement, parameters) as string) as T;
  }
}
