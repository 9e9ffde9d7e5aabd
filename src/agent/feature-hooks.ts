import type {
  AnyItemKind,
  Caller,
  Delivered,
  EffectContext,
  EffectFailure,
  EffectMode,
  Effects,
  EventDefinitions,
  Extension,
  ItemChange,
  Refusal,
  Sender,
  SessionDefinition,
  Step,
  Subject,
} from "./engine.ts";
import type { Model, ModelReply, ModelTool } from "./models/model.ts";
import type { Run, RunEnd, Trigger } from "./run.ts";
import type { ApprovalRule, Tool, ToolContext, Tools } from "./tool.ts";
import type { Block } from "./transcript.ts";

/** A model call about to be made, on a worker. */
export interface Turn {
  readonly model: Model;
  readonly instructions: string;
  readonly blocks: readonly Block[];
  readonly tools: readonly ModelTool[];
  readonly maxOutputTokens?: number;
  /** The agent's own instructions, without what features have added to `instructions`. */
  readonly ownInstructions: string;
  readonly context: EffectContext;
  readonly as: Caller;
  readonly trigger: Trigger;
  /** What each feature's `beforeTurn` returned, by feature name. */
  readonly carried: Readonly<Record<string, unknown>>;
  /** Put JSON here, under the feature's name. It is journalled with the reply and passed to `afterTurn`. */
  readonly notes: Record<string, unknown>;
}

export interface CallRequest {
  /** The id of the tool call item. */
  readonly id: string;
  readonly name: string;
  readonly tool: Tool;
  /** What the tool's schema made of `written`. */
  readonly input: unknown;
  /** The input as the model, the workflow or an editor wrote it. */
  readonly written: unknown;
  readonly as: Caller;
  readonly trigger: Trigger | undefined;
}

/** A tool call about to act, on a worker. */
export interface ToolInvocation extends CallRequest {
  readonly context: ToolContext;
  /** The approvals that it was granted, by item id. */
  readonly approvals: readonly string[];
  /** What each feature's `gate` carried, by feature name. */
  readonly carried: Readonly<Record<string, unknown>>;
  /** Put JSON here, under the feature's name. It is kept in the tool call's data. `files` are shown to the model. */
  readonly notes: Record<string, unknown>;
}

/** Adds members to a call's context. Each call has a context of its own, so nothing needs to be copied. */
export function withContext(call: ToolInvocation, members: Partial<ToolContext>): ToolInvocation {
  Object.assign(call.context, members);
  return call;
}

/**
 * Why a call may not start. `deny` ends it, and the model is told the reason; text alone denies too. `hold` sends it
 * back to wait, at no cost to its attempts.
 */
export type Objection = string | { readonly deny: string } | { readonly hold: string };

export interface GateDecision {
  /** The call does not run, and the model is told this. */
  readonly deny?: string;
  /** Needed on top of the tool's own approval. Its invalidations are event names. */
  readonly approval?: ApprovalRule;
  readonly carry?: unknown;
  /** Overrides the tool's own `effect` for this call. */
  readonly effect?: EffectMode;
}

/**
 * What a feature may add and hook into. Hooks that get a `Step` are pure and run on the session's owner; the others run
 * on a worker. Earlier features wrap later ones. `Built` is the finished agent, whose type in turn lists its features.
 */
export interface FeatureHooks<Built> {
  readonly name: string;
  readonly tools?: Tools;
  readonly items?: readonly AnyItemKind[];
  readonly events?: EventDefinitions;
  /** Effects of the session, for `step.run`. */
  readonly effects?: Effects;
  /** Handlers of any of the session's events, the runtime's own included. They run before the agent's. */
  readonly on?: Readonly<Record<string, (step: Step, event: Delivered) => void>>;
  /** Other agents that the app must also serve, and what each node must run for this feature. */
  readonly agents?: readonly SessionDefinition[];
  readonly extensions?: readonly Extension[];
  /** Roles that its `gate` may ask for approval. */
  readonly approvers?: readonly string[];
  /** Whether `findTool` may return a client tool, so that people must be able to send its result. */
  readonly findsClientTools?: boolean;
  /** The named queues of the tools that `findTool` returns. */
  readonly queues?: readonly string[];

