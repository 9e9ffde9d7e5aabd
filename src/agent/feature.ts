import type { Agent } from "./agent-config.ts";
import type { FeatureHooks } from "./feature-hooks.ts";

export {
  type CallRequest,
  type GateDecision,
  type Objection,
  type ToolInvocation,
  type Turn,
  withContext,
} from "./feature-hooks.ts";

/**
 * A part of an agent beyond the bare loop: delegation, policy, skills and the like are all features.
 *
 * @example
 * const noWeekends: Feature = {
 *   name: "noWeekends",
 *   gate: (step) => (new Date(step.now).getUTCDay() % 6 === 0 ? { deny: "It is the weekend." } : undefined),
 * };
 */
export interface Feature extends FeatureHooks<Agent> {}
