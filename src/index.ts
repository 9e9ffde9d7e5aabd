export * from "./assembly/accountability-api.ts";
export { type AgentOptions, type AppConfig, defineAgent, defineApp } from "./assembly/define.ts";
export type { FeatureEvents, FeatureKind } from "./assembly/feature-types.ts";
export * from "./assembly/keeping-api.ts";
export * from "./assembly/learning-api.ts";
export * from "./assembly/work-api.ts";
export type { BuilderCatalogue } from "./builder/catalogue.ts";
export type { AgentDocument } from "./builder/document.ts";
export { builder } from "./builder/extension.ts";
export type { Welcome, WelcomeContext } from "./cli/welcome.ts";
export {
  type App,
  type Caller,
  DefinitionError,
  type Duration,
  defineEffect,
  defineItem,
  defineSession,
  type ItemView,
  Problem,
  type Runtime,
  type SessionView,
  type Step,
  startRuntime,
  systemCaller,
} from "./engine.ts";
export * from "./models/model.ts";
export { type OpenaiModelOptions, openaiModel } from "./models/openai.ts";
export { consoleCards } from "./oversight/cards.ts";
export type { Agent, AgentConfig, AgentEvent, AgentRole, AgentView } from "./sdk/agent-config.ts";
export { INBOX } from "./sdk/approval.ts";
export type { CallRequest, Feature, GateDecision, ToolInvocation, Turn } from "./sdk/feature.ts";
export { type AgentState, runCancelled } from "./sdk/loop-chart.ts";
export { currentRun, type Run, type RunEnd, type Trigger } from "./sdk/run.ts";
export { type ApprovalRule, type Tool, type ToolContext, ToolError, tool } from "./sdk/tool.ts";
export { type PromptOptions, prompt } from "./sdk/transcript.ts";
export { type Identity, type ServeOptions, type Server, serve, signToken, type TokenSettings } from "./server/serve.ts";
