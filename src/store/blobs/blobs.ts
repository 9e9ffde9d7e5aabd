import { type Address, sessionKey } from "../../machines/address.ts";
import { DefinitionError } from "../../machines/problem.ts";
import { shortDigest } from "../digest.ts";

/** Named bytes outside the store. A key is segments of letters, digits, `_`, `.` and `-`, joined by `/`. */
export interface Blobs {
  /** True when other machines cannot see them. */
  readonly local?: boolean;
  /** Replaces the whole blob or leaves it, and resolves once it is durable. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  /** Undefined when there is none. */
  get(key: string): Promise<Uint8Array | undefined>;
  /** Every key under `folder`, which ends in `/`, in no particular order. */
  list(folder: string): Promise<string[]>;
  /** Succeeds also when there is none. */
  remove(key: string): Promise<void>;
}

/** A hash, so that no caller's name becomes a path. */
export function folderOf(address: Address): string {
  return `${shortDigest(sessionKey(address), 40)}/`;
}

const BLOB_KEY = /^\w[\w.-]{0,199}(\/\w[\w.-]{0,199}){0,7}$/;

export function checkKey(key: string): string {
  if (BLOB_KEY.test(key)) return key;
  throw new TypeError(`"${key.slice(0, 80)}" cannot name a blob.`);
}

/** Starts a stored record whose text is in the blob store, under the key that follows. No JSON starts like this. */
export const BLOB_POINTER = "blob:";

const REQUESTS_AT_ONCE = 16;

/** Makes a request for each of `items`, a few at a time. Even if it rejects, none is still under way. */
export async function inBatches<T>(items: readonly T[], request: (item: T) => Promise<unknown>): Promise<void> {
  for (let at = 0; at < items.length; at += REQUESTS_AT_ONCE) {
    const results = await Promise.allSettled(items.slice(at, at + REQUESTS_AT_ONCE).map(request));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }
}

/** Refuses an option that is no blob store. */
export function checkBlobs(option: string, blobs: Blobs | undefined): void {
  if (typeof blobs?.put !== "function")
    throw new DefinitionError(`\`${option}\` must be folderBlobs(path) or s3Blobs({ bucket }).`);
}

/** Refuses, on a node of a cluster, a blob store that only this machine can see. */
export function checkShared(subject: string, blobs: Blobs): void {
  if (!blobs.local) return;
  throw new DefinitionError(
    `${subject} is a folder that other nodes may not see. Use s3Blobs, or folderBlobs(path, { shared: true }) if every node mounts it.`,
  );
}
