/** What an agent, or a sub-agent below it, waits for from one caller. */
import type { AgentView } from "../../agent/agent-config.ts";
import type { Caller, EventInput, Gateway, ItemView, SessionRef, SessionView } from "../../agent/engine.ts";
import { itemIn } from "../../agent/item-view.ts";

export type PromptKind = "approval" | "question" | "clientTool";

/** An approval, a question or a call of a client tool that the caller can settle now. */
export interface Prompt {
  /** The item's id. For a sub-agent's item, its agent and session come first. */
  readonly id: string;
  readonly kind: PromptKind;
  readonly session: SessionRef;
  readonly item: string;
  readonly details: PromptDetails;
}

/** The fields of the three kinds' views that the protocols show. */
export interface PromptDetails {
  readonly call?: string;
  readonly tool?: string;
  readonly input?: unknown;
  readonly written?: unknown;
  readonly question?: string;
  readonly answer?: string;
  readonly choices?: readonly string[];
  readonly expiresAt?: number;
}

export interface Standing {
  /** Whether the agent moves on by itself soon, with nothing needed from the caller. */
  readonly working: boolean;
  readonly prompts: readonly Prompt[];
  /** Whether an approval or a question waits for somebody else. */
  readonly waitsForOthers: boolean;
}

const AT_REST = ["idle", "done", "succeeded", "failed", "paused", "cancelled"];

export function promptKindOf({ kind, can }: ItemView): PromptKind | undefined {
  if (kind === "approval") return can.includes("approve") ? "approval" : undefined;
  if (kind === "question") return can.includes("answer") ? "question" : undefined;
  return kind === "toolCall" && can.includes("result") ? "clientTool" : undefined;
}

export function voteOf(approved: boolean, reason?: string): EventInput {
  return approved ? { type: "approve" } : { type: "reject", data: { reason } };
}

/** Why the session's run has failed or is paused, if the caller may know. */
export function failureOf({ state, view }: Pick<SessionView, "state" | "view">): AgentView["error"] {
  const { error } = (view ?? {}) as AgentView;
  if (state === "failed") return error ?? { code: "failed", message: "The run failed." };
  return state === "paused" ? error : undefined;
}

export async function standingOf(
  gateway: Gateway,
  caller: Caller,
  session: SessionRef,
  { state, items }: SessionView,
): Promise<Standing> {
  const running = items.filter((item) => item.state === "running" && item.kind === "delegation");
  const remote = items.filter((item) => item.state === "running" && item.kind === "remoteTask");
  const waitsThere = ({ view }: ItemView): boolean =>
    (view as { waitsForPeople?: boolean } | null)?.waitsForPeople === true;
  const below = await Promise.all(running.map((item) => needsOf(gateway, caller, item)));
  const prompts = [
    ...items.flatMap((item) => promptOf(item.id, session, item)),
    ...below.flat().flatMap(({ at, item }) => (item ? promptOf(`${at.agent}/${at.session}/${item.id}`, at, item) : [])),
  ];
  const isUnderWay =
    items.some((item) => item.kind === "toolCall" && item.state === "running") ||
    !remote.every(waitsThere) ||
    below.some((needs) => needs.length === 0);
  const working =
    state === "thinking" || state === "acting" || (!AT_REST.includes(state) && isUnderWay && prompts.length === 0);
  const waitsForPeople =
    below.flat().length > 0 ||
    remote.some(waitsThere) ||
    items.some((item) => ["awaitingApproval", "awaitingClient"].includes(item.state));
  if (!working && !waitsForPeople && prompts.length === 0 && !AT_REST.includes(state))
    return { ...(await unseenWork(gateway, caller, session, state)), prompts };
  return { working, prompts, waitsForOthers: waitsForPeople && prompts.length === 0 };
}

/**
 * An approver sees a delegation only while it waits for them, and the reply is still to come after that. An operator's
 * view says whether a sub-agent is at work, and nothing more is taken from it.
 */
async function unseenWork(
  gateway: Gateway,
  caller: Caller,
  session: SessionRef,
  seenState: string,
): Promise<Omit<Standing, "prompts">> {
  const operator = { sub: caller.sub, tenant: caller.tenant, roles: ["operator"] };
  const { state, items } = await gateway.view(operator, session);
  const running = items.filter((item) => item.state === "running" && item.kind === "delegation");
  const below = await Promise.all(running.map((item) => needsOf(gateway, operator, item)));
  const working = state !== seenState || below.some((needs) => needs.length === 0);
  return { working, waitsForOthers: !working && below.length > 0 };
}

function promptOf(id: string, session: SessionRef, item: ItemView): Prompt[] {
  const kind = promptKindOf(item);
  return kind ? [{ id, kind, session, item: item.id, details: (item.view ?? {}) as PromptDetails }] : [];
}

/**
 * What a delegation waits for, with each item as the caller sees it in the sub-agent's own session. A child tells its
 * parent of a decision a moment after it is made, so a need whose item is already settled is left out.
 */
async function needsOf(
  gateway: Gateway,
  caller: Caller,
  { view }: ItemView,
): Promise<{ at: SessionRef; item?: ItemView }[]> {
  const { waitsFor = [] } = (view ?? {}) as { waitsFor?: readonly (SessionRef & { item: string })[] };
  const needs = await Promise.all(
    waitsFor.map(async ({ agent, session, item }) => {
      const at = { agent, session };
      return { at, item: await itemIn(gateway, caller, at, item) };
    }),
  );
  return needs.filter(({ item }) => !item || item.state === "pending");
}
