import type { ApprovalState } from "../../agent/approval.ts";
import { type Address, DefinitionError, type EffectContext } from "../../agent/engine.ts";
import type { Route } from "../../http/route.ts";

/** One approval. `at` tells it from an item with the same id in a session that was erased and started again. */
export interface ApprovalRef extends Address {
  readonly item: string;
  readonly at: number;
}

/** What the app's `to` is told. It holds none of the session's content. */
export interface ApprovalRequest extends ApprovalRef {
  readonly tool: string;
  /** The roles that may decide now. After an escalation there are more. */
  readonly roles: readonly string[];
}

/** Who a Slack user or an e-mail address is in the app. */
export interface Approver {
  readonly sub: string;
  readonly tenant: string;
  readonly roles: readonly string[];
  readonly claims?: Readonly<Record<string, unknown>>;
}

export type Eventually<T> = T | Promise<T>;
export type Outcome = Exclude<ApprovalState, "pending">;

/** A place where people are asked for approvals, and decide them. */
export interface ApprovalChannel<Receipt = unknown> {
  /** It names the channel in its routes and in stored sessions. */
  readonly name: string;
  readonly routes: readonly Route[];
  /** Loads what the channel needs, so that a missing package stops the node's start. */
  load(): Promise<unknown>;
  to(request: ApprovalRequest): Eventually<readonly string[] | undefined>;
  /**
   * Asks one recipient. It resolves with JSON that names the message, or with nothing if that person may not decide.
   * It throws an `EffectError` only if nothing was sent.
   */
  ask(recipient: string, request: ApprovalRequest, context: EffectContext): Promise<Receipt | undefined>;
  /** Changes a message to say how its approval ended. It may be repeated. */
  update?(receipt: Receipt, request: ApprovalRequest, outcome: Outcome): Promise<unknown>;
}

export const OUTCOME_WORDS: Readonly<Record<Outcome, string>> = {
  approved: "Approved.",
  rejected: "Rejected.",
  invalidated: "No longer valid: something changed after it was asked for.",
  expired: "Expired before it was decided.",
};

/** Checks what every channel's options have, and returns the path of its routes. */
export function channelPath(
  owner: string,
  { name, to, identify }: { name: string; to: unknown; identify: unknown },
): string {
  if (!/^[a-z][a-z0-9-]{0,31}$/.test(name))
    throw new DefinitionError(`${owner}: a \`name\` is up to 32 lower-case letters, digits and hyphens.`);
  if (typeof to !== "function") throw new DefinitionError(`${owner} needs \`to\`, a function that says whom to ask.`);
  if (typeof identify !== "function")
    throw new DefinitionError(`${owner} needs \`identify\`, a function that says who each person is in the app.`);
  return `/v1/approval-channels/${name}`;
}
