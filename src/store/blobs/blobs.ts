import { hash } from "node:crypto";
import { type Address, sessionKey } from "../../machines/address.ts";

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
  return `${hash("sha256", sessionKey(address)).slice(0, 40)}/`;
}

const BLOB_KEY = /^\w[\w.-]{0,199}(\/\w[\w.-]{0,199}){0,7}$/;

export function checkKey(key: string): string {
  if (BLOB_KEY.test(key)) return key;
  throw new TypeError(`"${key.slice(0, 80)}" cannot name a blob.`);
}
