/** The items and events that features add to an agent, as a typed client sees them. */
import type { artifactItem } from "../artifacts/artifact.ts";
import type { changeEvents } from "../capabilities/changes.ts";
import type { DelegationKind } from "../delegation/delegation-item.ts";
import type { ItemKind, ItemTypes, NoEvents } from "../engine.ts";
import type { FeedbackData, FeedbackState, feedbackEvents } from "../facts/feedback.ts";
import type { Judgement } from "../facts/judgement.ts";
import type { policyDecision } from "../policy/policy.ts";
import type { answerEvents, QuestionData, QuestionState } from "../questions/question.ts";

type Shown<Kind extends string, State extends string, View, Events = NoEvents> = ItemKind<
  ItemTypes & { kind: Kind; state: State; view: View; events: Events }
>;

export type FeatureKind =
  | DelegationKind
  | typeof artifactItem
  | typeof policyDecision
  | Shown<"question", QuestionState, QuestionData, ReturnType<typeof answerEvents>>
  | Shown<"feedback", FeedbackState, FeedbackView, ReturnType<typeof feedbackEvents>>
  | Shown<"judgement", "done", Judgement>
  | Shown<"declined", "done", { reason: string }>;

type FeedbackView = Pick<FeedbackData, "call" | "tool" | "dueAt"> &
  Partial<Pick<FeedbackData, "input" | "output" | "report" | "acknowledgedBy">>;

export type FeatureEvents = ReturnType<typeof changeEvents>;
