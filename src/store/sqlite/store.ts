import { stat, statfs } from "node:fs/promises";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { Worker } from "node:worker_threads";
import { Batcher } from "../batcher.ts";
import {
  type HotRecords,
  type IndexRow,
  pairs,
  type SessionWrite,
  type Slot,
  type Store,
  type Verdict,
} from "../store.ts";
import type { StoreUsage } from "../usage.ts";
import type { FlatWrite } from "./file.ts";
import type { Query, Request, Response } from "./thread.ts";

/** The embedded store has one writer, held in place by a file lock, and so one fence. */
export const SOLE_FENCE = "sole";

const RESERVE_BYTES = 128 * 1024 * 1024;
const CLOSED: Response = { results: [], error: "The store is closed." };

/** The embedded store: one SQLite file, reached through its thread. */
export class SqliteStore implements Store {
  readonly #folder: string;
  readonly #thread: Worker;
  readonly #onError: (message: string) => void;
  readonly #waiting: ((response: Response) => void)[] = [];
  readonly #queries = new Batcher((queries: Query[]) => this.#sendQueries(queries));
  #closing: Promise<void> | undefined;
  #ended = false;

  /** Opens the store in `folder`. A second runtime on the same folder is refused. */
  static async open(folder: string, onError: (message: string) => void = () => {}): Promise<SqliteStore> {
    const store = new SqliteStore(folder, onError);
    const { error } = await new Promise<Response>((resolve) => store.#waiting.push(resolve));
    if (error !== undefined) throw new Error(error);
    return store;
  }

  private constructor(folder: string, onError: (message: string) => void) {
    this.#folder = resolve(folder);
    this.#onError = onError;
    this.#thread = new Worker(createRequire(import.meta.url).resolve("#sqlite-thread"), {
      workerData: folder,
      execArgv: [],
    });
    this.#thread.on("message", (response: Response) => this.#waiting.shift()?.(response));
    this.#thread.on("error", (error: Error) => this.#end({ results: [], error: error.message }));
    this.#thread.on("exit", () => this.#end(CLOSED));
  }

  async load({ key }: Slot, only?: readonly string[]): Promise<HotRecords> {
    const [position, records] = await this.#ask<[number, [string, string][]]>(["load", key, only]);
    return { position, records: new Map(records) };
  }

  read({ key }: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    return this.#ask(["read", key, names]);
  }

  due(_shards: readonly number[], until: number, limit: number, after = Number.NEGATIVE_INFINITY): Promise<string[]> {
    return this.#ask(["due", after, until, limit]);
  }

  scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]> {
    return this.#ask([
      "scan",
      after !== undefined && after >= prefix ? `${after}\u0001` : prefix,
      `${prefix}\u007f`,
      limit,
    ]);
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    if (this.#closing || this.#ended) return writes.map(() => "unavailable");
    const { results, error } = await this.#request({
      writes: writes.filter(({ fence }) => fence === SOLE_FENCE).map(flatten),
    });
    if (error !== undefined) this.#onError(error);
    let at = 0;
    return writes.map(({ fence }) =>
      fence === SOLE_FENCE ? ((results[at++] as Verdict | undefined) ?? "unknown") : "fenced",
    );
  }

  /** The limit is what the file holds plus what is free on its disk, less a reserve for the log and for others. */
  async usage(): Promise<StoreUsage> {
    const [{ size }, { bavail, bsize }] = await Promise.all([
      stat(join(this.#folder, "troupe.db")),
      statfs(this.#folder),
    ]);
    return { usedBytes: size, limitBytes: size + Math.max(0, bavail * bsize - RESERVE_BYTES) };
  }

  close(): Promise<void> {
    this.#closing ??= this.#request({ close: true }).then(() => {});
    return this.#closing;
  }

  #ask<T>(query: Query): Promise<T> {
    return this.#queries.ask(query) as Promise<T>;
  }

  async #sendQueries(queries: Query[]): Promise<unknown[]> {
    const { results, error } = await this.#request({ queries });
    if (error !== undefined) throw new Error(error);
    return results;
  }

  #request(request: Request): Promise<Response> {
    if (this.#closing || this.#ended) return Promise.resolve(CLOSED);
    this.#thread.postMessage(request);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #end(response: Response): void {
    this.#ended = true;
    for (const resolve of this.#waiting.splice(0)) resolve(response);
  }
}

function flatten({ key, position, wakeAt, erase, hot, cold, index }: SessionWrite): FlatWrite {
  return [key, position, wakeAt, erase === true, pairs(hot, null), pairs(cold, ""), pairs(index, null)];
}
