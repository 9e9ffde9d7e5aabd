/** Finds things in one session's journal, reading only the stretch around them. */

import { type ItemRecord, type JournalEntry, ROOT, type SessionRef } from "../../agent/engine.ts";
import type { TurnResult } from "../../agent/model-effect.ts";
import { contextStartIn, type Run, runIn } from "../../agent/run.ts";
import type { SessionRecords } from "../../agent/session-records.ts";
import type { Line } from "../../agent/transcript.ts";
import type { Fact } from "./fact.ts";
import { factId } from "./fact-id.ts";

const WINDOW = 8;
const MAX_WINDOW = 256;
/** How many entries one search passes over, and how many versions of one item are read. */
const MAX_SCAN = 20_000;
const MAX_VERSIONS = 256;

export interface Reply {
  readonly turn: string;
  readonly run: string | undefined;
  readonly seq: number;
  readonly saw: number;
}

export interface Version {
  readonly seq: number;
  readonly item: ItemRecord;
}

export class Trail {
  readonly records: SessionRecords;
  /** The trail of another session of the tenant; undefined if that is gone. */
  readonly other: (ref: SessionRef) => Promise<Trail | undefined>;
  /** How many searches have stopped at their limit. */
  cutShort = 0;
  readonly #replies = new Map<string, Reply>();

  constructor(records: SessionRecords, other: Trail["other"]) {
    this.records = records;
    this.other = other;
  }

  id(local: string): string {
    return factId(this.records.address, local);
  }

  async lines(seq: number): Promise<readonly Line[]> {
    return ((await this.records.field(seq, "log")) ?? []) as Line[];
  }

  async items(seq: number): Promise<readonly ItemRecord[]> {
    return (await this.records.field(seq, "items")) ?? [];
  }

  async born(seq: number): Promise<ItemRecord[]> {
    return (await this.items(seq)).filter((item) => item.seq === seq && item.id !== ROOT);
  }

  /** The run, and the first position that the model read, after a step that changed either. */
  async loopAt(seq: number): Promise<{ run: Run | undefined; from: number | undefined }> {
    const state = (await this.items(seq)).find(({ id }) => id === ROOT)?.data ?? {};
    return { run: runIn(state), from: contextStartIn(state) };
  }

  /** One field of each entry from one position to another, both included, in either direction. */
  async *scan<Field extends keyof JournalEntry>(
    field: Field,
    from: number,
    to: number,
  ): AsyncGenerator<[seq: number, value: JournalEntry[Field]]> {
    const step = to < from ? -1 : 1;
    const count = Math.abs(to - from) + 1;
    for (let done = 0; done < count; ) {
      if (done >= MAX_SCAN) return void this.cutShort++;
      const length = Math.min(count - done, Math.max(WINDOW, Math.min(done, MAX_WINDOW)));
      const seqs = Array.from({ length }, (_, at) => from + (done + at) * step);
      const values = await Promise.all(seqs.map((seq) => this.records.field(seq, field)));
      for (const [at, seq] of seqs.entries()) yield [seq, values[at] as JournalEntry[Field]];
      done += length;
    }
  }

  /** The model's reply that was stored at this position. */
  async replyAt(seq: number): Promise<Reply | undefined> {
    const line = (await this.lines(seq)).find(({ is }) => is === "reply");
    if (line?.is !== "reply") return undefined;
    const [turn, run] = await Promise.all([this.records.field(seq, "turn"), this.records.field(seq, "run")]);
    const reply = { turn: turn as string, run, seq, saw: line.saw };
    this.#replies.set(reply.turn, reply);
    return reply;
  }

  /** The first reply that had seen this position. */
  async replyAfter(seen: number): Promise<Reply | undefined> {
    for await (const [seq, log] of this.scan("log", seen, this.records.head.seq)) {
      const reply = log && (await this.replyAt(seq));
      if (reply && reply.saw >= seen) return reply;
    }
    return undefined;
  }

  /** Undefined for a turn whose model call failed, was cancelled or is still out. */
  async replyTo(turn: string): Promise<Reply | undefined> {
    const known = this.#replies.get(turn);
    const start = known ? undefined : await this.turnStart(turn);
    if (start === undefined) return known;
    const reply = await this.replyAfter(start);
    return reply?.turn === turn ? reply : undefined;
  }

  async resultOf({ seq }: Reply): Promise<Partial<TurnResult>> {
    return ((await this.records.field(seq, "event")).data as { output?: TurnResult } | undefined)?.output ?? {};
  }

  async turnStart(turn: string): Promise<number | undefined> {
    const known = this.#replies.get(turn);
    if (known) return known.saw;
    const seq = await this.minted(turn);
    return seq !== undefined && (await this.turnBegunAt(seq)) === turn ? seq : undefined;
  }

  /** The journal names a model call's turn on the entry that ends the call, and the head names the latest. */
  async turnBegunAt(seq: number): Promise<string | undefined> {
    const model = (await this.records.field(seq, "effects"))?.findLast(({ name }) => name === "model");
    if (!model) return undefined;
    for await (const [at, ended] of this.scan("ended", seq, this.records.head.seq))
      if (ended?.includes(model.id)) return this.records.field(at, "turn");
    return this.records.head.turn;
  }

  /** The first position that started an effect with this id's number or a later one. Numbers rise with positions. */
  async minted(id: string): Promise<number | undefined> {
    const wanted = Number(id.slice(1));
    let found: number | undefined;
    for (let low = 1, high = this.records.head.seq; low <= high; ) {
      const middle = Math.floor((low + high) / 2);
      const next = await this.#nextEffect(middle, high);
      if (next && next.serial < wanted) {
        low = next.seq + 1;
      } else {
        found = next?.seq ?? found;
        high = middle - 1;
      }
    }
    return found;
  }

  /** An item's versions, oldest first. */
  async versions(latest: ItemRecord): Promise<Version[]> {
    const versions: Version[] = [{ seq: latest.changed ?? latest.seq, item: latest }];
    for (let seq = latest.was; seq !== undefined; ) {
      if (versions.length >= MAX_VERSIONS && seq !== latest.seq) {
        this.cutShort++;
        seq = latest.seq;
      }
      const item = (await this.items(seq)).find(({ id }) => id === latest.id);
      if (item) versions.push({ seq, item });
      seq = item?.was;
    }
    return versions.reverse();
  }

  async #nextEffect(from: number, to: number): Promise<{ seq: number; serial: number } | undefined> {
    for await (const [seq, effects] of this.scan("effects", from, to))
      if (effects) return { seq, serial: Math.max(...effects.map(({ id }) => Number(id.slice(1)))) };
    return undefined;
  }
}

/** A fact with the means to go on from it. Links are full ids, since some lead into other sessions. */
export interface Link {
  readonly fact: Fact;
  causes(): Promise<readonly string[]>;
  effects(): Promise<readonly string[]>;
}

/** The item that a line tells of. */
export function subjectOf(line: Line): string | undefined {
  return line.is === "result" ? line.call : "about" in line ? line.about?.item : undefined;
}
