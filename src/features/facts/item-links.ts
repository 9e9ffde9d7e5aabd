/** Policy decisions, approvals, calls, artifacts, feedback and any other item. */

import type { ApprovalData } from "../../agent/approval.ts";
import { type ItemRecord, stateName } from "../../agent/engine.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { ArtifactData } from "../artifacts/artifact.ts";
import { type Authority, CREDENTIALS } from "../credentials/feature.ts";
import type { DecisionData } from "../policy/policy.ts";
import type { SandboxUse } from "../sandbox/feature.ts";
import { childWork, workAfter, workBefore } from "./delegation-links.ts";
import type { FactIds, StateChange } from "./fact.ts";
import { namedId, reasoningId } from "./fact-id.ts";
import type { FeedbackData, FeedbackState } from "./feedback.ts";
import { drawnOn, filesOf, knowledgeAt } from "./knowledge-links.ts";
import { causeIds } from "./reasoning-links.ts";
import { type Link, subjectOf, type Trail, type Version } from "./trail.ts";

/** One item with what its links are found from. */
interface Subject {
  readonly trail: Trail;
  readonly item: ItemRecord;
  readonly versions: readonly Version[];
  readonly base: { readonly id: string; readonly seq: number; readonly at: number };
  /** The tool call that it is, serves or came from. */
  readonly call: ItemRecord | undefined;
  readonly ids: FactIds;
  readonly progress: { readonly state: string; readonly history: readonly StateChange[] };
}

const LINKS: Readonly<Record<string, (subject: Subject) => Link>> = {
  policyDecision: decisionLink,
  approval: approvalLink,
  toolCall: callLink,
  artifact: artifactLink,
  feedback: feedbackLink,
};

export async function itemLink(trail: Trail, item: ItemRecord): Promise<Link> {
  const [versions, call] = await Promise.all([trail.versions(item), callBehind(trail, item)]);
  const reply = call && (await trail.replyAt(call.seq));
  const id = trail.id(item.id);
  const known = Object.hasOwn(LINKS, item.kind);
  const ids = {
    ...causeIds(trail, call ?? item),
    reasoningObjectId: reply && trail.id(reasoningId(reply.turn)),
    capabilityId: call && trail.id(namedId("capability", (call.data as ToolCallData).tool)),
    toolCallId: call && trail.id(call.id),
    ...(known && { [`${item.kind}Id`]: id }),
  };
  const progress = { state: stateName(item.value), history: await historyOf(trail, versions) };
  const subject = { trail, item, versions, call, ids, progress, base: { id, seq: item.seq, at: item.at } };
  return ((known && LINKS[item.kind]) || otherLink)(subject);
}

function decisionLink({ trail, item, base, ids }: Subject): Link {
  const { call, reason, error, ...detail } = item.data as DecisionData;
  return {
    fact: { ...base, fact: "runtime", kind: "policyDecision", ids, detail, content: { reason, error } },
    causes: async () => present(ids.reasoningObjectId ?? ids.runId),
    effects: async () => [...(await bornWith(trail, [item], "approval", call)), trail.id(call)],
  };
}

function approvalLink({ trail, item, versions, base, ids, progress }: Subject): Link {
  const { call, tool, from, quorum, votes, decidedBy, fact, lateFact, input, reason, replaces } =
    item.data as ApprovalData;
  const detail = { ...progress, tool, from, quorum, votes, decidedBy, fact, lateFact };
  return {
    fact: { ...base, fact: "runtime", kind: "approval", ids, detail, content: { input, reason } },
    causes: async () => [
      ...(await bornWith(trail, [item], "policyDecision", call)),
      ...present(replaces && trail.id(replaces), ids.reasoningObjectId),
      ...(fact ? await knowledgeAt(trail, fact.seq) : []).filter(({ line }) => line.is === "event").map(({ id }) => id),
    ],
    async effects() {
      const later = await trail.born(versions.at(-1)?.seq ?? item.seq);
      const edits = later.filter(
        ({ kind, data }) => kind === "approval" && (data as ApprovalData).replaces === item.id,
      );
      return [...edits.map(({ id }) => id), call].map((local) => trail.id(local));
    },
  };
}

function callLink(subject: Subject): Link {
  const { trail, item, versions, base, ids, progress } = subject;
  const { tool, input, output, error, order, notes, item: returned } = item.data as ToolCallData;
  // The worker's own account, or for a call that never reported, what it was due.
  const authority = (notes?.[CREDENTIALS] ?? order?.carried?.[CREDENTIALS]) as Authority | undefined;
  const sandboxes = notes?.sandboxes as SandboxUse[] | undefined;
  const detail = { ...progress, tool, for: order?.as.sub, ...authority, sandboxes };
  return {
    fact: { ...base, fact: "runtime", kind: "toolCall", ids, detail, content: { input, output, error } },
    causes: async () => [
      ...(await bornWith(trail, versions, "approval", item.id)),
      ...(await bornWith(trail, versions, "policyDecision", item.id)),
      ...present(ids.reasoningObjectId ?? ids.runId),
      ...(await workBefore(trail, item)),
      ...present(ids.capabilityId, ...drawnOn(notes).map((local) => trail.id(local))),
    ],
    effects: async () => [
      ...(await bornWith(trail, versions, "feedback", item.id)),
      ...(await artifactsOf(subject)),
      ...(returned === undefined ? await toldOf(subject, item.id) : [trail.id(returned)]),
      ...(await workAfter(trail, item)),
    ],
  };
}

