import { type Address, type Caller, Problem, type Runtime, type SessionRef } from "../../agent/engine.ts";
import { checkRight } from "../checkpoints/acts.ts";
import { type EraseOptions, eraseTree } from "../checkpoints/erase.ts";
import { treeOf } from "../checkpoints/session-tree.ts";
import { existing } from "../checkpoints/stored.ts";
import { isSubjectHeld } from "../legal-holds/coverage.ts";
import type { Holding } from "./holding.ts";
import { type SubjectQuery, SubjectSearch } from "./search.ts";

export interface SubjectErasure {
  /** In a dry run, what would be erased. */
  readonly erased: Holding[];
  /** Shared and mentioned sessions. Name those that should go under `include`. */
  readonly undecided: Holding[];
  /** What should go but cannot yet, such as a session under a legal hold. */
  readonly blocked: (Holding & { readonly reason: string })[];
  /** The tenant's own records that name the person, which are never erased. */
  readonly kept: Holding[];
  /** Sessions that are damaged, so that nobody can tell whose they are. */
  readonly unreadable: SessionRef[];
  /** Set if the time ran out. Give it as `cursor` to go on. */
  next?: string;
}

export interface SubjectErasureOptions extends EraseOptions {
  readonly cursor?: string;
  /** Stops after about this long, and gives `next`. By default it goes on to the end. */
  readonly withinMs?: number;
}

/**
 * Erases what the caller's tenant holds of one person: their sessions with their offspring and files, their lessons,
 * schedules and dead letters, the archived copies of those, and the events of theirs that topics remember.
 * It keeps no state of its own, so after a crash it is
 * simply run again.
 *
 * @example
 * const { undecided } = await eraseSubject(runtime, operator, { subject: "ada" }, { dryRun: true });
 * await eraseSubject(runtime, operator, { subject: "ada", include: [{ agent: "desk", session: "shared-1" }] });
 */
export async function eraseSubject(
  runtime: Runtime,
  caller: Caller,
  query: SubjectQuery,
  { cursor, withinMs = Number.POSITIVE_INFINITY, ...options }: SubjectErasureOptions = {},
): Promise<SubjectErasure> {
  checkRight(caller, "erase");
  const search = await SubjectSearch.open(runtime, caller, query);
  const report: SubjectErasure = { erased: [], undecided: [], blocked: [], kept: [], unreadable: [] };
  const stopAt = performance.now() + withinMs;

  async function erase(holding: Holding): Promise<void> {
    const { agent, session } = holding;
    try {
      const address = { tenant: caller.tenant, agent, session };
      await checkNothingInDoubt(runtime, address);
      await eraseTree(runtime, caller, address, options);
      report.erased.push(holding);
    } catch (error) {
      if (!(error instanceof Problem) || error.retryable) throw error;
      // A session that is gone went with another, or with a second run of the same erasure.
      if (error.code !== "not_found") report.blocked.push({ ...holding, reason: error.message });
    }
  }

  for await (const { holdings, unreadable, cursor: next } of search.steps(cursor)) {
    report.unreadable.push(...unreadable.map(({ agent, session }) => ({ agent, session })));
    for (const holding of holdings) {
      if (search.takes(holding)) await erase(holding);
      else report[holding.kind === "record" ? "kept" : "undecided"].push(holding);
    }
    if (performance.now() >= stopAt) return { ...report, next };
  }
  if (!options.dryRun && !(await isSubjectHeld(runtime, caller.tenant, query.subject)))
    await runtime.admin.forgetTopicEventsFrom(caller.tenant, query.subject);
  return report;
}

/** The operator has not chosen each session, and so would never learn of an unknown outcome that went with one. */
async function checkNothingInDoubt(runtime: Runtime, address: Address): Promise<void> {
  for await (const { address: within, effects } of treeOf(runtime, await existing(runtime, address))) {
    if (effects.some(({ unknown }) => unknown))
      throw new Problem("not_possible", `An action of ${within.agent} has an unknown outcome. Resolve it first.`);
  }
}
