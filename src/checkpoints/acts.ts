/** The record of who exported, imported, forked, archived or erased what. It outlives the sessions that it names. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { holdsAny } from "../machines/access.ts";
import { systemCaller } from "../machines/gateway.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";
import { defineSession } from "../machines/session.ts";
import type { Runtime } from "../runtime/runtime.ts";

export const ACTS = "_acts";
export const ACTS_LIST = "acts";

/** Whoever imports can make a session say anything, approvals included, so being an operator is not enough. */
export const IMPORTER = "troupe:import";

const act = z.object({
  act: z.enum(["export", "import", "fork", "archive", "erase"]),
  by: z.string(),
  at: z.number(),
  /** Left out when it covers every agent, or every session. */
  agent: z.string().optional(),
  session: z.string().optional(),
  reason: z.string().max(1_000).optional(),
});

export type Act = z.output<typeof act>;

const ROLES: Readonly<Record<Act["act"], string>> = {
  export: "auditor",
  import: IMPORTER,
  fork: "operator",
  archive: "operator",
  erase: "operator",
};

/** Each act is a session of its own, so that the records of two stores merge when one is imported into the other. */
export const acts = defineSession({
  name: ACTS,
  description: "Exports, imports, forks, archivings and erasures.",
  roles: {},
  input: act,
  state: act.partial(),
  onStart: (step) => step.setState(step.input),
  views: { operator: ({ data }) => data },
  index: ({ data }) => [{ list: ACTS_LIST, audience: ["operator", "auditor"], summary: data }],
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

/** Names the record of a session's erasure. */
export const erasureOf = (uid: string): string => `erase.${uid}`;

export async function wasErased(runtime: Runtime, tenant: string, uid: string): Promise<boolean> {
  return (await runtime.peek({ tenant, agent: ACTS, session: erasureOf(uid) })) !== undefined;
}