  /** Is told the finished agent, once. */
  built?(agent: Built): void;
  /** Says why this sender cannot send this event to the session now. It shapes `can`. `data` is the whole state. */
  refuse?(args: Subject & { readonly type: string; readonly sender: Sender }): Refusal | undefined;
  /**
   * Limits what may begin a turn. With `facts`, nothing is a new request: turns act for the run's caller, and senders
   * only count for `notRequester`. With `nothing`, input goes on record and begins no turn.
   */
  accepts?(step: Step): "facts" | "nothing" | undefined;
  onStart?(step: Step): void;
  /** Runs whenever a node loads the session, and so after each deploy. It must change nothing the second time. */
  onWake?(step: Step, stored: { readonly format: number }): void;
  /** Runs whenever the step has nothing left to do, before the run loop decides what comes next. */
  onQuiet?(step: Step): void;
  onItems?(step: Step, changes: readonly ItemChange[]): void;
  onRunStart?(step: Step, run: Run): void;
  /** What it returns is kept on the run's record, under `used`. */
  onRunEnd?(step: Step, run: Run, end: RunEnd): unknown;

  /** False hides a tool from the model, and refuses a call of it. */
  offers?(step: Step, name: string): boolean;
  /** A tool that is not known when the agent is defined. It must be pure; add its description in `aroundTurn`. */
  findTool?(name: string): Tool | undefined;
  /** Decides about a call when the model proposes it, and again when a person edits its input. */
  gate?(step: Step, call: CallRequest): GateDecision | undefined;
  /**
   * The `approval` and `carry` that `gate` would give a waiting call now. It must change nothing. The gate asks after a
   * deploy and before the call goes on, and has people approve again if the terms are not those that they were given.
   */
  review?(step: Step, call: CallRequest): Pick<GateDecision, "approval" | "carry"> | undefined;
  /** People whom `notRequester` bars from every approval in this session, beside those who asked in it. */
  requesters?(step: Step): readonly string[] | undefined;
  /** Runs when a call that had to wait, for approval or in a pause, is about to go on. Text stops it with that reason. */
  recheck?(step: Step, call: CallRequest & Pick<ToolInvocation, "carried">): string | undefined;
  /** Runs on a worker just before a call acts, ahead of the tool's own precondition. An `apply` that waited has it too. */
  precondition?(call: ToolInvocation): Objection | undefined | Promise<Objection | undefined>;
  /** Runs when this feature's `precondition` has denied a call. */
  onDenied?(step: Step, call: Pick<CallRequest, "id" | "name" | "as">, reason: string): void;
  /** Runs on a worker before an effect of one of the agent's own items starts. To hold it back, pause the session. */
  beforeItemEffect?(context: EffectContext): Promise<void>;
  /** Whether `precondition` applies to this tool. The default is that it does. */
  guards?(name: string, tool: Tool): boolean;
  /** Wraps the tool's `run`, `precondition` and `reconcile`. It may pass on a richer context. */
  aroundTool?(
    call: ToolInvocation,
    next: (call: ToolInvocation) => Promise<unknown>,
    phase: "precondition" | "run" | "reconcile",
  ): Promise<unknown>;

  /** Returns JSON for `aroundTurn`, which finds it in `carried`. */
  beforeTurn?(step: Step): unknown;
  /** Wraps the model call. An `EffectError` with the code `paused` pauses the run in place of failing it. */
  aroundTurn?(turn: Turn, next: (turn: Turn) => Promise<ModelReply>): Promise<ModelReply>;
  /** Runs before the reply's calls are made, with what this feature put in `notes`. */
  afterTurn?(step: Step, reply: ModelReply, note: unknown): void;
  /** Runs when the model call has failed. With `retry`, the run goes on and makes the turn again once nothing holds it. */
  onTurnFailed?(step: Step, failure: EffectFailure): "retry" | undefined;
}
