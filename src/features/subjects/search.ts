import { z } from "zod";
import {
  type Address,
  type Caller,
  describeIssues,
  LIMITS,
  Problem,
  type Runtime,
  type SessionRef,
  systemCaller,
} from "../../agent/engine.ts";
import { addressOf, keyPart } from "../../machines/address.ts";
import { ACTS, checkRight, recordAct } from "../checkpoints/acts.ts";
import { readStored } from "../checkpoints/stored.ts";
import { HOLDS } from "../legal-holds/hold.ts";
import { type Holding, holdingOf, type Person } from "./holding.ts";
import { kindOf, PASSES } from "./kinds.ts";

/** How many sessions are read together. Their reads share round trips. */
const AT_ONCE = 16;

const name = z.string().min(1).max(LIMITS.nameLength);

export const subjectQuery = z.strictObject({
  subject: name.describe("The person's `sub`."),
  mentions: z
    .array(z.string().trim().min(3).max(LIMITS.nameLength))
    .max(32)
    .optional()
    .describe("Also find sessions that hold one of these texts, in any case. It needs the role auditor."),
  include: z
    .array(z.strictObject({ agent: name, session: name }))
    .max(10_000)
    .optional()
    .describe("The shared and mentioned sessions to treat as the person's own."),
});

export type SubjectQuery = z.input<typeof subjectQuery>;

/** One step of a search, after which it can be taken up again from `cursor`. */
export interface SearchStep {
  readonly holdings: readonly Holding[];
  /** Sessions that are damaged, so that nobody can tell whose they are. */
  readonly unreadable: readonly Address[];
  readonly cursor: string;
}

/** A search of one tenant for what it holds of one person. It reads every session, and wakes none. */
export class SubjectSearch {
  readonly #runtime: Runtime;
  readonly #tenant: string;
  readonly #person: Person;
  readonly #included: ReadonlySet<string>;

  private constructor(runtime: Runtime, tenant: string, { subject, mentions = [], include = [] }: SubjectQuery) {
    this.#runtime = runtime;
    this.#tenant = tenant;
    this.#person = { subject, mentions: mentions.map((text) => text.toLowerCase()) };
    this.#included = new Set(include.map(nameOf));
  }

  static async open(runtime: Runtime, caller: Caller, query: SubjectQuery): Promise<SubjectSearch> {
    const { data, error } = subjectQuery.safeParse(query);
    if (!data) throw new Problem("invalid_request", `The search is not valid: ${describeIssues(error)}`);
    if (data.subject === systemCaller(caller.tenant).sub)
      throw new Problem("invalid_request", `"${data.subject}" is the runtime's own name, and no person's.`);
    if (data.mentions?.length) {
      // Its answers tell what sessions say, which operators may not read and auditors only on the record.
      checkRight(caller, "search");
      await recordAct(runtime, caller, { act: "search" });
    }
    return new SubjectSearch(runtime, caller.tenant, data);
  }

  /** Whether a holding is to be treated as the person's own: because it is, or because the caller decided so. */
  takes(holding: Holding): boolean {
    return holding.kind !== "record" && (holding.relation === "own" || this.#included.has(nameOf(holding)));
  }

  /** Each step is read only once the one before it has been dealt with. */
  async *steps(cursor?: string): AsyncGenerator<SearchStep> {
    const start = parseCursor(cursor);
    const sessions = `${keyPart(this.#tenant)}/i/`;
    for (const [pass, { prefix, kinds }] of PASSES.entries()) {
      if (pass < start.pass) continue;
      let after = pass === start.pass && start.after !== undefined ? sessions + start.after : undefined;
      do {
        const keys = await this.#runtime.admin.indexKeys(sessions + prefix, after, AT_ONCE);
        const last = keys.at(-1)?.slice(sessions.length);
        if (last === undefined) break;
        const addresses = keys
          .map((key) => addressOf(`${keyPart(this.#tenant)}/${key.slice(sessions.length)}`))
          // Who erased or held what stays on record, and holds no content.
          .filter(({ agent }) => kinds.includes(kindOf(agent)) && agent !== ACTS && agent !== HOLDS);
        yield { ...(await this.#examine(addresses)), cursor: Buffer.from(`${pass} ${last}`).toString("base64url") };
        after = keys.at(AT_ONCE - 1);
      } while (after !== undefined);
    }
  }

  async #examine(addresses: readonly Address[]): Promise<Omit<SearchStep, "cursor">> {
    const runtime = this.#runtime;
    const unreadable: Address[] = [];
    const examine = async (address: Address): Promise<Holding | undefined> => {
      try {
        const dump = await readStored(runtime, address);
        return dump && (await holdingOf(runtime, dump, this.#person));
      } catch (err) {
        if (err instanceof Problem && err.retryable) throw err;
        runtime.logger.error({ ...address, err }, "A session could not be read in a search for a person's data");
        return void unreadable.push(address);
      }
    };
    const found = await Promise.all(addresses.map(examine));
    return { holdings: found.filter((holding) => holding !== undefined), unreadable };
  }
}

function nameOf({ agent, session }: SessionRef): string {
  return `${keyPart(agent)}/${keyPart(session)}`;
}

function parseCursor(cursor: string | undefined): { pass: number; after?: string } {
  if (cursor === undefined) return { pass: 0 };
  const [, pass, after] = /^(\d) ([!-~]+)$/.exec(Buffer.from(cursor, "base64url").toString()) ?? [];
  if (Number(pass) < PASSES.length) return { pass: Number(pass), after };
  throw new Problem("invalid_request", "The cursor is not one that this search gave.");
}
