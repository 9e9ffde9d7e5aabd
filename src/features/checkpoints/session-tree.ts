/** How stored sessions belong together: a session, its forks and the sessions that it delegated to. */
import { runtimeKey } from "../../actors/commands.ts";
import { DEAD_LETTERS } from "../../actors/inbox.ts";
import type { SessionDump } from "../../actors/transfer.ts";
import { post } from "../../agent/assignments/assignment.ts";
import type { SessionRef } from "../../machines/address.ts";
import { systemCaller } from "../../machines/gateway.ts";
import type { DeadLetter, JournalEntry, Sender } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { latestItems } from "./dump-rules.ts";
import { FORKED } from "./fork.ts";
import { originOf, readStored } from "./stored.ts";

/** Yields a session and everything that came from it, each after its own offspring. One dump is held for each level. */
export async function* treeOf(
  runtime: Runtime,
  top: SessionDump,
  seen = new Set<string>(),
): AsyncGenerator<SessionDump> {
  const { uid } = originOf(top);
  if (seen.has(uid)) return;
  seen.add(uid);
  for await (const offspring of offspringOf(runtime, top)) yield* treeOf(runtime, offspring, seen);
  yield top;
}

/** The session that this one was forked from or delegated by, if that still exists. */
export async function parentOf(runtime: Runtime, dump: SessionDump): Promise<SessionDump | undefined> {
  const { fork, parentage } = originOf(dump);
  if (fork) return readStored(runtime, { ...dump.address, session: fork.session });
  // A child that release 0.1.0 stored has its parent only in its assignment, until it next wakes.
  const { current, answered, lineage } = post.read(dump.head.root.data) ?? {};
  const sender = parentage?.parent ?? (lineage && (current ?? answered)?.replyTo);
  const parent =
    sender && (await readStored(runtime, { ...dump.address, agent: sender.agent, session: sender.session }));
  return parent && isStartedBy(dump, parent) ? parent : undefined;
}

/** Whether the entry only records that someone looked at the session, or that a node loaded it. */
export function isBookkeeping({ event: { type } }: Pick<JournalEntry, "event">): boolean {
  return type.startsWith("audit.") || type === "session.woke";
}

export interface Participants {
  /** Whoever started the session or was ever a member of it. */
  readonly members: ReadonlySet<string>;
  /** The members, and whoever sent the session an event. */
  readonly senders: ReadonlySet<string>;
  /** The senders, and whoever published an event that the session heard on a topic. */
  readonly all: ReadonlySet<string>;
}

/** The subjects that took part in a session. The runtime and its agents are not among them. */
export function participantsOf({ address, journal, inbox }: SessionDump): Participants {
  const { sub: runtimeSub } = systemCaller(address.tenant);
  // A session writes to another as `agent:NAME`. It holds no role, and a person who held none could send nothing.
  const subOf = (sender: Sender | undefined): string[] =>
    !sender || (sender.sub.startsWith("agent:") && sender.roles.length === 0) ? [] : [sender.sub];
  const members = journal.flatMap(({ origin }) => (origin ? [...subOf(origin.by), ...origin.members] : []));
  if (address.agent === DEAD_LETTERS) members.push(...subOf((originOf({ journal }).input as DeadLetter).caller));
  const events = [
    ...journal.filter((entry) => !isBookkeeping(entry)).map(({ event }) => event),
    ...inbox.map(({ caller, topic }) => ({ sender: caller, topic })),
  ];
  const direct = events.filter(({ topic }) => topic === undefined);
  const withSenders = (sent: typeof events): Set<string> =>
    new Set([...members, ...sent.flatMap(({ sender }) => subOf(sender))].filter((sub) => sub !== runtimeSub));
  return { members: withSenders([]), senders: withSenders(direct), all: withSenders(events) };
}

function isStartedBy(child: SessionDump, parent: SessionDump): boolean {
  return child.journal[0]?.key?.startsWith(runtimeKey(`${originOf(parent).uid}.`)) === true && !originOf(child).fork;
}

/** A name in the journal is only a lead. The other session must itself show that it came from this one. */
async function* offspringOf(runtime: Runtime, dump: SessionDump): AsyncGenerator<SessionDump> {
  const { address, journal } = dump;
  const forks = journal.flatMap(({ event }) =>
    event.type === FORKED ? { ...address, session: (event.data as SessionRef).session } : [],
  );
  for (const fork of forks) {
    // A fork's journal also names the earlier forks of its source, which need not be read whole.
    if ((await runtime.admin.reader(fork).outline())?.origin.fork?.session !== address.session) continue;
    const found = await readStored(runtime, fork);
    if (found) yield found;
  }
  for (const { data } of latestItems(journal).values()) {
    const { agent, session } = (data as { child?: Partial<SessionRef> | null } | null)?.child ?? {};
    if (typeof agent !== "string" || typeof session !== "string") continue;
    const found = await readStored(runtime, { tenant: address.tenant, agent, session });
    if (found && isStartedBy(found, dump)) yield found;
  }
}
