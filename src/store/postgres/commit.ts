import type { SessionWrite, Verdict } from "../store.ts";
import type { Statement } from "./connection.ts";
import { digestOf, INDEXED_LENGTH, indexable, plainArray, textArray } from "./parameters.ts";

/** The hot record that is kept in the session's own row. */
export const HEAD = "head";

const PARAMETERS = 25;

/** A whole group commit is this one statement. `tables.ts` has the function, and says what each parameter holds. */
export const COMMIT: Statement = {
  name: "commit",
  text: `select array_to_json(commit_writes(${Array.from({ length: PARAMETERS }, (_, at) => `$${at + 1}`).join()}))`,
};

export function verdictOf(id: number): Verdict {
  return id > 0 ? "stored" : id === 0 ? "conflict" : "fenced";
}

/** Records of many sessions, as one array for each column. `of` counts the sessions from 1, as SQL does. */
class RecordColumns {
  readonly of: number[] = [];
  readonly names: string[] = [];
  readonly values: (string | null)[] = [];

  add(session: number, name: string, value: string | null): void {
    this.of.push(session);
    this.names.push(name);
    this.values.push(value);
  }
}

/** Lays out the writes as the parameters of `COMMIT`. */
export function encodeCommit(writes: readonly SessionWrite[]): unknown[] {
  const [hot, dropped, cold, entries] = [
    new RecordColumns(),
    new RecordColumns(),
    new RecordColumns(),
    new RecordColumns(),
  ];
  const erased: number[] = [];
  const removed: number[] = [];
  const unwoken: number[] = [];
  const wake = { of: [] as number[], times: [] as number[], keys: [] as string[] };
  let session = 0;
  for (const write of writes) {
    session++;
    write.index.forEach((value, key) => void entries.add(session, key, value));
    if (write.erase) erased.push(session);
    if (write.erase && [...write.hot.values()].every((value) => value === null)) {
      removed.push(session);
      continue;
    }
    write.hot.forEach(
      (value, name) => void (name === HEAD || (value === null ? dropped : hot).add(session, name, value)),
    );
    write.cold.forEach((value, name) => void cold.add(session, indexable(name), value));
    if (write.wakeAt === null) {
      unwoken.push(session);
    } else if (write.wakeAt !== undefined) {
      wake.of.push(session);
      wake.times.push(write.wakeAt);
      wake.keys.push(write.key);
    }
  }
  return [
    textArray(writes.map(({ key }) => indexable(key))),
    plainArray(writes.map(({ shard }) => shard)),
    textArray(writes.map(({ fence }) => fence)),
    plainArray(writes.map(({ position }) => position)),
    plainArray(writes.map((write) => write.erase === true || write.hot.has(HEAD))),
    textArray(writes.map((write) => write.hot.get(HEAD) ?? null)),
    plainArray(erased),
    plainArray(removed),
    plainArray(hot.of),
    textArray(hot.names),
    textArray(hot.values),
    plainArray(dropped.of),
    textArray(dropped.names),
    plainArray(cold.of),
    textArray(cold.names),
    textArray(cold.values),
    plainArray(entries.of),
    textArray(entries.names.map((key) => key.slice(0, INDEXED_LENGTH))),
    textArray(entries.names.map((key) => (key.length > INDEXED_LENGTH ? digestOf(key) : ""))),
    textArray(entries.names.map((key) => key.slice(INDEXED_LENGTH))),
    textArray(entries.values),
    plainArray(wake.of),
    plainArray(wake.times),
    textArray(wake.keys),
    plainArray(unwoken),
  ];
}
