import { LRUCache } from "lru-cache";
import { type Clock, monotonicMs } from "../actors/clock.ts";
import type { LogRecord } from "../machines/effect.ts";
import { writeJson } from "../machines/json.ts";
import type { JournalEntry } from "../machines/records.ts";
import type { Reader } from "../store/reader.ts";

const CACHE_BYTES = 128 * 1024 * 1024;
const CACHED_SESSIONS = 20_000;

/** The log records of the positions after `after`, up to `upTo`. */
interface Stretch {
  readonly after: number;
  upTo: number;
  readonly records: LogRecord[];
  readonly bytes: number;
  /** The `loading` of the grant for which it was read. */
  readonly loading?: string;
  usedAt?: number;
}

/** A session's log only grows while its owner keeps it loaded, so a worker reads only what it has not seen. */
export class LogCache {
  readonly #stretches = new LRUCache<string, Stretch>({
    max: CACHED_SESSIONS,
    maxSize: CACHE_BYTES,
    sizeCalculation: (stretch) => stretch.bytes + 1,
  });
  readonly #clock: Clock;
  readonly #idleMs: number;
  #sweptAt = 0;

  constructor(clock: Clock, idleMs: number) {
    this.#clock = clock;
    this.#idleMs = idleMs;
  }

  committed(uid: string, { seq, log }: JournalEntry, bytes: number): void {
    const known =
      this.#stretches.peek(uid) ?? (seq === 1 && log ? { after: 0, upTo: 0, records: [], bytes: 0 } : undefined);
    if (known?.upTo !== seq - 1) return;
    known.upTo = seq;
    if (!log) return;
    for (const value of log) known.records.push({ seq, value });
    this.#keep(uid, { ...known, bytes: known.bytes + bytes });
  }

  async read(
    uid: string,
    reader: Reader,
    after: number,
    upTo: number,
    loading?: string,
  ): Promise<readonly LogRecord[]> {
    const cached = this.#stretches.get(uid);
    const usable = cached && cached.loading === loading && cached.after <= after && cached.upTo >= after;
    let known = usable ? cached : { after, upTo: after, records: [], bytes: 0 };
    if (known.upTo < upTo) {
      const seen = known.records.slice();
      const more = await reader.log(known.upTo, upTo);
      known = {
        after: known.after,
        upTo,
        loading,
        records: seen.concat(more),
        bytes: known.bytes + writeJson(more).length,
      };
      this.#keep(uid, known);
    }
    const { records } = known;
    const start = records.findIndex(({ seq }) => seq > after);
    const wanted = start < 0 ? [] : records.slice(start, records.findLastIndex(({ seq }) => seq <= upTo) + 1);
    if (after > known.after && known.upTo === upTo) {
      const bytes = Math.ceil((known.bytes * wanted.length) / (known.records.length || 1));
      this.#keep(uid, { after, upTo, loading, records: wanted.slice(), bytes });
    }
    return wanted;
  }

  /** Also lets go of the logs of sessions that have gone quiet, so that memory follows the work at hand. */
  #keep(uid: string, stretch: Stretch): void {
    const now = monotonicMs(this.#clock);
    stretch.usedAt = now;
    this.#stretches.set(uid, stretch);
    if (now - this.#sweptAt < this.#idleMs / 4) return;
    this.#sweptAt = now;
    for (const [other, { usedAt = now }] of [...this.#stretches])
      if (now - usedAt > this.#idleMs) this.#stretches.delete(other);
  }
}
