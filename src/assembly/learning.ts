/** Run-time capabilities, MCP, skills, lessons and compaction: their options, and the features that those turn on. */
import type { Extension } from "../engine.ts";
import type { LooseAgentConfig } from "../sdk/agent-config.ts";
import type { Feature } from "../sdk/feature.ts";

export type LearningAgentOptions<_Role extends string = string> = object;

export type LearningAppOptions = object;

export function learningFeatures(_agent: LooseAgentConfig & LearningAgentOptions, _app: LearningAppOptions): Feature[] {
  return [];
}

export function learningExtensions(_app: LearningAppOptions): Extension[] {
  return [];
}
