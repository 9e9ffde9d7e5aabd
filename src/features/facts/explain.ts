/** Walks the fact chain from any id. The chain is not stored: it is read from the journal, so the two cannot differ. */

import {
  addressFor,
  BUILT_IN_ROLES,
  type Caller,
  holdsAny,
  type ItemRecord,
  notFound,
  Problem,
  type Runtime,
  type SessionRef,
} from "../../agent/engine.ts";
import type { MessageData } from "../../agent/message.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Direction, Explanation } from "./fact.ts";
import { factId, parseFactId } from "./fact-id.ts";
import { itemLink } from "./item-links.ts";
import { JUDGEMENT_TOOL } from "./judgement.ts";
import { knowledgeAt, knowledgeLink, namedLink, textOf } from "./knowledge-links.ts";
import { reasoningLink, runLink, turnLink } from "./reasoning-links.ts";
import { type Link, Trail } from "./trail.ts";

export const EXPLAIN_LIMITS = { default: 100, max: 1_000 } as const;

export interface ExplainOptions {
  /** The default is `both`. */
  readonly direction?: Direction;
  /** The most facts to return in each direction. The default is 100. */
  readonly limit?: number;
}

/** Operators get ids, states and who acted. Auditors get the content too, and each session records their read. */
export async function explain(
  runtime: Runtime,
  caller: Caller,
  id: string,
  { direction = "both", limit = EXPLAIN_LIMITS.default }: ExplainOptions = {},
): Promise<Explanation> {
  if (!caller.system && !holdsAny(caller, BUILT_IN_ROLES))
    throw new Problem("forbidden", "Only operators and auditors can ask for an explanation.");
  if (!Number.isInteger(limit) || limit < 1 || limit > EXPLAIN_LIMITS.max)
    throw new Problem("invalid_request", `\`limit\` must be from 1 to ${EXPLAIN_LIMITS.max}.`);
  const walk = new Walk(runtime, caller);
  const start = await walk.find(id);
  if (!start || !(await isInUse(start))) throw notFound("fact");
  if (direction !== "effects") await walk.follow(start, "causes", limit);
  if (direction !== "causes") await walk.follow(start, "effects", limit);

  const audits = caller.roles.includes("auditor");
  if (audits && !caller.system) {
    const trails = await walk.trails();
    await Promise.all(
      trails.map(({ records }) => runtime.admin.note(records.address, "audit.read", caller, { what: "explain" })),
    );
  }
  const facts = [...walk.reached.values()].map(({ fact }) =>
    audits || caller.system ? fact : { ...fact, content: undefined },
  );
  return {
    id: start.fact.id,
    facts,
    links: [...walk.links.values()],
    more: [...walk.more],
    missing: [...walk.missing],
  };
}

/** Any name makes a capability's id. It names a fact only if the session used it. */
async function isInUse({ fact, effects }: Link): Promise<boolean> {
  return fact.seq !== undefined || (await effects()).length > 0;
}

class Walk {
  readonly reached = new Map<string, Link>();
  readonly links = new Map<string, Explanation["links"][number]>();
  readonly more = new Set<string>();
  readonly missing = new Set<string>();
  readonly #runtime: Runtime;
  readonly #caller: Caller;
  readonly #trails = new Map<string, Promise<Trail | undefined>>();
  readonly #found = new Map<string, Link | undefined>();

  constructor(runtime: Runtime, caller: Caller) {
    this.#runtime = runtime;
    this.#caller = caller;
  }

