import { hash, randomBytes } from "node:crypto";
import type { SessionWrite, Slot, Store, Verdict } from "../store.ts";
import { BLOB_POINTER, type Blobs, inBatches } from "./blobs.ts";
import { BlobGarbage, FOLDER_RECORD } from "./garbage.ts";

/** A cold record of this many characters goes to the blob store. A smaller one is not worth a request of its own. */
export const OFFLOADED_LENGTH = 32 * 1024;

const SWEEP_EVERY_MS = 60_000;
/** How long a new folder may wait for the commit that refers to it. No commit takes nearly as long. */
const UNCLAIMED_MS = 3_600_000;

export interface OffloadingOptions {
  readonly store: Store;
  readonly blobs: Blobs;
  /** The fence under which this node holds a shard, if it does. */
  fenceOf(shard: number): string | undefined;
  onError(error: unknown): void;
}

/**
 * A store whose large cold records, such as the parts of an upload, are kept in a blob store. A blob is durable before
 * the commit that points to it, and is removed only after the commit that erases the pointer. So a former owner, whose
 * commits the fence refuses, can leave garbage behind but can damage nothing.
 */
export class OffloadingStore implements Store {
  readonly #options: OffloadingOptions;
  readonly #store: Store;
  readonly #garbage: BlobGarbage;
  readonly #timer: NodeJS.Timeout;
  #sweeping: Promise<void> | undefined;

  constructor(options: OffloadingOptions) {
    this.#options = options;
    this.#store = options.store;
    this.#garbage = new BlobGarbage(options.store, options.blobs);
    this.#timer = setInterval(() => void this.sweep(), SWEEP_EVERY_MS).unref();
  }

  readonly load: Store["load"] = (...args) => this.#store.load(...args);
  readonly due: Store["due"] = (...args) => this.#store.due(...args);
  readonly scan: Store["scan"] = (...args) => this.#store.scan(...args);
  readonly usage = async () => this.#store.usage?.();

  async read(slot: Slot, names: readonly string[]): Promise<(string | undefined)[]> {
    const texts = await this.#store.read(slot, names);
    const pointers = texts.flatMap((text, at) => (text?.startsWith(BLOB_POINTER) ? [at] : []));
    await inBatches(pointers, async (at) => {
      texts[at] = await this.#get((texts[at] as string).slice(BLOB_POINTER.length));
    });
    return texts;
  }

  takesLong({ erase, cold }: SessionWrite): boolean {
    if (erase) return true;
    for (const text of cold.values()) if (text.length >= OFFLOADED_LENGTH) return true;
    return false;
  }

  async commit(writes: readonly SessionWrite[]): Promise<Verdict[]> {
    const slow = new Set(writes.filter((write) => this.takesLong(write)));
    if (slow.size === 0) return this.#store.commit(writes);
    const others = writes.filter((write) => !slow.has(write));
    const [plain, offloaded] = await Promise.all([
      others.length > 0 ? this.#store.commit(others) : [],
      Promise.all([...slow].map((write) => this.#commitWithBlobs(write))),
    ]);
    return writes.map((write) => (slow.has(write) ? offloaded : plain).shift() as Verdict);
  }

  /** Removes the blobs that a crash or an outage left behind. It runs by itself once a minute. */
  sweep(now = Date.now()): Promise<void> {
    this.#sweeping ??= this.#garbage
      .sweep(this.#options.fenceOf, now)
      .catch(this.#options.onError)
      .finally(() => {
        this.#sweeping = undefined;
      });
    return this.#sweeping;
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#store.close();
  }

  async #commitWithBlobs(write: SessionWrite): Promise<Verdict> {
    const { onError } = this.#options;
    const cold = new Map(write.cold);
    const index = new Map(write.index);
    const large = [...cold].filter(([, text]) => text.length >= OFFLOADED_LENGTH);
    let discarded: string | undefined;
    try {
      let [folder] = await this.#store.read(write, [FOLDER_RECORD]);
      if (write.erase && folder !== undefined) {
        [discarded, folder] = [folder, undefined];
        index.set(...BlobGarbage.entry(write, discarded, 0));
      }
      if (large.length > 0 && folder === undefined) {
        // A random name is shared with no earlier session of this id, and with no other store that uses the place.
        folder = `values/${randomBytes(16).toString("hex")}/`;
        const noted = await this.#garbage.write(write, BlobGarbage.entry(write, folder, Date.now() + UNCLAIMED_MS));
        if (noted !== "stored") return noted;
        cold.set(FOLDER_RECORD, folder);
        index.set(...BlobGarbage.entry(write, folder));
      }
      await inBatches(large, async ([name, text]) => {
        cold.set(name, BLOB_POINTER + (await this.#put(folder as string, text)));
      });
    } catch (error) {
      onError(error);
      return "unavailable";
    }
    const [verdict] = await this.#store.commit([{ ...write, cold, index }]);
    if (verdict === "stored" && discarded) await this.#garbage.remove(write, discarded).catch(onError);
    return verdict as Verdict;
  }

  async #put(folder: string, text: string): Promise<string> {
    const bytes = Buffer.from(text);
    const key = folder + hash("sha256", bytes);
    await this.#options.blobs.put(key, bytes);
    return key;
  }

  /** A blob that is lost or damaged reads as a missing record. So it costs its own session, and is not retried for ever. */
  async #get(key: string): Promise<string | undefined> {
    const { blobs, onError } = this.#options;
    const bytes = await blobs.get(key).catch((error: unknown) => {
      onError(error);
      throw error;
    });
    if (bytes && key.endsWith(hash("sha256", bytes)))
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
    onError(new Error(`The blob ${key} ${bytes ? "does not match its hash" : "is missing"}.`));
    return undefined;
  }
}
