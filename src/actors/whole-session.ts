/** The commands that treat a session as a whole. They work even when its definition cannot load it. */

import { notFound } from "../machines/access.ts";
import type { Address } from "../machines/address.ts";
import { attentionRows, type IndexRows } from "../machines/index-keys.ts";
import { Problem } from "../machines/problem.ts";
import type { Head, Origin } from "../machines/records.ts";
import { HEAD, ORIGIN, type Reader } from "../store/reader.ts";
import type { CommandOf } from "./commands.ts";
import type { CommitLine } from "./commit-line.ts";
import { inboxOf, numbered, type Records } from "./loading.ts";
import type { NodeContext } from "./node.ts";
import { ARCHIVED, type Archive, indexOf, RETURNED, readDump, type SessionDump, writeDump } from "./transfer.ts";

/** The hot record that marks a session as set aside, and holds the reason. */
export const ASIDE = "aside";

export interface Parts {
  readonly node: NodeContext;
  readonly address: Address;
  readonly reader: Reader;
  readonly line: CommitLine;
}

export function asideRows(address: Address): IndexRows {
  return attentionRows(address, "session", 0, { need: "setAside" });
}

/** Returns whether the stored session changed, so that the actor has to load it again. */
export async function keep(
  parts: Parts,
  command: CommandOf<"restore"> | CommandOf<"erase"> | CommandOf<"archive">,
): Promise<boolean> {
  const { node, address, reader, line } = parts;
  await line.flushed();
  if (command.op === "restore") {
    if (line.position > 0) throw new Problem("not_possible", "A session with this id already exists.");
    writeDump(line.writer, address, command.dump);
    return true;
  }
  if (command.op === "erase") {
    const records = await reader.parse((await reader.hot()).records);
    const { seq } = (records.get(HEAD) ?? {}) as Partial<Head>;
    if (seq === undefined) throw notFound();
    if (command.seq !== undefined && (seq !== command.seq || inboxOf(records).length > 0))
      throw new Problem("not_possible", "The session changed while it was being erased. Try again.");
    const rows = await indexRowsOf(parts, records);
    await node.archive()?.remove(address);
    line.writer.erase();
    for (const key in { ...rows, ...asideRows(address) }) line.writer.index(key, null);
    return true;
  }
  const dump = await dumpOf(parts);
  const busy = dump.effects.length + dump.faults.length + dump.sends.length + dump.inbox.length > 0;
  if (busy || dump.head.seq !== command.seq) return false;
  await archiveOf(node).put(dump);
  const origin = dump.journal.findLast((entry) => entry.origin)?.origin as object;
  line.writer.erase();
  line.writer.set(HEAD, dump.head);
  line.writer.set(ORIGIN, origin);
  line.writer.set(ARCHIVED, { at: node.clock.now() });
  return true;
}

/** Only closed items have entries that the hot records do not show, so a session with no items is not read whole. */
async function indexRowsOf(parts: Parts, records: Records): Promise<IndexRows> {
  const { address } = parts;
  const head = records.get(HEAD) as Head | undefined;
  if (head?.items !== 0) return indexOf(address, await dumpOf(parts));
  const journal = [{ origin: records.get(ORIGIN) as Origin, items: [head.root] }];
  return indexOf(address, { head, journal, effects: numbered(records, "e"), faults: numbered(records, "f") });
}

export async function dumpOf({ reader, address, line }: Parts): Promise<SessionDump> {
  await line.flushed();
  const dump = await readDump(reader, address);
  if (!dump) throw notFound();
  return dump;
}

/** Brings an archived session's records back into the store. */
export async function unarchive({ node, address, line }: Parts): Promise<void> {
  const dump = await archiveOf(node)
    .get(address)
    .catch((cause: unknown) => {
      node.logger.error({ ...address, err: cause }, "The archive could not be read");
      throw new Problem("unavailable", "The session is archived, and the archive cannot be read now.");
    });
  writeDump(line.writer, address, dump);
  line.writer.set(ARCHIVED, null);
  line.writer.set(RETURNED, { at: node.clock.now() });
  line.touch();
  await line.flushed();
}

function archiveOf(node: NodeContext): Archive {
  const archive = node.archive();
  if (!archive) throw new Problem("unavailable", "This node has no archive configured.");
  return archive;
}
