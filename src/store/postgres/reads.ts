import { Batcher } from "../batcher.ts";
import type { HotRecords, IndexRow, Slot } from "../store.ts";
import { HEAD } from "./commit.ts";
import type { PostgresLink, Statement } from "./connection.ts";
import { INDEXED_LENGTH, indexable, plainArray, textArray } from "./parameters.ts";

// `offset 0` keeps a subquery from being turned into a join, so that it stays one look-up in an index for each key.
const LOAD_WHOLE: Statement = {
  name: "load whole",
  text: `select k.at::int, s.position, r.name, r.value from unnest($1::text[]) with ordinality k (key, at),
    lateral (select * from sessions where key = k.key offset 0) s,
    lateral (select '${HEAD}' as name, s.head as value union all select name, value from hot where session = s.id offset 0) r`,
};

const LOAD_NAMED: Statement = {
  name: "load named",
  text: `select k.at, s.position, k.name,
      case k.name when '${HEAD}' then s.head else (select value from hot where session = s.id and name = k.name) end
    from unnest($1::int[], $2::text[], $3::text[]) k (at, key, name),
    lateral (select * from sessions where key = k.key offset 0) s`,
};

const READ: Statement = {
  name: "read",
  text: `with found as materialized (
      select array(select coalesce((select id from sessions where key = k), 0) from unnest($1::text[]) k) as ids)
    select (select value from cold where session = ((select ids from found))[r.at] and name = r.name)
    from unnest($2::int[], $3::text[]) r (at, name)`,
};

const DUE: Statement = {
  name: "due",
  text: `select key from wakeups where due_at > $4 and due_at <= $2 and shard = any ($1::int[])
    order by due_at limit $3`,
};

const SCAN: Statement = {
  name: "scan",
  text: `select key || rest, value from entries
    where key >= left($1, ${INDEXED_LENGTH}) and key <= left($2, ${INDEXED_LENGTH}) and key || rest >= $1 and key || rest < $2
    order by key, rest limit $3`,
};

type Named = readonly [key: string, names: readonly string[]];
type HotRow = [at: number, position: string, name: string, value: string | null];

/** The store's reads. Those of one kind that are made in one tick are one statement. */
export class PostgresReads {
  readonly #link: PostgresLink;
  readonly #wholeLoads = new Batcher((keys: string[]) => this.#loadWhole(keys));
  readonly #namedLoads = new Batcher((wanted: Named[]) => this.#loadNamed(wanted));
  readonly #coldReads = new Batcher((wanted: Named[]) => this.#readCold(wanted));

  constructor(link: PostgresLink) {
    this.#link = link;
  }

  load({ key }: Slot, only?: readonly string[]): Promise<HotRecords> {
    if (!only) return this.#wholeLoads.ask(indexable(key));
    // Each name gives a row, and the position comes with the rows.
    return this.#namedLoads.ask([indexable(key), only.length > 0 ? only : [""]]);
  }

  async read({ key }: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    return names.length === 0 ? [] : this.#coldReads.ask([indexable(key), names]);
  }

  async due(
    shards: readonly number[],
    until: number,
    limit: number,
    after = Number.NEGATIVE_INFINITY,
  ): Promise<string[]> {
    if (shards.length === 0) return [];
    return (await this.#link.query<[string]>(DUE, [plainArray(shards), until, limit, after])).flat();
  }

  scan(prefix: string, after: string | undefined, limit: number): Promise<IndexRow[]> {
    // A cursor comes from a caller, and PostgreSQL's text cannot hold a NUL. No key sorts between the two forms.
    const from = after !== undefined && after >= prefix ? `${after.split("\0", 1)[0]}\u0001` : prefix;
    return this.#link.query<[string, string]>(SCAN, [from, `${prefix}\u007f`, limit]);
  }

  async #loadWhole(keys: string[]): Promise<HotRecords[]> {
    return gatherRecords(keys.length, await this.#link.query<HotRow>(LOAD_WHOLE, [textArray(keys)]));
  }

  async #loadNamed(wanted: Named[]): Promise<HotRecords[]> {
    const keys = textArray(wanted.flatMap(([key, names]) => names.map(() => key)));
    const rows = await this.#link.query<HotRow>(LOAD_NAMED, [sessionNumbers(wanted), keys, allNames(wanted)]);
    return gatherRecords(wanted.length, rows);
  }

  async #readCold(wanted: Named[]): Promise<(string | undefined)[][]> {
    const keys = textArray(wanted.map(([key]) => key));
    const rows = await this.#link.query<[string | null]>(READ, [keys, sessionNumbers(wanted), allNames(wanted)]);
    let next = 0;
    return wanted.map(([, names]) => names.map(() => rows[next++]?.[0] ?? undefined));
  }
}

/** For each name, which of the sessions it belongs to, counted from 1. */
function sessionNumbers(wanted: readonly Named[]): string {
  return plainArray(wanted.flatMap(([, names], at) => names.map(() => at + 1)));
}

function allNames(wanted: readonly Named[]): Buffer {
  return textArray(wanted.flatMap(([, names]) => names.map(indexable)));
}

function gatherRecords(count: number, rows: readonly HotRow[]): HotRecords[] {
  const sessions = Array.from({ length: count }, () => ({ position: 0, records: new Map<string, string>() }));
  for (const [at, position, name, value] of rows) {
    const session = sessions[at - 1] as (typeof sessions)[number];
    session.position = Number(position);
    if (value !== null) session.records.set(name, value);
  }
  return sessions;
}
