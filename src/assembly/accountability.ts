/** Policy, feedback, credentials, sandboxes and artifacts: their options, and the features that those turn on. */
import type { Extension } from "../engine.ts";
import type { LooseAgentConfig } from "../sdk/agent-config.ts";
import type { Feature } from "../sdk/feature.ts";

export type AccountabilityAgentOptions<_Role extends string = string> = object;

export type AccountabilityAppOptions = object;

export function accountabilityFeatures(
  _agent: LooseAgentConfig & AccountabilityAgentOptions,
  _app: AccountabilityAppOptions,
): Feature[] {
  return [];
}

export function accountabilityExtensions(_app: AccountabilityAppOptions): Extension[] {
  return [];
}
