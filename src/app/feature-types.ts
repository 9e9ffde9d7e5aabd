/** The items and events that features add to an agent, as a typed client sees them. */

import type { DelegationKind } from "../agent/delegation/delegation-item.ts";
import type { ItemKind, ItemTypes, NoEvents } from "../agent/engine.ts";
import type { answerEvents, QuestionData, QuestionState } from "../agent/questions/question.ts";
import type { artifactItem } from "../features/artifacts/artifact.ts";
import type { changeEvents } from "../features/capabilities/changes.ts";
import type { FeedbackData, FeedbackState, feedbackEvents } from "../features/facts/feedback.ts";
import type { Judgement } from "../features/facts/judgement.ts";
import type { ModelWaitState, ModelWaitView, retryEvents } from "../features/model-failures/items.ts";
import type { LeftOutView } from "../features/model-failures/refused-content.ts";
import type { policyDecision } from "../features/policy/policy.ts";

type Shown<Kind extends string, State extends string, View, Events = NoEvents> = ItemKind<
  ItemTypes & { kind: Kind; state: State; view: View; events: Events }
>;

export type FeatureKind =
  | DelegationKind
  | typeof artifactItem
  | typeof policyDecision
  | Shown<"question", QuestionState, QuestionData, ReturnType<typeof answerEvents>>
  | Shown<"feedback", FeedbackState, FeedbackView, ReturnType<typeof feedbackEvents>>
  | Shown<"modelWait", ModelWaitState, ModelWaitView, ReturnType<typeof retryEvents>>
  | Shown<"leftOut", "done", LeftOutView>
  | Shown<"judgement", "done", Judgement>
  | Shown<"declined", "done", { reason: string }>;

type FeedbackView = Pick<FeedbackData, "call" | "tool" | "dueAt"> &
  Partial<Pick<FeedbackData, "input" | "output" | "report" | "acknowledgedBy">>;

export type FeatureEvents = ReturnType<typeof changeEvents>;
