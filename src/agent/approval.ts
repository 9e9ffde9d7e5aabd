import { assign } from "xstate";
import { z } from "zod";
import {
  type AnyItemKind,
  ATTENTION,
  type Delivered,
  defineItem,
  type EventDefinitions,
  holdsAny,
  type ItemKind,
  type ItemTypes,
  type Refusal,
  type Sender,
  type Step,
} from "./engine.ts";

/** The list of what waits for a person: approvals, questions, and any item that adds itself. */
export const INBOX = "inbox";

const approvalData = z.object({
  /** The tool call that waits for it. */
  call: z.string(),
  tool: z.string(),
  /** What will run. `written` is there if the tool's schema made that from something else, and is what an edit starts from. */
  input: z.unknown(),
  written: z.unknown().optional(),
  /** How `input` was made, which says whether predicates can take it as it is. */
  parsedUnder: z.object({ binding: z.string().optional(), rebuilds: z.literal(true).optional() }).optional(),
  from: z.array(z.string()),
  quorum: z.number(),
  votes: z.array(z.object({ by: z.string(), at: z.number() })),
  requestedBy: z.array(z.string()),
  notRequester: z.boolean().optional(),
  expiresAt: z.number().optional(),
  waitMs: z.number().optional(),
  invalidatedBy: z.array(z.string()),
  /** A digest of those events and of their predicates, if it was asked under a rule that has any predicate. */
  judgedBy: z.string().optional(),
  /** The roles that join `from` at a time. None of them is in `from` before that. */
  escalation: z.object({ to: z.array(z.string()), at: z.number(), waitMs: z.number().optional() }).optional(),
  /** For one that only members can decide: when, and whether, members of unknown role are no longer counted on. */
  doubtAfterMs: z.number().optional(),
  doubted: z.literal(true).optional(),
  /** Too few of the session's members can decide it. */
  unreachable: z.literal(true).optional(),
  /** The feature that asked for it; left out for the tool's own. */
  askedBy: z.string().optional(),
  /** The approval that this one replaced, after an edit or a deploy. */
  replaces: z.string().optional(),
  reason: z.string().optional(),
  decidedBy: z.string().optional(),
  /** The event that invalidated it, or one that came after the action had started. */
  fact: z.object({ type: z.string(), seq: z.number(), by: z.string() }).optional(),
  lateFact: z.object({ type: z.string(), seq: z.number(), by: z.string() }).optional(),
});

export type ApprovalData = z.output<typeof approvalData>;
export type ApprovalState = "pending" | "approved" | "rejected" | "invalidated" | "expired";

export function approvalEvents<Role extends string>(from: readonly Role[]) {
  return {
    approve: { from, description: "Approve the action." },
    reject: { from, data: z.object({ reason: z.string().optional() }), description: "Reject the action." },
    edit: {
      from,
      data: z.object({ input: z.record(z.string(), z.unknown()) }),
      description: "Change the input, which asks for approval anew.",
    },
  } as const;
}

const internalEvents = {
  withdraw: { from: [], data: z.object({ reason: z.string(), by: z.string().optional() }) },
  invalidate: { from: [], data: z.object({ type: z.string(), seq: z.number(), by: z.string() }) },
  actionStarted: { from: [] },
  actionUnstarted: { from: [] },
  actionEnded: { from: [] },
} as const;

export type ApprovalKind<Role extends string = string> = ItemKind<
  ItemTypes & {
    kind: "approval";
    data: ApprovalData;
    input: ApprovalData;
    state: ApprovalState;
    events: ReturnType<typeof approvalEvents<Role>> & typeof internalEvents;
    roles: Role;
    view: Omit<
      ApprovalData,
      | "waitMs"
      | "invalidatedBy"
      | "escalation"
      | "unreachable"
      | "parsedUnder"
      | "judgedBy"
      | "doubtAfterMs"
      | "doubted"
    > & { escalation?: { to: string[]; at: number } };
  }
>;

export interface ApprovalHost {
  readonly approvers: readonly string[];
  /** The session's events that may invalidate an approval. */
  readonly facts: EventDefinitions;
  invalidates(approval: ApprovalData, event: Delivered): boolean;
  /** The approval is granted, or has ended without being used. */
  decided(step: Step, id: string, approval: ApprovalData): void;
  edited(step: Step, id: string, approval: ApprovalData, input: unknown, editor: Sender): void;
}

const VOTES = new Set(["approve", "reject", "edit"]);

