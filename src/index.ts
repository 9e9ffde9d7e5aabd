export type { Agent, AgentConfig, AgentEvent, AgentRole, AgentView } from "./agent/agent-config.ts";
export { INBOX } from "./agent/approval.ts";
export type { WhenUnsure } from "./agent/assignments/assignment.ts";
export type { Delegate } from "./agent/delegation/delegates.ts";
export type { CallRequest, Feature, GateDecision, Objection, ToolInvocation, Turn } from "./agent/feature.ts";
export { type AgentState, runCancelled } from "./agent/loop-chart.ts";
export { appMemory as memory, type Memory } from "./agent/memory.ts";
export { type AiSdkLanguageModel, type AiSdkModelOptions, aiSdkModel } from "./agent/models/ai-sdk.ts";
export type { ModelChoice } from "./agent/models/choice.ts";
export * from "./agent/models/model.ts";
export { type OpenaiModelOptions, openaiModel } from "./agent/models/openai.ts";
export { notifySlack, notifyWebhook } from "./agent/notifications/channels.ts";
export type { Channel, Notification, NotificationType } from "./agent/notifications/notification.ts";
export { pauseRun, resumeRun } from "./agent/pause.ts";
export { type Authority, authorityOf, currentRun, type Run, type RunEnd, type Trigger } from "./agent/run.ts";
export { type ApprovalRule, CallHeld, type Tool, type ToolContext, ToolError, tool } from "./agent/tool.ts";
export { releaseCall, stopCall, toolCalls } from "./agent/tool-call.ts";
export { aiSdkTool } from "./agent/tools/ai-sdk-tool.ts";
export { clientTool } from "./agent/tools/client-tool.ts";
export { type PromptOptions, prompt } from "./agent/transcript.ts";
export type { AgentOptions } from "./app/agent-options.ts";
export type { AppConfig } from "./app/app-config.ts";
export type { BuilderCatalogue } from "./app/builder/catalogue.ts";
export type { AgentDocument } from "./app/builder/document.ts";
export { builder } from "./app/builder/extension.ts";
export { defineAgent } from "./app/define-agent.ts";
export { defineApp } from "./app/define-app.ts";
export { defineWorkflow, workflowFromJson } from "./app/define-workflow.ts";
export type { FeatureEvents, FeatureKind } from "./app/feature-types.ts";
export type { Welcome, WelcomeContext } from "./app/welcome.ts";
export {
  type App,
  adminService,
  type Caller,
  DefinitionError,
  type Duration,
  defineEffect,
  defineItem,
  defineSession,
  type Extension,
  type ItemView,
  jsonForm,
  Problem,
  type Runtime,
  readJson,
  type Service,
  type SessionView,
  type Step,
  startRuntime,
  systemCaller,
  writeJson,
} from "./engine.ts";
export type { RemoteAgentConfig, RemoteAuth } from "./features/a2a/config.ts";
export type { ApprovalChannel, ApprovalRequest, Approver } from "./features/approval-channels/channel.ts";
export { type EmailApprovalOptions, emailApprovals, type Mail } from "./features/approval-channels/email.ts";
export { type SlackApprovalOptions, type SlackUser, slackApprovals } from "./features/approval-channels/slack.ts";
export { type ArchiveReport, archiveSessions } from "./features/archive/archive-sessions.ts";
export type { ArchiveOptions } from "./features/archive/extension.ts";
export { ARTIFACT_LIMITS, type Artifact, type ArtifactContent } from "./features/artifacts/artifact.ts";
export { type ArtifactOptions, type Artifacts, artifactsIn } from "./features/artifacts/storage.ts";
export { downloadArtifact, uploadArtifact } from "./features/artifacts/transfer.ts";
export type { AgentBudget, AppBudget } from "./features/budgets/budgets.ts";
export type { Limits } from "./features/budgets/limits.ts";
export { type AgentCapabilities, capabilitiesOf } from "./features/capabilities/api.ts";
export type { CapabilityOptions } from "./features/capabilities/feature.ts";
export { type EraseOptions, eraseSession } from "./features/checkpoints/erase.ts";
export { exportSessions } from "./features/checkpoints/export.ts";
export { type ForkOptions, forkSession } from "./features/checkpoints/fork.ts";
export { type ImportReport, importSessions } from "./features/checkpoints/import.ts";
export { type ReleaseReport, releaseSessions } from "./features/checkpoints/release.ts";
export type { CompactionOptions } from "./features/compaction/feature.ts";
export type { CredentialRequest, CredentialSource, Environment } from "./features/credentials/broker.ts";
export type { Credentials } from "./features/credentials/feature.ts";
export { type ExplainOptions, explain } from "./features/facts/explain.ts";
export type { Explanation, Fact, FactIds, JudgementFact, RuntimeFact, WorldFact } from "./features/facts/fact.ts";
export { factId } from "./features/facts/fact-id.ts";
export type { Confirmation, FeedbackState, Verdict } from "./features/facts/feedback.ts";
export type { Judgement } from "./features/facts/judgement.ts";
export type { Guardrail, GuardrailContext, Guardrails, GuardrailVerdict } from "./features/guardrails/guardrail.ts";
export type { HoldRequest, LegalHold } from "./features/legal-holds/hold.ts";
export { liftHold, listHolds, placeHold } from "./features/legal-holds/holds.ts";
export { type Lessons, lessonsOf } from "./features/lessons/api.ts";
export type { Lesson } from "./features/lessons/lesson.ts";
export type { LessonOptions } from "./features/lessons/library.ts";
export type { McpAuth, McpServerConfig, McpToolRule } from "./features/mcp/config.ts";
export { mcpTools } from "./features/mcp/source.ts";
export {
  cancelRuns,
  resumeRuns,
  type StalledFilter,
  type StalledGroup,
  stalledRuns,
} from "./features/model-failures/stalled-runs.ts";
export type { Policy, PolicyAnswer, PolicyApproval, PolicyRequest } from "./features/policy/policy.ts";
export { listSwitches, type SwitchChange, type SwitchedOff, setSwitch } from "./features/policy/switches.ts";
export type { ProposalOptions } from "./features/proposals/feature.ts";
export type { Retention } from "./features/retention/rules.ts";
export { applyRetention, type RetentionReport } from "./features/retention/sweep.ts";
export { type RunRecord, rateRun, runRecords } from "./features/runs/run-records.ts";
export { type BubblewrapOptions, bubblewrap } from "./features/sandbox/bubblewrap.ts";
export { shellTool } from "./features/sandbox/feature.ts";
export {
  type Command,
  type CommandResult,
  type Sandbox,
  type SandboxProvider,
  type SandboxRequest,
  SandboxUnavailable,
} from "./features/sandbox/sandbox.ts";
export type { FoundSession, SearchQuery, SearchRange, SearchResult } from "./features/search/query.ts";
export { searchSessions } from "./features/search/search.ts";
export { loadSkill, type Skill } from "./features/skills/skill.ts";
export { eraseSubject, type SubjectErasure } from "./features/subjects/erase.ts";
export { exportSubject } from "./features/subjects/export.ts";
export type { Holding } from "./features/subjects/holding.ts";
export type { SubjectQuery } from "./features/subjects/search.ts";
export { type WorkflowDescription, type WorkflowParts, workflowDescription } from "./features/workflows/description.ts";
export type { Failure, Flow } from "./features/workflows/flow.ts";
export type { Workflow, WorkflowView } from "./features/workflows/workflow-config.ts";
export { command } from "./http/command.ts";
export { route } from "./http/route.ts";
export type { RateLimit, RateLimits } from "./runtime/admission/rate-limits.ts";
export { createHandler, createNodeHandler, type HandlerOptions, type HostIdentity } from "./server/handler.ts";
export { consoleCards } from "./server/oversight/cards.ts";
export { type Identity, type ServeOptions, type Server, serve, signToken, type TokenSettings } from "./server/serve.ts";
export { type ClusterNode, type NodeOptions, startNode } from "./server/start-node.ts";
export type { Blobs } from "./store/blobs/blobs.ts";
export { folderBlobs } from "./store/blobs/folder.ts";
export { type S3Credentials, type S3Options, s3Blobs } from "./store/blobs/s3.ts";
export { type EvalReport, runEval } from "./testing/evals/report.ts";
export { defineEval, type EvalCase, type EvalSuite, type EvalVariant, type Trial } from "./testing/evals/suite.ts";
export { receiveWebhook } from "./triggers/outside.ts";
export { type NewSchedule, type ScheduleDetails, type ScheduleSummary, Schedules } from "./triggers/schedules.ts";
export {
  type Email,
  type FileChange,
  fileChange,
  type Identity as RunAs,
  natsSubject,
  newEmail,
  type Route,
  schedule,
  webhook,
} from "./triggers/trigger.ts";
