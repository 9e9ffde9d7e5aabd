// These modules add to `ToolOptions` and `ToolContext`, which users' compilers see only if they are imported.
import "../artifacts/feature.ts";
import "../facts/feedback-feature.ts";

export { ARTIFACT_LIMITS, type Artifact, type ArtifactContent } from "../artifacts/artifact.ts";
export { type ArtifactOptions, type Artifacts, artifactsIn } from "../artifacts/storage.ts";
export { downloadArtifact, uploadArtifact } from "../artifacts/transfer.ts";
export type { CredentialRequest, CredentialSource, Environment } from "../credentials/broker.ts";
export type { Credentials } from "../credentials/feature.ts";
export { type ExplainOptions, explain } from "../facts/explain.ts";
export type { Explanation, Fact, FactIds, JudgementFact, RuntimeFact, WorldFact } from "../facts/fact.ts";
export { factId } from "../facts/fact-id.ts";
export type { Confirmation, FeedbackState, Verdict } from "../facts/feedback.ts";
export type { Judgement } from "../facts/judgement.ts";
export type { Policy, PolicyAnswer, PolicyApproval, PolicyRequest } from "../policy/policy.ts";
export { listSwitches, type SwitchChange, type SwitchedOff, setSwitch } from "../policy/switches.ts";
export { type BubblewrapOptions, bubblewrap } from "../sandbox/bubblewrap.ts";
export { shellTool } from "../sandbox/feature.ts";
export {
  type Command,
  type CommandResult,
  type Sandbox,
  type SandboxProvider,
  type SandboxRequest,
  SandboxUnavailable,
} from "../sandbox/sandbox.ts";
