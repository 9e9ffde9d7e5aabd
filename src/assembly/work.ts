/** Triggers, delegation, workflows, questions, notifications and budgets: their options, and the features that those turn on. */
import type { Extension } from "../engine.ts";
import type { LooseAgentConfig } from "../sdk/agent-config.ts";
import type { Feature } from "../sdk/feature.ts";

export type WorkAgentOptions<_Role extends string = string> = object;

export type WorkAppOptions = object;

export function workFeatures(_agent: LooseAgentConfig & WorkAgentOptions, _app: WorkAppOptions): Feature[] {
  return [];
}

export function workExtensions(_app: WorkAppOptions): Extension[] {
  return [];
}