  async trails(): Promise<Trail[]> {
    return (await Promise.all(this.#trails.values())).filter((trail) => trail !== undefined);
  }

  async find(id: string): Promise<Link | undefined> {
    if (this.#found.has(id)) return this.#found.get(id);
    const { local, ...ref } = parseFactId(id);
    const trail = await this.#trail(ref);
    const link = trail && (await resolve(trail, local));
    this.#found.set(id, link);
    return link;
  }

  /** Breadth first, so that a limit drops the most distant facts. */
  async follow(start: Link, way: "causes" | "effects", limit: number): Promise<void> {
    const queue = new Map([[start.fact.id, start]]);
    for (const [id, link] of queue) {
      this.reached.set(id, link);
      const trail = await this.#trail(parseFactId(id));
      const cuts = trail?.cutShort;
      const neighbours = await link[way]();
      if (trail?.cutShort !== cuts) this.more.add(id);
      for (const neighbour of neighbours) {
        if (!queue.has(neighbour) && queue.size >= limit) {
          this.more.add(id);
          continue;
        }
        const next = await this.find(neighbour);
        if (!next) this.missing.add(neighbour);
        if (!next || next.fact.id === id) continue;
        if (!queue.has(next.fact.id)) queue.set(next.fact.id, next);
        const [cause, effect] = way === "causes" ? [next.fact.id, id] : [id, next.fact.id];
        this.links.set(`${cause} ${effect}`, { cause, effect });
      }
    }
  }

  #trail(ref: SessionRef): Promise<Trail | undefined> {
    const key = factId(ref, "");
    const trail =
      this.#trails.get(key) ??
      SessionRecords.open(this.#runtime, addressFor(this.#caller, ref)).then(
        (records) => new Trail(records, (other) => this.#trail(other)),
        (error: unknown) =>
          error instanceof Problem && error.code === "not_found" ? undefined : Promise.reject(error),
      );
    this.#trails.set(key, trail);
    return trail;
  }
}

async function resolve(trail: Trail, local: string): Promise<Link | undefined> {
  const [, named] = /^(capability|skill|lesson):(?:[\w.!~*'()@-]|%[0-9A-F]{2})+$/.exec(local) ?? [];
  if (named) return namedLink(trail, named as "capability", local);
  const [, type, number = "", suffix] = /^([iertk])([1-9]\d{0,14})(?:\.(reasoning|\d{1,6}))?$/.exec(local) ?? [];
  if (type === "k") return suffix === undefined ? undefined : knowledgeLink(trail, Number(number), Number(suffix));
  if (type === "t" && suffix === "reasoning") {
    const reply = await trail.replyTo(`t${number}`);
    return reply && reasoningLink(trail, reply);
  }
  if (suffix !== undefined) return undefined;
  if (type === "t") return turnLink(trail, local);
  if (type === "r") return runLink(trail, local);
  if (type === "e") return resolve(trail, await ownerOfEffect(trail, local));
  const item = await trail.records.item(local);
  return item && ((await standsFor(trail, item)) ?? itemLink(trail, item));
}

/** An effect is explained by its item, and a model call by its turn. */
async function ownerOfEffect(trail: Trail, id: string): Promise<string> {
  const seq = await trail.minted(id);
  if (seq === undefined) return "";
  const effect = (await trail.records.field(seq, "effects"))?.find((started) => started.id === id);
  return (effect?.name === "model" ? await trail.turnBegunAt(seq) : effect?.item) ?? "";
}

/** Some items are another fact's form in a view: a message is knowledge or reasoning, and a run's record its run. */
async function standsFor(trail: Trail, { kind, data, seq, changed, run }: ItemRecord): Promise<Link | undefined> {
  if (kind === "run" && run) return runLink(trail, run);
  const message = kind === "message" ? (data as MessageData) : undefined;
  if (message?.role === "user") {
    const shown = (await knowledgeAt(trail, changed ?? seq)).find(({ line }) => textOf(line) === message.text);
    return shown && resolve(trail, parseFactId(shown.id).local);
  }
  const isJudgement = kind === "judgement" || (kind === "toolCall" && (data as ToolCallData).tool === JUDGEMENT_TOOL);
  const reply = message || isJudgement ? await trail.replyAt(seq) : undefined;
  return reply && reasoningLink(trail, reply);
}
