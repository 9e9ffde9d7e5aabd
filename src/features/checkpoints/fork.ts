import { randomBytes, randomUUID } from "node:crypto";
import type { SessionDump } from "../../actors/transfer.ts";
import { idOf, withoutAssignment } from "../../agent/assignments/assignment.ts";
import { forkedState, runItem } from "../../agent/run.ts";
import { type Address, addressFor, checkName, type SessionRef } from "../../machines/address.ts";
import { systemCaller } from "../../machines/gateway.ts";
import { LIMITS } from "../../machines/limits.ts";
import { Problem } from "../../machines/problem.ts";
import { type Caller, type ItemRecord, type JournalEntry, type Origin, ROOT } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { checkRight, recordAct } from "./acts.ts";
import { latestItems } from "./dump-rules.ts";
import { FORK_MODEL, forkModelsService } from "./fork-model.ts";
import { cutLooseEnds } from "./loose-ends.ts";
import { existing, originOf, withEntry } from "./stored.ts";

/** In a session's journal, names a fork that was made of it. */
export const FORKED = "audit.forked";

export interface ForkOptions {
  /** The last position that the fork shares with its source. The default is the latest. */
  readonly at?: number;
  /** The fork's id. The default is the source's, with `-fork-` and a random ending. */
  readonly session?: string;
  /** The name of one of the app's `forkModels`. */
  readonly model?: string;
  /** A retry with the same key and `session` gets the first answer. Otherwise an id that is taken is refused. */
  readonly key?: string;
}

/**
 * Starts a session from another's history. A fork thinks and reads for whoever made it, and never acts.
 *
 * @example
 * await forkSession(runtime, operator, { agent: "refunds", session: "order-7" }, { at: 12, session: "trial" });
 */
export async function forkSession(
  runtime: Runtime,
  caller: Caller,
  of: SessionRef,
  options: ForkOptions = {},
): Promise<SessionRef & { at: number }> {
  checkRight(caller, "fork");
  const from = addressFor(caller, of);
  if (of.agent.startsWith("_")) throw new Problem("forbidden", "The runtime's own sessions cannot be forked.");
  const { model, session = forkName(from.session, randomBytes(4).toString("hex")) } = options;
  const address = { ...from, session: checkName("fork's id", session) };
  checkModel(runtime, model);
  const definition = await runtime.definitionOf(from);
  const source = await existing(runtime, from);
  const at = options.at ?? source.head.seq;
  if (!Number.isInteger(at) || at < 1 || at > source.head.seq)
    throw new Problem("invalid_request", `\`at\` must be from 1 to ${source.head.seq}.`);

  const request = idOf(caller.sub, from.session, options.at, model, options.key ?? randomUUID());
  const madeAlready = async (): Promise<number | undefined> => {
    const stored = await runtime.admin.reader(address).outline();
    const { fork } = stored?.origin ?? {};
    if (!stored) return undefined;
    const [made] = fork ? await runtime.journal(systemCaller(from.tenant), address, { after: fork.at, limit: 1 }) : [];
    if ((made?.event.data as { request?: string } | undefined)?.request === request) return fork?.at;
    throw new Problem("not_possible", "A session with the fork's id already exists.");
  };
  const earlier = await madeAlready();
  if (earlier !== undefined) return { agent: of.agent, session, at: earlier };

  const now = runtime.clock.now();
  const hasRuns = definition.kinds.has(runItem.kind);
  const fork = cutLooseEnds(
    definition,
    branch(source, address, { at, model, caller, now, request, hasRuns }),
    now,
    originOf(source).members,
  );
  await recordAct(runtime, caller, { act: "fork", agent: from.agent, session: from.session });
  // Noted first, so that erasing the source finds every fork.
  await runtime.admin.note(from, FORKED, caller, { session, at });
  await runtime.admin.restore(address, fork).catch(async (error: unknown) => {
    if ((await madeAlready()) === undefined) throw error;
  });
  return { agent: of.agent, session, at };
}

export function forkName(source: string, ending: string): string {
  return `${source.replace(new RegExp(`^(.{${LIMITS.nameLength / 4}}).*`, "su"), "$1")}-fork-${ending}`;
}

function checkModel(runtime: Runtime, model: string | undefined): void {
  const names = runtime.use(forkModelsService)?.map(({ name }) => name) ?? [];
  if (model === undefined || names.includes(model)) return;
  throw new Problem(
    "invalid_request",
    `The model must be one of the app's \`forkModels\`: ${names.join(", ") || "it has none"}.`,
  );
}

interface Branching {
  readonly at: number;
  readonly model: string | undefined;
  readonly caller: Caller;
  readonly now: number;
  /** Tells a retry of the request from another request for the same id. */
  readonly request: string;
  /** The session is an agent's or a workflow's, whose state says whom it acts for. */
  readonly hasRuns: boolean;
}

/** The history up to a position, as a session with no work in flight and no entry in any list. */
function branch(
  source: SessionDump,
  address: Address,
  { at, model, caller, now, request, hasRuns }: Branching,
): SessionDump {
  const journal = source.journal
    .slice(0, at)
    .map((entry) => ({ ...entry, items: entry.items?.map((item) => ({ ...item, index: undefined })) }));
  const items = latestItems(journal);
  const before = items.get(ROOT) as ItemRecord;
  const data = withoutAssignment(before.data as object);
  const root = {
    ...before,
    data: { ...(hasRuns ? forkedState(data, at, caller) : data), [FORK_MODEL]: model },
    changed: at + 1,
    was: before.changed ?? before.seq,
  };
  const origin: Origin = {
    ...originOf({ journal }),
    uid: randomBytes(15).toString("base64url"),
    at: now,
    // Nobody in the source has asked for anything here, so their rights and credentials must not be used.
    by: caller,
    parentage: undefined,
    // The source's members should not find it among their own, and making it must show its maker nothing new.
    members: caller.system || caller.roles.includes("auditor") ? [caller.sub] : [],
    fork: { session: source.address.session, at },
    held: undefined,
  };
  const { run, turn } = journal.findLast((entry) => entry.items?.some(({ id }) => id === ROOT)) as JournalEntry;
  const head = {
    seq: at,
    version: root.version ?? 1,
    kindVersions: source.head.kindVersions,
    items: items.size - 1,
    serial: source.head.serial,
    lastFact: at,
    run,
    turn,
    root,
  };
  const event = {
    type: "audit.fork",
    sender: { sub: caller.sub, roles: caller.roles },
    data: { ...origin.fork, model, request },
  };
  const empty = { effects: [], faults: [], sends: [], inbox: [] };
  return withEntry(
    { format: source.format, address, head, journal, ...empty },
    { at: now, event, origin, items: [root] },
  );
}
