/** A caller's view of one run, as an A2A task. */
import { Artifact, Message, type Task, TaskState } from "@a2a-js/sdk";
import type { AgentView } from "../../agent/agent-config.ts";
import { type ItemView, itemId, itemNumber, LIMITS, type SessionDefinition } from "../../agent/engine.ts";
import { content } from "../../machines/view.ts";
import type { Participant } from "../conversation/conversation.ts";
import { type Prompt, type Standing, standingOf } from "../conversation/prompts.ts";
import { artifactPath, fileOf, messageOf } from "../conversation/user-message.ts";
import { spanOf, taskId } from "./task-span.ts";

/** The id of the artifact that holds the agent's latest words. */
export const REPLY = "reply";

const ENDS: Readonly<Record<string, TaskState>> = {
  completed: TaskState.TASK_STATE_COMPLETED,
  cancelled: TaskState.TASK_STATE_CANCELED,
  declined: TaskState.TASK_STATE_REJECTED,
  failed: TaskState.TASK_STATE_FAILED,
};

export interface TaskSource extends Participant {
  readonly definition: SessionDefinition;
  readonly baseUrl: string;
}

export interface TaskReading {
  readonly task: Task;
  readonly ended: boolean;
  readonly firstItem: number;
  readonly prompts: readonly Prompt[];
}

export async function readTask(source: TaskSource, seq: number, historyLength?: number): Promise<TaskReading> {
  const { runtime, caller, session, definition } = source;
  const latest = await runtime.view(caller, session);
  const { firstItem, lastItem, changedAt, root, ...span } = await spanOf(source, seq, latest.seq);
  // A session that starts with no work to do has no run to end.
  const outcome = span.outcome ?? (latest.state === "idle" ? "completed" : undefined);
  const standing = outcome ? undefined : await standingOf(runtime, caller, session, latest);
  const page =
    itemNumber(latest.next ?? "i0") > firstItem
      ? await runtime.view(caller, session, { before: itemId(lastItem + 1), limit: LIMITS.pageMax })
      : latest;
  const items = page.items.filter(({ id }) => itemNumber(id) >= firstItem && itemNumber(id) <= lastItem);
  const viewer = { sub: caller.sub, roles: latest.roles };
  const { result, error } = ((root && content(definition.root, root, viewer)) ?? {}) as AgentView;

  const ids = { taskId: taskId(session.session, seq), contextId: session.session };
  const reply = replyIn(items);
  const declined = (items.findLast(({ kind }) => kind === "declined")?.view as { reason?: string } | null)?.reason;
  const said = outcome === "failed" ? (error?.message ?? "The run failed.") : (declined ?? reply);
  const { state, ...message } = standing
    ? openStatus(standing)
    : { state: ENDS[outcome ?? ""] ?? TaskState.TASK_STATE_FAILED, parts: said ? [{ text: said }] : [] };
  const history = items.flatMap((item) => {
    const { role, text } = messageOf(item) ?? {};
    const sent = { ...ids, messageId: item.id, role: role === "user" ? "ROLE_USER" : "ROLE_AGENT", parts: [{ text }] };
    return role ? [Message.fromJSON(sent)] : [];
  });
  const status = { ...ids, ...message, messageId: `${ids.taskId}:status:${latest.seq}`, role: "ROLE_AGENT" };
  const task: Task = {
    id: ids.taskId,
    contextId: ids.contextId,
    status: {
      state,
      message: message.parts.length > 0 ? Message.fromJSON(status) : undefined,
      timestamp: new Date(changedAt).toISOString(),
    },
    artifacts: artifactsOf(source, items, reply, result),
    history: history.slice(Math.max(0, history.length - (historyLength ?? history.length))),
    metadata: undefined,
  };
  return { task, ended: outcome !== undefined, firstItem, prompts: standing?.prompts ?? [] };
}

export function replyIn(items: readonly ItemView[]): string {
  return items.map(messageOf).findLast((message) => message?.role === "assistant")?.text ?? "";
}

function openStatus({ working, prompts, waitsForOthers }: Standing): {
  state: TaskState;
  parts: object[];
  metadata?: object;
} {
  if (working || (prompts.length === 0 && !waitsForOthers)) return { state: TaskState.TASK_STATE_WORKING, parts: [] };
  const parts = prompts.flatMap(({ id, kind, details }) => {
    const { tool, input, written, question, answer, choices, expiresAt } = details;
    const text =
      kind === "question" ? question : `${tool} waits for your ${kind === "approval" ? "approval" : "result"}.`;
    return [{ text }, { data: { id, kind, tool, input, written, question, answer, choices, expiresAt } }];
  });
  return {
    state: TaskState.TASK_STATE_INPUT_REQUIRED,
    parts: waitsForOthers
      ? [{ text: "It waits for somebody else's approval or answer. Ask for the task again later." }]
      : parts,
    metadata: {
      waitsFor: waitsForOthers ? "others" : prompts.every(({ kind }) => kind === "approval") ? "approval" : "answer",
    },
  };
}

function artifactsOf(
  { session, baseUrl }: TaskSource,
  items: readonly ItemView[],
  reply: string,
  result: unknown,
): Artifact[] {
  const files = items
    .flatMap((item) => fileOf(item) ?? [])
    .filter(({ uploadedBy }) => uploadedBy === undefined)
    .map(({ id, name, mediaType }) => ({
      artifactId: id,
      name,
      parts: [{ url: baseUrl + artifactPath(session, id), filename: name, mediaType }],
    }));
  return [
    ...(reply ? [{ artifactId: REPLY, name: REPLY, parts: [{ text: reply }] }] : []),
    ...(result === undefined || result === null
      ? []
      : [{ artifactId: "result", name: "result", parts: [{ data: result }] }]),
    ...files,
  ].map((artifact) => Artifact.fromJSON(artifact));
}
