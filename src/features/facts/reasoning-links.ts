/** Runs, turns and what the model made of each. */

import type { ItemRecord } from "../../agent/engine.ts";
import type { RunEnd } from "../../agent/run.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { isWork, parentHeard, parentOfRun } from "./delegation-links.ts";
import type { FactIds } from "./fact.ts";
import { reasoningId } from "./fact-id.ts";
import { JUDGEMENT_TOOL, type Judgement } from "./judgement.ts";
import { drawnOn, knowledgeAt, textOf } from "./knowledge-links.ts";
import type { Link, Reply, Trail } from "./trail.ts";

export function causeIds(trail: Trail, { run, turn }: { run?: string; turn?: string }): FactIds {
  return { runId: run && trail.id(run), turnId: turn && trail.id(turn) };
}

export async function runLink(trail: Trail, local: string): Promise<Link | undefined> {
  const { records } = trail;
  // A workflow's run begins with its session, perhaps in a step that starts no effect.
  const seq = (await trail.loopAt(1)).run?.id === local ? 1 : await trail.minted(local);
  const run = seq === undefined ? undefined : (await trail.loopAt(seq)).run;
  if (seq === undefined || run?.id !== local) return undefined;
  const id = trail.id(local);
  const detail = { trigger: run.trigger.type, triggerName: run.trigger.name, for: run.as.sub, roles: run.as.roles };
  return {
    fact: { id, fact: "runtime", kind: "run", seq, at: run.startedAt, ids: { runId: id }, detail },
    causes: () => parentOfRun(trail, run.trigger),
    async effects() {
      const steps: string[] = [];
      for await (const [at] of trail.scan("items", seq, records.head.seq)) {
        const [reply, born] = await Promise.all([trail.replyAt(at), trail.born(at)]);
        // With no model, the run's calls follow from the run itself.
        if (reply?.run === local) steps.push(reply.turn);
        else steps.push(...born.filter((item) => item.run === local && !item.turn && isWork(item)).map(({ id }) => id));
        if (born.some((item) => item.kind === "run" && (item.data as RunEnd).outcome !== "failed") && at > seq) break;
      }
      return steps.map((step) => trail.id(step));
    },
  };
}

export async function turnLink(trail: Trail, turn: string): Promise<Link | undefined> {
  const seq = await trail.turnStart(turn);
  if (seq === undefined) return undefined;
  const reply = await trail.replyTo(turn);
  const { model, usage } = reply ? await trail.resultOf(reply) : {};
  const ids = causeIds(trail, { run: (await trail.loopAt(seq)).run?.id, turn });
  const detail = { model, inputTokens: usage?.inputTokens, outputTokens: usage?.outputTokens };
  const at = await trail.records.field(seq, "at");
  return {
    fact: { id: trail.id(turn), fact: "runtime", kind: "turn", seq, at, ids, detail },
    causes: async () => (ids.runId ? [ids.runId] : []),
    effects: async () => (reply ? [trail.id(reasoningId(turn))] : []),
  };
}

export async function reasoningLink(trail: Trail, reply: Reply): Promise<Link> {
  const { seq, saw, turn } = reply;
  const id = trail.id(reasoningId(turn));
  const [{ text = "", reasoning: rationale, notes }, born, { from = 1, run }, at] = await Promise.all([
    trail.resultOf(reply),
    trail.born(seq),
    trail.loopAt(saw),
    trail.records.field(seq, "at"),
  ]);
  const stated = born.filter(({ kind }) => kind === "judgement").map(({ data }) => data as Judgement);
  const quotes = stated.flatMap(({ evidence }) => evidence);
  const sources = await sourcesOf(trail, quotes, from, saw);
  const judgements = stated.map(({ evidence, ...rest }) => ({
    ...rest,
    evidence: evidence.map((quote) => ({ quote, foundIn: sources.get(quote) })),
  }));
  const cited = [...new Set(sources.values())];
  const unsupported = quotes.filter((quote) => !sources.has(quote)).length;
  return {
    fact: {
      id,
      fact: "judgement",
      kind: "reasoning",
      seq,
      at,
      ids: { ...causeIds(trail, reply), reasoningObjectId: id },
      detail: { saw: { from, upTo: saw }, cited, unsupported },
      content: { text, rationale, judgements },
    },
    causes: async () => [
      ...cited,
      ...(await newlySeen(trail, saw)),
      ...[...drawnOn(notes), turn].map((local) => trail.id(local)),
    ],
    async effects() {
      const proposed = born.filter(isProposal).map((item) => trail.id(item.id));
      const next = await trail.replyAfter(seq);
      const until = next ? next.seq - 1 : trail.records.head.seq;
      const heard = run?.trigger.type === "delegation" ? await parentHeard(trail, seq, until) : [];
      return [...proposed, ...heard, ...(next ? [trail.id(reasoningId(next.turn))] : [])];
    },
  };
}

function isProposal({ kind, data }: ItemRecord): boolean {
  if (kind === "toolCall") return (data as ToolCallData).tool !== JUDGEMENT_TOOL;
  return kind === "policyDecision" || kind === "approval";
}

/** What the turn before had not seen, and that turn's reasoning, through which all the rest is reached. */
async function newlySeen(trail: Trail, saw: number): Promise<string[]> {
  const seen: string[] = [];
  let previous: Reply | undefined;
  for await (const [seq, log] of trail.scan("log", saw, 1)) {
    if (previous && seq <= previous.saw) break;
    if (!log) continue;
    previous ??= await trail.replyAt(seq);
    seen.unshift(...(await knowledgeAt(trail, seq)).map(({ id }) => id));
  }
  return previous ? [...seen, trail.id(reasoningId(previous.turn))] : seen;
}

/** The latest thing that the model had seen which holds each quotation. */
async function sourcesOf(trail: Trail, quotes: string[], from: number, saw: number): Promise<Map<string, string>> {
  const sources = new Map<string, string>();
  const wanted = new Set(quotes.filter((quote) => comparable(quote) !== ""));
  if (wanted.size === 0) return sources;
  for await (const [seq, log] of trail.scan("log", saw, Math.min(from, saw))) {
    for (const { id, line } of log ? await knowledgeAt(trail, seq) : []) {
      const text = comparable(textOf(line));
      for (const quote of wanted) if (text.includes(comparable(quote)) && wanted.delete(quote)) sources.set(quote, id);
    }
    if (wanted.size === 0) break;
  }
  return sources;
}

/** A quotation from JSON often differs from it in spacing and escapes alone. */
function comparable(text: string): string {
  return text.replace(/\\[nrt]|[\s\\]/g, "").toLowerCase();
}
