/** The records of an explanation. `detail` holds ids, states and who acted; `content` is for auditors only. */

import type { ApprovalData } from "../../agent/approval.ts";
import type { Authority } from "../credentials/feature.ts";
import type { DecisionData } from "../policy/policy.ts";
import type { SandboxUse } from "../sandbox/feature.ts";
import type { FeedbackState } from "./feedback.ts";
import type { Judgement } from "./judgement.ts";

/** Each can be explained in its turn. */
export interface FactIds {
  readonly runId?: string;
  readonly turnId?: string;
  readonly reasoningObjectId?: string;
  readonly skillId?: string;
  readonly capabilityId?: string;
  readonly policyDecisionId?: string;
  readonly approvalId?: string;
  readonly toolCallId?: string;
  readonly artifactId?: string;
  readonly feedbackId?: string;
}

interface Shape<Of, Kind, Detail, Content = never> {
  readonly id: string;
  /** Who vouches for it: the runtime, the agent or the outside world. */
  readonly fact: Of;
  readonly kind: Kind;
  /** The journal position that made it, and the time. A capability, a skill and a lesson have neither. */
  readonly seq?: number;
  readonly at?: number;
  readonly ids: FactIds;
  readonly detail: Detail;
  readonly content?: Content;
}

export interface StateChange {
  readonly state: string;
  readonly seq: number;
  readonly at: number;
  /** The event that brought it about, and who sent that. */
  readonly event: string;
  readonly by?: string;
}

interface History {
  readonly state: string;
  readonly history: readonly StateChange[];
}

type Runtime<Kind, Detail, Content = never> = Shape<"runtime", Kind, Detail, Content>;

/** What the runtime did or was given. */
export type RuntimeFact =
  | Runtime<"run", { trigger: string; triggerName?: string; for: string; roles: readonly string[] }>
  | Runtime<"turn", { model?: string; inputTokens?: number; outputTokens?: number }>
  | Runtime<"knowledge", { source: string; from?: string; name?: string }, { text: string }>
  | Runtime<"skill" | "lesson" | "capability", { name: string; version?: string }>
  | Runtime<"policyDecision", Omit<DecisionData, "call" | "reason" | "error">, Pick<DecisionData, "reason" | "error">>
  | Runtime<
      "approval",
      History & Pick<ApprovalData, "tool" | "from" | "quorum" | "votes" | "decidedBy" | "fact" | "lateFact">,
      Pick<ApprovalData, "input" | "reason">
    >
  | Runtime<
      "toolCall",
      History & Partial<Authority> & { tool: string; for?: string; sandboxes?: readonly SandboxUse[] },
      { input: unknown; output?: unknown; error?: string }
    >
  | Runtime<"artifact", { mediaType: string; size: number; uploadedBy?: string }, { name: string; sha256: string }>
  | Runtime<"item", History & { kind: string }, { data: unknown }>;

/** What the agent judged. It holds only what the model itself said, and where its quotations were found. */
export type JudgementFact = Shape<
  "judgement",
  "reasoning",
  {
    /** The positions of the journal that the model had before it. */
    saw: { from: number; upTo: number };
    /** The knowledge that its quotations come from, and how many were found in nothing that it had seen. */
    cited: readonly string[];
    unsupported: number;
  },
  {
    text: string;
    rationale?: string;
    judgements: readonly (Omit<Judgement, "evidence"> & { evidence: readonly { quote: string; foundIn?: string }[] })[];
  }
>;

/** What the world confirmed, or has yet to. */
export type WorldFact = Shape<
  "world",
  "feedback",
  History & { state: FeedbackState; tool: string; dueAt: number },
  { report?: unknown }
>;

export type Fact = RuntimeFact | JudgementFact | WorldFact;

export type Direction = "causes" | "effects" | "both";

export interface Explanation {
  /** The fact that was asked about. */
  readonly id: string;
  /** Nearest first. */
  readonly facts: readonly Fact[];
  readonly links: readonly { readonly cause: string; readonly effect: string }[];
  /** Facts at which a limit stopped the walk. Explain one of them to go on. */
  readonly more: readonly string[];
  /** Facts that are referred to but gone, as in a session that was erased. */
  readonly missing: readonly string[];
}
