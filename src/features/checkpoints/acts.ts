/** The record of who exported, imported, released, forked, archived or erased what. It outlives the sessions that it names. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { holdsAny, notFound } from "../../machines/access.ts";
import { type Address, addressFor, checkName } from "../../machines/address.ts";
import { systemCaller } from "../../machines/gateway.ts";
import { Problem } from "../../machines/problem.ts";
import type { Caller } from "../../machines/records.ts";
import { defineSession } from "../../machines/session.ts";
import type { Runtime } from "../../runtime/runtime.ts";

export const ACTS = "_acts";
export const ACTS_LIST = "acts";

/** Whoever imports can make a session say anything, approvals included, so being an operator is not enough. */
export const IMPORTER = "troupe:import";

const act = z.object({
  act: z.enum(["export", "import", "release", "fork", "archive", "erase", "search"]),
  by: z.string(),
  at: z.number(),
  /** Left out when it covers every agent, or every session. */
  agent: z.string().optional(),
  session: z.string().optional(),
  reason: z.string().max(1_000).optional(),
  /** Set on the record of a request with an idempotency key: the session that it was about. Such a record is in no list. */
  uid: z.string().optional(),
});

export type Act = z.output<typeof act>;

const ROLES: Readonly<Record<Act["act"], string>> = {
  export: "auditor",
  import: IMPORTER,
  release: "operator",
  fork: "operator",
  archive: "operator",
  erase: "operator",
  search: "auditor",
};

/** Each act is a session of its own, so that the records of two stores merge when one is imported into the other. */
export const acts = defineSession({
  name: ACTS,
  description: "Exports, imports, releases, forks, archivings and erasures.",
  roles: {},
  input: act,
  state: act.partial(),
  onStart: (step) => step.setState(step.input),
  views: { operator: ({ data }) => data },
  index: ({ data }) => (data.uid ? [] : [{ list: ACTS_LIST, audience: ["operator", "auditor"], summary: data }]),
});

export function checkRight(caller: Caller, what: Act["act"]): void {
  if (!caller.system && !holdsAny(caller, [ROLES[what]]))
    throw new Problem("forbidden", `To ${what} sessions, you need the role ${ROLES[what]}.`);
}

/** Call it before the act, so that a crash can leave no act off the record. */
export async function recordAct(
  runtime: Runtime,
  caller: Caller,
  what: Omit<Act, "by" | "at">,
  id: string = randomUUID(),
): Promise<void> {
  const input = { ...what, by: caller.sub, at: runtime.clock.now() };
  await runtime.start(systemCaller(caller.tenant), { agent: ACTS, session: id }, input);
}

/** Everything in the caller's tenant, the sessions of one agent, or one session. */
export type Scope =
  { readonly agent?: string; readonly session?: undefined } | { readonly agent: string; readonly session: string };

/** Checks the caller's right and the scope, and records the act. Returns the address of a scope of one session. */
export async function recordActOn(
  runtime: Runtime,
  caller: Caller,
  what: Act["act"],
  scope: Scope,
): Promise<Address | undefined> {
  checkRight(caller, what);
  const { agent, session } = scope;
  const one = scope.session === undefined ? undefined : addressFor(caller, scope);
  if (one && !(await runtime.admin.reader(one).outline())) throw notFound();
  if (!one && agent !== undefined)
    await runtime.definitionOf({ tenant: caller.tenant, agent: checkName("agent", agent), session: "" });
  await recordAct(runtime, caller, { act: what, agent, session });
  return one;
}

/** Names the record of a session's erasure. */
export const erasureOf = (uid: string): string => `erase.${uid}`;

export async function wasErased(runtime: Runtime, tenant: string, uid: string): Promise<boolean> {
  return (await runtime.admin.peek({ tenant, agent: ACTS, session: erasureOf(uid) })) !== undefined;
}
