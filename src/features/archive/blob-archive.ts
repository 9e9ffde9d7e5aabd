import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { createGzip, gunzip } from "node:zlib";
import type { Archive, SessionDump } from "../../actors/transfer.ts";
import { shortDigest } from "../../agent/engine.ts";
import type { Address } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { Origin } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Blobs, folderOf } from "../../store/blobs/blobs.ts";
import { readExport, writeExport } from "../checkpoints/export-format.ts";
import { originOf } from "../checkpoints/stored.ts";

const ENDING = ".ndjson.gz";

/**
 * Keeps each session as a gzipped export. No fence guards the archive, so a copy is named for its position: a former
 * owner that wakes from a pause can add an old copy, but cannot replace a newer one. Another store may use the same
 * place, for a session of the same name or for an import of this one, so each touches only the names of its own origin.
 */
export function blobArchive(blobs: Blobs, runtime: Runtime): Archive {
  const stemOf = (address: Address, { uid, copy = "" }: Origin): string =>
    `${folderOf(address)}${shortDigest(uid + copy, 16)}-`;
  const keyOf = (address: Address, origin: Origin, seq: number): string =>
    stemOf(address, origin) + String(seq).padStart(12, "0") + ENDING;
  /** With what a crash left half written. */
  const filesOf = async (address: Address, origin: Origin): Promise<string[]> =>
    (await blobs.list(folderOf(address))).filter((key) => key.startsWith(stemOf(address, origin))).sort();
  const unreachable = (err: unknown): never => {
    runtime.logger.warn({ err }, "The archive could not be reached");
    throw new Problem("unavailable", "The archive cannot be reached. The node's log has the cause.");
  };

  async function put(dump: SessionDump): Promise<void> {
    const origin = originOf(dump);
    const key = keyOf(dump.address, origin, dump.head.seq);
    await blobs.put(key, await buffer(Readable.from(writeExport([dump])).compose(createGzip())));
    for (const other of await filesOf(dump.address, origin)) if (other < key) await blobs.remove(other);
  }

  async function get(address: Address): Promise<SessionDump> {
    const stub = await runtime.admin.reader(address).outline();
    const files = stub && (await filesOf(address, stub.origin).catch(unreachable));
    const latest = files?.findLast((key) => key.endsWith(ENDING));
    const bytes =
      stub &&
      latest &&
      latest >= keyOf(address, stub.origin, stub.head.seq) &&
      (await blobs.get(latest).catch(unreachable));
    if (bytes)
      for await (const exported of readExport([await promisify(gunzip)(bytes)], Number.POSITIVE_INFINITY))
        if ("journal" in exported) return exported;
    throw new Error(`The archive has no current copy of the session under ${folderOf(address)}.`);
  }

  async function remove(address: Address): Promise<void> {
    const stub = await runtime.admin.reader(address).outline();
    for (const key of stub ? await filesOf(address, stub.origin) : []) await blobs.remove(key);
  }

  return { get, put: (dump) => put(dump).catch(unreachable), remove: (address) => remove(address).catch(unreachable) };
}
