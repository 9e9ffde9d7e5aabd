/** Decides what one stored session has to do with a person. */
import { DEAD_LETTERS } from "../../actors/inbox.ts";
import type { SessionDump } from "../../actors/transfer.ts";
import type { Runtime, SessionRef } from "../../agent/engine.ts";
import type { DeadLetter } from "../../machines/records.ts";
import { artifactItem } from "../artifacts/artifact.ts";
import { latestItems } from "../checkpoints/dump-rules.ts";
import { parentOf, participantsOf, treeOf } from "../checkpoints/session-tree.ts";
import { originOf, readStored } from "../checkpoints/stored.ts";
import { holdOn } from "../legal-holds/coverage.ts";
import { bookOf } from "../lessons/book-session.ts";
import { type HoldingKind, kindOf } from "./kinds.ts";
import { mentionsAny } from "./mentions.ts";

/** How many of the other people in a shared session are named. */
const NAMED_OTHERS = 10;

/** A session that holds something of a person, with everything that came from it. */
export interface Holding extends SessionRef {
  readonly kind: HoldingKind;
  /**
   * `own`: it is theirs alone. `shared`: others took part, or it belongs to another session. `mentioned`: they took no
   * part, but it holds one of the texts that were searched for.
   */
  readonly relation: "own" | "shared" | "mentioned";
  /** Some of the others who took part. */
  readonly others: readonly string[];
  /** Its forks and its sub-agents' sessions. */
  readonly offspring: readonly SessionRef[];
  /** Artifacts, in it and in its offspring. */
  readonly files: number;
  /** The id of a legal hold that covers it. */
  readonly hold?: string;
}

export interface Person {
  readonly subject: string;
  /** In lower case. */
  readonly mentions: readonly string[];
}

/** Undefined for a session that has nothing of the person, or that is reported with the session that it came from. */
export async function holdingOf(runtime: Runtime, dump: SessionDump, person: Person): Promise<Holding | undefined> {
  const addressedToThem = await isLetterToOwnSession(runtime, dump, person);
  if (!addressedToThem && !concerns(dump, person)) return undefined;
  const parent = await parentOf(runtime, dump);
  if (parent && concerns(parent, person)) return undefined;

  const { agent, session } = dump.address;
  const others = new Set<string>();
  const offspring: SessionRef[] = [];
  let files = 0;
  for await (const member of treeOf(runtime, dump)) {
    if (member !== dump) offspring.push({ agent: member.address.agent, session: member.address.session });
    // A fork is a copy that an operator made, and whoever tries things in it gains no share in its source.
    if (member !== dump && originOf(member).fork) continue;
    for (const sub of participantsOf(member).senders) if (sub !== person.subject) others.add(sub);
    for (const { kind } of latestItems(member.journal).values()) if (kind === artifactItem.kind) files++;
  }
  const isOwn = addressedToThem || (!parent && isTheirs(dump, person.subject, others));
  const relation = isOwn ? "own" : participantsOf(dump).all.has(person.subject) ? "shared" : "mentioned";
  const hold = (await holdOn(runtime, dump))?.id;
  return {
    agent,
    session,
    kind: kindOf(agent),
    relation,
    others: [...others].slice(0, NAMED_OTHERS),
    offspring,
    files,
    hold,
  };
}

function concerns(dump: SessionDump, { subject, mentions }: Person): boolean {
  return participantsOf(dump).all.has(subject) || mentionsAny(dump, mentions);
}

function isTheirs(dump: SessionDump, subject: string, others: ReadonlySet<string>): boolean {
  const { agent, session } = dump.address;
  const { by } = originOf(dump);
  const isMember = participantsOf(dump).members.has(subject);
  switch (kindOf(agent)) {
    case "session":
      // A trigger's payload comes from outside, whomever its run acts for.
      return isMember && others.size === 0 && by.via === undefined;
    case "lessons":
      return session === bookOf(agent, subject).session;
    case "schedule":
    case "deadLetter":
      // An operator who paused or replayed it gains no share in it.
      return isMember;
    case "record":
      return false;
  }
}

async function isLetterToOwnSession(runtime: Runtime, dump: SessionDump, person: Person): Promise<boolean> {
  const to = dump.address.agent === DEAD_LETTERS && (originOf(dump).input as DeadLetter).to;
  const target = to && kindOf(to.agent) === "session" && (await readStored(runtime, { ...dump.address, ...to }));
  return Boolean(target && (await holdingOf(runtime, target, person))?.relation === "own");
}
