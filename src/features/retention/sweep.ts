import type { SessionDump } from "../../actors/transfer.ts";
import { type Address, type Caller, Problem, type Runtime, type SessionDefinition } from "../../agent/engine.ts";
import { keyPart } from "../../machines/address.ts";
import { newestFirst, prefixes, sessionOfKey } from "../../machines/index-keys.ts";
import { checkRight, recordAct } from "../checkpoints/acts.ts";
import { eraseStored } from "../checkpoints/erase.ts";
import { isBookkeeping, parentOf, treeOf } from "../checkpoints/session-tree.ts";
import { isArchived, readStored } from "../checkpoints/stored.ts";
import { holdOn } from "../legal-holds/coverage.ts";
import { finishedAt } from "./finished.ts";
import { appRetentionService, mayExpire, ownRetentionMs } from "./rules.ts";

/** How many sessions are looked at together. Their reads share round trips, and their erasures a commit. */
const AT_ONCE = 16;

export interface RetentionReport {
  /** Counts forks and sub-agents' sessions too. In a dry run, those that would be deleted. */
  deleted: number;
  /** Sessions that are due, but under a legal hold. */
  held: number;
  /** Sessions that could not be read or deleted. The node's log has the causes. */
  failed: number;
}

/**
 * Deletes now the tenant's finished sessions whose retention has run out. The nodes also do so by themselves.
 *
 * @example
 * const { deleted, held } = await applyRetention(runtime, operator, { dryRun: true });
 */
export async function applyRetention(
  runtime: Runtime,
  caller: Caller,
  { dryRun = false }: { readonly dryRun?: boolean } = {},
): Promise<RetentionReport> {
  checkRight(caller, "erase");
  const report = { deleted: 0, held: 0, failed: 0 };
  for await (const agent of agentsOf(runtime, caller.tenant)) {
    const definition = mayExpire(agent)
      ? await definitionOf(runtime, { tenant: caller.tenant, agent, session: "" })
      : undefined;
    const keepMs = definition && (ownRetentionMs(definition) ?? runtime.use(appRetentionService));
    if (keepMs !== undefined && keepMs < runtime.clock.now())
      await new AgentSweep({ runtime, caller, agent, keepMs, dryRun, report }).run();
  }
  return report;
}

interface SweepOptions {
  readonly runtime: Runtime;
  readonly caller: Caller;
  readonly agent: string;
  readonly keepMs: number;
  readonly dryRun: boolean;
  readonly report: RetentionReport;
}

/** One pass over one agent's sessions. It keeps nothing, so it can be cut off at any point and run by two nodes at once. */
class AgentSweep {
  readonly #options: SweepOptions;
  readonly #now: number;
  #recorded: Promise<void> | undefined;

  constructor(options: SweepOptions) {
    this.#options = options;
    this.#now = options.runtime.clock.now();
  }

  /** Only a session that was started before the cut-off can be due, and the index has those in one range. */
  async run(): Promise<void> {
    const { runtime, caller, agent, keepMs, report } = this.#options;
    const prefix = prefixes.byAge(caller.tenant, agent);
    let after: string | undefined = prefix + newestFirst(this.#now - keepMs);
    while (after !== undefined && !runtime.closing) {
      const keys = await runtime.admin.indexKeys(prefix, after, AT_ONCE);
      const visit = (address: Address): Promise<void> =>
        this.#visit(address).catch((err: unknown) => {
          // The session has had an event since it was read, so it is no longer due.
          if (err instanceof Problem && err.code === "not_possible") return;
          report.failed++;
          runtime.logger.warn({ ...address, err }, "Retention could not be applied to a session");
        });
      await Promise.all(keys.map((key) => visit({ tenant: caller.tenant, agent, session: sessionOfKey(key) })));
      after = keys.at(AT_ONCE - 1);
    }
  }

  async #visit(address: Address): Promise<void> {
    const { runtime, caller, agent, keepMs, dryRun, report } = this.#options;
    const top = (await this.#isActive(address)) ? undefined : await readStored(runtime, address);
    // A fork or a sub-agent's session goes with the session that it came from.
    if (!top || !(await this.#isDue(top)) || (await parentOf(runtime, top))) return;
    const due: [Address, seq: number][] = [];
    for await (const dump of treeOf(runtime, top)) {
      if (!(await this.#isDue(dump))) return;
      due.push([dump.address, dump.head.seq]);
    }
    if (await holdOn(runtime, top)) return void report.held++;
    for (const [member, seq] of due) {
      if (!dryRun) {
        // One record for the whole pass, since a record for each session would give back little room.
        const reason = `Retention: finished before ${new Date(this.#now - keepMs).toISOString()}`;
        this.#recorded ??= recordAct(runtime, caller, { act: "erase", agent, reason });
        await this.#recorded;
        await this.#erase(member, seq);
      }
      report.deleted++;
    }
  }

  /** An erasure loads its session, which after a deploy can add an entry. Only an event makes the session stay. */
  async #erase(address: Address, seq: number): Promise<void> {
    const { runtime } = this.#options;
    try {
      await eraseStored(runtime, address, seq);
    } catch (error) {
      const current = await readStored(runtime, address);
      if (!current || !(await this.#isDue(current))) throw error;
      await eraseStored(runtime, address, current.head.seq);
    }
  }

  /** Spares reading the whole of an old session that is still in use. */
  async #isActive(address: Address): Promise<boolean> {
    const { runtime, keepMs } = this.#options;
    const reader = runtime.admin.reader(address);
    const [stored, archived] = await Promise.all([reader.outline(), isArchived(runtime, address)]);
    const [last] = stored && !archived ? await reader.entries([stored.head.seq]) : [];
    return last !== undefined && !isBookkeeping(last) && last.at > this.#now - keepMs;
  }

  /** A sub-agent whose own retention is longer keeps its whole tree. */
  async #isDue(dump: SessionDump): Promise<boolean> {
    const definition = await definitionOf(this.#options.runtime, dump.address);
    const since = definition && finishedAt(definition, dump);
    return since !== undefined && since + Math.max(this.#options.keepMs, ownRetentionMs(definition) ?? 0) <= this.#now;
  }
}

/** Undefined for an agent that this node's app lacks. Its sessions stay, because its own retention cannot be known. */
function definitionOf(runtime: Runtime, address: Address): Promise<SessionDefinition | undefined> {
  return runtime.definitionOf(address).catch((error: Problem) => {
    if (error.code !== "not_found") throw error;
    return undefined;
  });
}

/** The agents that have sessions in a tenant, with one look at the index for each. */
async function* agentsOf(runtime: Runtime, tenant: string): AsyncGenerator<string> {
  const prefix = `${keyPart(tenant)}/a/`;
  for (let after: string | undefined; ; ) {
    const [key] = await runtime.admin.indexKeys(prefix, after, 1);
    if (key === undefined) return;
    const agent = key.slice(prefix.length, key.indexOf("/", prefix.length));
    yield agent;
    after = `${prefix}${agent}/~`;
  }
}
