import { hash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { createGzip, gunzip } from "node:zlib";
import type { Archive, SessionDump } from "../actors/transfer.ts";
import { type Blobs, folderOf } from "../blobs/blobs.ts";
import { readExport, writeExport } from "../checkpoints/export-format.ts";
import { originOf } from "../checkpoints/stored.ts";
import type { Address } from "../machines/address.ts";
import { Problem } from "../machines/problem.ts";
import type { Runtime } from "../runtime/runtime.ts";

const ENDING = ".ndjson.gz";

/**
 * Keeps each session as a gzipped export. No fence guards the archive, so a copy is named for its position: a former
 * owner that wakes from a pause can add an old copy, but cannot replace a newer one.
 */
export function blobArchive(blobs: Blobs, runtime: Runtime): Archive {
  const stemOf = (address: Address, uid: string): string => `${folderOf(address)}${hash("sha256", uid).slice(0, 16)}-`;
  const keyOf = (address: Address, uid: string, seq: number): string =>
    stemOf(address, uid) + String(seq).padStart(12, "0") + ENDING;
  const copies = async (address: Address, uid: string): Promise<string[]> =>
    (await blobs.list(folderOf(address))).filter((key) => key.startsWith(stemOf(address, uid))).sort();
  const unreachable = (err: unknown): never => {
    runtime.logger.warn({ err }, "The archive could not be reached");
    throw new Problem("unavailable", "The archive cannot be reached. The node's log has the cause.");
  };

  async function put(dump: SessionDump): Promise<void> {
    const { uid } = originOf(dump);
    const key = keyOf(dump.address, uid, dump.head.seq);
    await blobs.put(key, await buffer(Readable.from(writeExport([dump])).compose(createGzip())));
    for (const other of await copies(dump.address, uid)) if (other < key) await blobs.remove(other);
  }

  async function get(address: Address): Promise<SessionDump> {
    const stub = await runtime.reader(address).outline();
    const latest = stub && (await copies(address, stub.origin.uid).catch(unreachable)).at(-1);
    const bytes =
      latest &&
      latest >= keyOf(address, stub.origin.uid, stub.head.seq) &&
      (await blobs.get(latest).catch(unreachable));
    if (bytes)
      for await (const exported of readExport([await promisify(gunzip)(bytes)], Number.POSITIVE_INFINITY))
        if ("journal" in exported) return exported;
    throw new Error(`The archive has no current copy of the session under ${folderOf(address)}.`);
  }

  async function remove(address: Address): Promise<void> {
    for (const key of await blobs.list(folderOf(address))) await blobs.remove(key);
  }

  return { get, put: (dump) => put(dump).catch(unreachable), remove: (address) => remove(address).catch(unreachable) };
}
