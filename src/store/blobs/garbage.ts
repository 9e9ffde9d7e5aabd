import type { SessionWrite, Slot, Store, Verdict } from "../store.ts";
import { type Blobs, inBatches } from "./blobs.ts";

/** The cold record that names a session's folder in the blob store. An erasing write drops it with the rest. */
export const FOLDER_RECORD = "Folder";

/** No tenant's index key has this form, because their second part is one letter. */
const PREFIX = "~/blobs/";
const NOTES_PER_SCAN = 256;

type Writer = Pick<SessionWrite, "key" | "shard" | "fence">;

/** What a note says: the session that the folder was made for, and from when it may be removed. */
type Note = [key: string, shard: number, removeAfter: number];

/**
 * Keeps a note, in the store's index, of each folder that no session refers to. The store and the blob store cannot be
 * changed together, so the note is what lets a folder be found and removed after a crash between the two.
 */
export class BlobGarbage {
  readonly #store: Store;
  readonly #blobs: Blobs;

  constructor(store: Store, blobs: Blobs) {
    this.#store = store;
    this.#blobs = blobs;
  }

  /** The index entry that notes a folder. With no `removeAfter`, the entry that withdraws the note. */
  static entry({ key, shard }: Slot, folder: string, removeAfter?: number): [key: string, value: string | null] {
    return [
      PREFIX + folder,
      removeAfter === undefined ? null : JSON.stringify([key, shard, removeAfter] satisfies Note),
    ];
  }

  /** Writes one such entry alone. The write is of a session that does not exist before it or after it. */
  async write({ key, shard, fence }: Writer, entry: [string, string | null]): Promise<Verdict> {
    const none = new Map<string, string>();
    const write = { key: `${key}/blobs`, shard, fence, position: 0, erase: true, hot: none, cold: none };
    const [verdict] = await this.#store.commit([{ ...write, index: new Map([entry]) }]);
    return verdict as Verdict;
  }

  /** Removes a folder's blobs, and then its note. */
  async remove(writer: Writer, folder: string): Promise<void> {
    await inBatches(await this.#blobs.list(folder), (key) => this.#blobs.remove(key));
    await this.write(writer, BlobGarbage.entry(writer, folder));
  }

  /** Removes the noted folders that are due, in the shards for which `fenceOf` has a fence. */
  async sweep(fenceOf: (shard: number) => string | undefined, now: number): Promise<void> {
    for (let after: string | undefined; ; ) {
      const rows = await this.#store.scan(PREFIX, after, NOTES_PER_SCAN);
      for (const [name, value] of rows) {
        const [key, shard, removeAfter] = JSON.parse(value) as Note;
        const fence = fenceOf(shard);
        if (fence === undefined || removeAfter > now) continue;
        const folder = name.slice(PREFIX.length);
        // The commit that was to use the folder may have landed since the scan.
        const [used] = await this.#store.read({ key, shard }, [FOLDER_RECORD]);
        if (used !== folder) await this.remove({ key, shard, fence }, folder);
      }
      if (rows.length < NOTES_PER_SCAN) return;
      after = rows.at(-1)?.[0];
    }
  }
}
