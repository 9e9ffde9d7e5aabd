import { type Agent, isAgent } from "../../agent/agent-config.ts";
import { DefinitionError, type Duration } from "../../agent/engine.ts";
import type { AppConfig } from "../../app/app-config.ts";

export interface EvalVariant {
  readonly agent: Agent;
  /** What the person has taught the agent before each case. The agent needs `lessons`. */
  readonly lessons?: readonly string[];
}

/** What one run of one case came to. */
export interface Trial {
  /** The session's state at the end, such as `idle`, `done` or `failed`. */
  readonly state: string;
  /** The agent's last message, and a task agent's result. */
  readonly text: string;
  readonly result: unknown;
  /** Every tool call that ran or was stubbed, those of sub-agents and workflows too. */
  readonly calls: readonly { readonly tool: string; readonly input: unknown }[];
}

/** Stands in for a tool: its output, or a function of its input. */
export type Stubs = Readonly<Record<string, string | object | ((input: never) => unknown)>>;

export interface EvalCase {
  readonly name: string;
  readonly message?: string;
  readonly input?: unknown;
  readonly stubs?: Stubs;
  /** Pass or fail, or a score from 0 to 1. */
  check(trial: Trial): boolean | number | Promise<boolean | number>;
}

export interface EvalSuite {
  /** Exactly two. Differences are the second minus the first. */
  readonly variants: Readonly<Record<string, EvalVariant>>;
  readonly cases: readonly EvalCase[];
  /** A tool that is not `read` never runs; with no stub, it answers "Done.". A `read` tool runs unless it has one. */
  readonly stubs?: Stubs;
  /** How often each case runs on each variant. The default is 1. */
  readonly repeats?: number;
  /** The role that sends the cases. The default is the first that may start a session. */
  readonly role?: string;
  /** What becomes of approvals. The default is `approve`. */
  readonly approvals?: "approve" | "reject";
  /** For one trial. The default is five minutes. */
  readonly timeout?: Duration;
  /** The app's options that the agents need, such as `credentials` and `policy`. */
  readonly app?: Omit<AppConfig, "agents">;
}

const MAX_TRIALS = 20_000;

/** Declares what `troupe eval` runs. Make it the default export of a module. */
export function defineEval(suite: EvalSuite): EvalSuite {
  const refuse = (why: string): never => {
    throw new DefinitionError(`An eval ${why}`);
  };
  const { variants = {}, cases, repeats = 1 } = suite ?? {};
  if (Object.keys(variants).length !== 2) refuse("needs exactly two `variants`.");
  for (const [name, variant] of Object.entries(variants)) {
    if (!variant?.agent?.kinds || !isAgent(variant.agent)) refuse(`needs an \`agent\` in its variant "${name}".`);
    if (variant.lessons?.length && !variant.agent.features.some((feature) => feature.name === "lessons"))
      refuse(`gives lessons to the variant "${name}", whose agent lacks the option \`lessons\`.`);
  }
  if (!Array.isArray(cases) || cases.length === 0) refuse("needs `cases`.");
  for (const { name, message, input, check } of cases) {
    if (typeof check !== "function") refuse(`needs a \`check\` in its case "${name}".`);
    if (message === undefined && input === undefined)
      refuse(`needs a \`message\` or an \`input\` in its case "${name}".`);
  }
  if (!Number.isInteger(repeats) || repeats < 1 || repeats * cases.length > MAX_TRIALS)
    refuse(`needs \`repeats\` to be a whole number from 1, with at most ${MAX_TRIALS} trials per variant.`);
  return suite;
}