function artifactLink({ trail, item, base, ids }: Subject): Link {
  const { name, sha256, mediaType, size, uploadedBy, call } = item.data as ArtifactData;
  const detail = { mediaType, size, uploadedBy };
  return {
    fact: { ...base, fact: "runtime", kind: "artifact", ids, detail, content: { name, sha256 } },
    causes: async () => (call === undefined || !(await trail.records.item(call)) ? [] : [trail.id(call)]),
    async effects() {
      const shown: string[] = [];
      for await (const [seq, log] of trail.scan("log", item.seq, trail.records.head.seq))
        for (const { id, line } of log ? await knowledgeAt(trail, seq) : [])
          if (filesOf(line).includes(item.id)) shown.push(id);
      return shown;
    },
  };
}

function feedbackLink(subject: Subject): Link {
  const { item, base, ids, progress } = subject;
  const { tool, dueAt, report } = item.data as FeedbackData;
  // A report that overtook the call's result was applied in a later step than its own.
  const history = progress.history.map((change) =>
    report && change.state === progress.state ? { ...change, event: report.type, by: report.by } : change,
  );
  const detail = { state: progress.state as FeedbackState, history, tool, dueAt };
  return {
    fact: { ...base, fact: "world", kind: "feedback", ids, detail, content: { report: report?.data } },
    causes: async () => present(ids.toolCallId),
    effects: () => toldOf(subject, item.id),
  };
}

function otherLink(subject: Subject): Link {
  const { trail, item, base, ids, call, progress } = subject;
  const detail = { ...progress, kind: item.kind };
  return {
    fact: { ...base, fact: "runtime", kind: "item", ids, detail, content: { data: item.data } },
    causes: async () => [...present(ids.toolCallId ?? ids.runId), ...(await workBefore(trail, item))],
    effects: async () => [
      ...(await childWork(trail, item)),
      ...(await artifactsOf(subject)),
      ...(await toldOf(subject, item.id, call?.id)),
      ...(await workAfter(trail, item)),
    ],
  };
}

async function callBehind(trail: Trail, item: ItemRecord): Promise<ItemRecord | undefined> {
  if (item.kind === "toolCall") return item;
  const found = Object.hasOwn(LINKS, item.kind)
    ? await trail.records.item((item.data as { call?: string }).call ?? "")
    : (await trail.items(item.seq)).find(
        ({ kind, data }) => kind === "toolCall" && (data as ToolCallData).item === item.id,
      );
  return found?.kind === "toolCall" ? found : undefined;
}

async function historyOf(trail: Trail, versions: readonly Version[]): Promise<StateChange[]> {
  const states = versions.map(({ seq, item }) => ({ seq, state: stateName(item.value) }));
  const changes = states.filter(({ state }, at) => state !== states[at - 1]?.state);
  return Promise.all(
    changes.map(async ({ seq, state }) => {
      const [{ type, sender }, at] = await Promise.all([
        trail.records.field(seq, "event"),
        trail.records.field(seq, "at"),
      ]);
      return { state, seq, at, event: type, by: sender?.sub };
    }),
  );
}

/** The items of a kind that these steps made for a call. */
async function bornWith(
  trail: Trail,
  steps: readonly { seq: number }[],
  kind: string,
  call: string,
): Promise<string[]> {
  const born = (await Promise.all(steps.map(({ seq }) => trail.born(seq)))).flat();
  const own = born.filter((item) => item.kind === kind && (item.data as { call?: string }).call === call);
  return own.map(({ id }) => trail.id(id));
}

/** Artifacts are stored by the item's effects, so between the first of those and the item's end. */
async function artifactsOf({ trail, item, versions }: Subject): Promise<string[]> {
  const from = versions.find((version) => version.item.invokes)?.seq;
  if (from === undefined) return [];
  const made: string[] = [];
  for await (const [seq] of trail.scan("items", from, item.open ? trail.records.head.seq : (item.changed ?? from)))
    made.push(...(await bornWith(trail, [{ seq }], "artifact", item.id)));
  return made;
}

/** What the model was told of these items, in the steps that changed the subject. */
async function toldOf({ trail, versions }: Subject, ...about: (string | undefined)[]): Promise<string[]> {
  const told = (await Promise.all(versions.map(({ seq }) => knowledgeAt(trail, seq)))).flat();
  return told.filter(({ line }) => present(...about).includes(subjectOf(line) ?? "")).map(({ id }) => id);
}

function present(...ids: (string | undefined)[]): string[] {
  return ids.filter((id) => id !== undefined);
}
