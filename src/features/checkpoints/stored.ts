/** Reads whole sessions from wherever they rest, without waking one or bringing it back from the archive. */
import { ARCHIVED, readDump, type SessionDump } from "../../actors/transfer.ts";
import { notFound } from "../../machines/access.ts";
import { type Address, addressOf, keyPart } from "../../machines/address.ts";
import { Problem } from "../../machines/problem.ts";
import type { JournalEntry, Origin } from "../../machines/records.ts";
import { archiveService, type Runtime } from "../../runtime/runtime.ts";

/** The name of the extension that keeps archived sessions. */
export const ARCHIVE = "troupe.archive";

const KEYS_PER_SCAN = 256;

/** Undefined for a session that does not exist. */
export async function readStored(runtime: Runtime, address: Address): Promise<SessionDump | undefined> {
  const reader = runtime.admin.reader(address);
  const read = async (): Promise<SessionDump | undefined> => {
    if (!(await isArchived(runtime, address))) return readDump(reader, address);
    const archive = runtime.use(archiveService);
    if (!archive) throw new Problem("unavailable", "The session is archived, and the app has no `archive`.");
    return archive.get(address);
  };
  // A session that is archived or erased in the middle of the first reading loses its journal.
  return read().catch(read);
}

export async function isArchived(runtime: Runtime, address: Address): Promise<boolean> {
  return (await runtime.admin.reader(address).hot([ARCHIVED])).records.size > 0;
}

/** A tenant's sessions, or those of one of its agents. */
export async function* addressesIn(runtime: Runtime, tenant: string, agent?: string): AsyncGenerator<Address> {
  const prefix = `${keyPart(tenant)}/i/${agent === undefined ? "" : `${keyPart(agent)}/`}`;
  for (let after: string | undefined; ; ) {
    const keys = await runtime.admin.indexKeys(prefix, after, KEYS_PER_SCAN);
    for (const key of keys) yield addressOf(key.replace("/i/", "/"));
    if (keys.length < KEYS_PER_SCAN) return;
    after = keys.at(-1);
  }
}

/** Every index key starts with its tenant, so one look for each finds them all. */
export async function* tenantsOf(runtime: Runtime): AsyncGenerator<string> {
  for (let after: string | undefined; ; ) {
    const [key] = await runtime.admin.indexKeys("", after, 1);
    if (key === undefined) return;
    const { tenant } = addressOf(key.slice(0, key.indexOf("/")));
    yield tenant;
    after = `${keyPart(tenant)}/~`;
  }
}

export function originOf({ journal }: Pick<SessionDump, "journal">): Origin {
  return journal.findLast((entry) => entry.origin)?.origin as Origin;
}

export async function existing(runtime: Runtime, address: Address): Promise<SessionDump> {
  const dump = await readStored(runtime, address);
  if (!dump) throw notFound();
  return dump;
}

/** The session with one more entry, which no handler sees. */
export function withEntry(dump: SessionDump, entry: Omit<JournalEntry, "seq">): SessionDump {
  const seq = dump.head.seq + 1;
  return { ...dump, head: { ...dump.head, seq }, journal: [...dump.journal, { ...entry, seq }] };
}

/** For `catch`: lets one refusal pass. */
export function unless(code: Problem["code"]): (error: Problem) => void {
  return (error) => {
    if (error.code !== code) throw error;
  };
}
