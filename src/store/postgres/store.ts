import { randomBytes } from "node:crypto";
import pg from "pg";
import type { Logger } from "pino";
import { Batcher } from "../batcher.ts";
import type { SessionWrite, Store, Verdict } from "../store.ts";
import type { StoreUsage } from "../usage.ts";
import { COMMIT, encodeCommit, verdictOf } from "./commit.ts";
import { type PostgresLink, type Statement, wroteNothing } from "./connection.ts";
import type { DurabilityWatch } from "./durability.ts";
import { plainArray } from "./parameters.ts";
import { PostgresReads } from "./reads.ts";

/** The statement looks each session up among those of its group, so a group must stay small. */
const WRITES_PER_STATEMENT = 256;
/** The classes of SQLSTATE for a value that PostgreSQL cannot hold. */
const BAD_VALUE = /^(22|54)/;

const RAISE_FENCES: Statement = { name: "raise fences", text: "select * from raise_fences($1, $2)" };

const DATABASE_SIZE: Statement = { name: "database size", text: "select pg_database_size(current_database())::float8" };

/** PostgreSQL cannot tell how large its disk is, so an operator has to. */
export async function diskUsage(link: PostgresLink, limitBytes = Number.POSITIVE_INFINITY): Promise<StoreUsage> {
  const [usedBytes] = await link.queryRow<[number]>(DATABASE_SIZE);
  return { usedBytes, limitBytes };
}

export interface PostgresStoreParts {
  readonly diskBytes: number | undefined;
  readonly shards: number;
  /** Reads have a connection of their own, so that they never wait for an fsync. */
  readonly reads: PostgresLink;
  readonly commits: PostgresLink;
  readonly durability: DurabilityWatch;
  readonly logger: Logger;
}

/** Sessions in PostgreSQL. A group commit is one statement, one round trip and one flush of the log. */
export class PostgresStore extends PostgresReads implements Store {
  readonly shards: number;
  readonly #parts: PostgresStoreParts;
  readonly #fences = new Batcher((shards: number[]) => this.#raiseFences(shards));
  #lastFailure = "";

  constructor(parts: PostgresStoreParts) {
    super(parts.reads);
    this.shards = parts.shards;
    this.#parts = parts;
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const groups: Promise<Verdict[]>[] = [];
    for (let at = 0; at < writes.length; at += WRITES_PER_STATEMENT)
      groups.push(this.#commitGroup(writes.slice(at, at + WRITES_PER_STATEMENT)));
    return (await Promise.all(groups)).flat();
  }

  /** Replaces a shard's fence, and returns it once it and every earlier commit would outlive a failover. */
  raiseFence(shard: number): Promise<string> {
    return this.#fences.ask(shard);
  }

  usage(): Promise<StoreUsage> {
    return diskUsage(this.#parts.reads, this.#parts.diskBytes);
  }

  /** Why writes fail now; empty when they do not. */
  problems(): string[] {
    const { reads, commits, durability } = this.#parts;
    if (!reads.connected || !commits.connected) return ["PostgreSQL is unreachable."];
    return durability.problem ? [durability.problem] : [];
  }

  async close(): Promise<void> {
    const { reads, commits, durability } = this.#parts;
    for (const part of [durability, commits, reads]) part.close();
  }

  async #commitGroup(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const { commits, durability, logger } = this.#parts;
    try {
      durability.check();
      const [ids] = await commits.queryRow<[number[]]>(COMMIT, encodeCommit(writes));
      this.#lastFailure = "";
      return ids.map(verdictOf);
    } catch (error) {
      // One session's value must not fail the others, and the statement does not say whose it was.
      if (writes.length > 1 && error instanceof pg.DatabaseError && BAD_VALUE.test(error.code ?? ""))
        return (await Promise.all(writes.map((write) => this.#commitGroup([write])))).flat();
      const reason = (error as Error).message;
      if (reason !== this.#lastFailure) logger.warn({ reason }, "A commit to PostgreSQL failed");
      this.#lastFailure = reason;
      return writes.map(() => (wroteNothing(error) ? "unavailable" : "unknown"));
    }
  }

  async #raiseFences(shards: number[]): Promise<string[]> {
    const { commits, durability } = this.#parts;
    durability.check();
    const token = randomBytes(9).toString("base64url");
    const fences = new Map(await commits.query<[number, string]>(RAISE_FENCES, [plainArray(shards), token]));
    return shards.map((shard) => fences.get(shard) as string);
  }
}