export function defineApproval(host: ApprovalHost): ApprovalKind {
  const isFact = ({ context, event }: { context: ApprovalData; event: unknown }): boolean => {
    const fact = event as Delivered;
    return context.invalidatedBy.includes(fact.type) && host.invalidates(context, fact);
  };
  const factOf = (event: unknown): ApprovalData["fact"] => {
    const { type, seq, sender } = event as Delivered;
    return { type, seq, by: sender?.sub ?? "" };
  };
  const show = ({ data, viewer }: { data: ApprovalData; viewer: Sender }): object | undefined => {
    const { waitMs, invalidatedBy, escalation, unreachable, parsedUnder, judgedBy, doubtAfterMs, doubted, ...shown } =
      data;
    if (!holdsAny(viewer, data.from)) return undefined;
    return escalation ? { ...shown, escalation: { to: escalation.to, at: escalation.at } } : shown;
  };
  const kind: AnyItemKind = defineItem({
    kind: "approval",
    data: approvalData,
    events: { ...approvalEvents(host.approvers), ...internalEvents },
    listens: host.facts as Record<never, never>,
    actions: {
      decided: ({ step, id, data }) => host.decided(step, id, data),
      edited({ step, id, data, event }) {
        if (event.type === "edit") host.edited(step, id, data, event.data.input, event.sender);
      },
    },
    machine: (chart) =>
      chart(
        {
          initial: "pending",
          states: {
            pending: {
              after: {
                deadline: "expired",
                doubt: { actions: assign({ doubted: true }) },
                escalation: {
                  actions: assign({ from: ({ context }) => [...context.from, ...(context.escalation?.to ?? [])] }),
                },
              },
              always: { guard: ({ context }) => context.votes.length >= context.quorum, target: "approved" },
              on: {
                approve: {
                  actions: assign({
                    votes: ({ context, event }) => [...context.votes, { by: event.sender.sub, at: event.at }],
                  }),
                },
                reject: {
                  target: "rejected",
                  actions: assign(({ event }) => ({ reason: event.data.reason, decidedBy: event.sender.sub })),
                },
                edit: { actions: "edited" },
                invalidate: { target: "invalidated", actions: assign({ fact: ({ event }) => event.data }) },
                withdraw: {
                  target: "invalidated",
                  actions: assign(({ event }) => ({ reason: event.data.reason, decidedBy: event.data.by })),
                },
                "*": { guard: isFact, target: "invalidated", actions: assign({ fact: ({ event }) => factOf(event) }) },
              },
            },
            approved: {
              entry: "decided",
              initial: "unused",
              states: {
                unused: {
                  on: {
                    actionStarted: "acting",
                    actionEnded: "used",
                    withdraw: {
                      target: "#approval.invalidated",
                      actions: assign({ reason: ({ event }) => event.data.reason }),
                    },
                    "*": {
                      guard: isFact,
                      target: "#approval.invalidated",
                      actions: assign({ fact: ({ event }) => factOf(event) }),
                    },
                  },
                },
                acting: {
                  on: {
                    // Nothing happened after all, so a fact that came meanwhile was in time.
                    actionUnstarted: [
                      {
                        guard: ({ context }) => context.lateFact !== undefined,
                        target: "#approval.invalidated",
                        actions: assign(({ context }) => ({ fact: context.lateFact, lateFact: undefined })),
                      },
                      { target: "unused" },
                    ],
                    actionEnded: "used",
                    "*": { guard: isFact, actions: assign({ lateFact: ({ event }) => factOf(event) }) },
                  },
                },
                used: { type: "final" },
              },
            },
            rejected: { type: "final", entry: "decided" },
            invalidated: { type: "final", entry: "decided" },
            expired: { type: "final", entry: "decided" },
          },
        },
        {
          delays: {
            deadline: ({ context }) => context.waitMs ?? Number.POSITIVE_INFINITY,
            doubt: ({ context }) => context.doubtAfterMs ?? Number.POSITIVE_INFINITY,
            escalation: ({ context }) => context.escalation?.waitMs ?? Number.POSITIVE_INFINITY,
          },
        },
      ),
    refuse: ({ state, data, type, sender }) => (VOTES.has(type) ? whyNoVote(state, data, type, sender) : undefined),
    views: {
      ...Object.fromEntries(host.approvers.map((role) => [role, show])),
      operator: (args) =>
        show(args) ?? {
          tool: args.data.tool,
          call: args.data.call,
          votes: args.data.votes,
          decidedBy: args.data.decidedBy,
        },
    },
    index({ id, state, data: { tool, from, expiresAt, votes, notRequester, requestedBy, unreachable } }) {
      if (state !== "pending") return [];
      const except = [...votes.map(({ by }) => by), ...(notRequester ? requestedBy : [])];
      const inbox = { list: INBOX, audience: from, except, summary: { kind: "approval", title: tool, expiresAt } };
      if (!unreachable) return [inbox];
      return [inbox, { list: ATTENTION, audience: ["operator"], summary: { need: "approver", item: id, tool, from } }];
    },
  });
  return kind as ApprovalKind;
}

function whyNoVote(state: ApprovalState, data: ApprovalData, type: string, sender: Sender): Refusal | undefined {
  if (!holdsAny(sender, data.from)) return { forbidden: `None of your roles may send "${type}" to this item.` };
  if (state !== "pending") return `This approval ${describeEnd(state, data)}`;
  if (type !== "approve") return undefined;
  if (data.notRequester && data.requestedBy.includes(sender.sub))
    return { forbidden: "Whoever asked for this action cannot approve it." };
  if (data.votes.some(({ by }) => by === sender.sub))
    return "You have already approved this. It needs another person's vote.";
  return undefined;
}

/** Completes the sentence "The approval ...". */
export function describeEnd(state: ApprovalState, { votes, decidedBy, reason, fact }: ApprovalData): string {
  if (state === "approved") return `was already approved by ${votes.map(({ by }) => by).join(" and ")}.`;
  if (state === "rejected") return `was rejected by ${decidedBy}${reason ? `: ${reason}` : "."}`;
  if (state === "expired") return "expired before it was decided.";
  return fact
    ? `was invalidated by the event "${fact.type}", which it had not taken into account.`
    : `was invalidated: ${reason}`;
}
