import { type Address, DefinitionError, type EffectContext } from "../engine.ts";

export const NOTIFICATION_TYPES = [
  "approvalWaiting",
  "approvalEscalated",
  "approvalExpiring",
  "questionWaiting",
  "backgroundEnded",
  "lateFact",
  "outcomeUnknown",
  "runFailed",
  "runDeclined",
  "budgetExhausted",
  "scheduleLapsing",
  "scheduleLapsed",
  "scheduleHeldUp",
] as const;

export type NotificationType = (typeof NOTIFICATION_TYPES)[number];

/** It holds names, ids and states, and none of a session's content: its readers have not been checked. */
export interface Notification extends Address {
  /** The same on every attempt. */
  readonly id: string;
  readonly type: NotificationType;
  /** One sentence for a person. */
  readonly text: string;
  readonly at: number;
  readonly item?: string;
  /** The roles that can do something about it, and whom the run acts for. */
  readonly roles: readonly string[];
  readonly for?: string;
}

export type Send = (notification: Notification, context: EffectContext) => unknown;

/** Whose notifications a channel gets. */
export type Tenants = readonly string[] | "all";

export function checkTenants(owner: string, tenants: Tenants): Tenants {
  const named = Array.isArray(tenants) && tenants.length > 0 && tenants.every((one) => typeof one === "string" && one);
  if (named || tenants === "all") return tenants;
  throw new DefinitionError(`${owner} needs \`tenants\`, whose notifications it gets: such as ["default"], or "all".`);
}

export interface Channel {
  readonly send: Send;
  /** Left out, `send` is the app's own router, and is called for every tenant. */
  readonly tenants?: Tenants;
  /** The default is all of them. */
  readonly types?: readonly NotificationType[];
  /** `once`, the default, never repeats a send that may have happened. `idempotent` retries with the same `id`. */
  readonly effect?: "once" | "idempotent";
}
