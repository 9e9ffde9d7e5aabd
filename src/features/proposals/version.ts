import type { WorkflowDescription } from "../workflows/description.ts";
import type { WorkflowEvidence } from "./crystallise.ts";
import type { Inputs } from "./inputs.ts";
import type { Task } from "./tasks.ts";

/** One way of doing one job, which later versions may turn into a skill or a workflow. */
export interface Method {
  readonly name: string;
  /** What the agent's code has for it. A `task` has nothing: it was found in the agent's runs. */
  readonly kind: "skill" | "workflow" | "task";
  /** The code's own version. What was accepted for another no longer applies. */
  readonly base: string;
}

export interface WorkflowForm {
  readonly kind: "workflow";
  readonly workflow: Omit<WorkflowDescription, "name">;
  readonly parameters: Readonly<Record<string, unknown>>;
  /** Left out by release 0.1.0, whose workflows have no guards. False once a reviewer has accepted such a one anew. */
  readonly guarded?: boolean;
}

export interface SkillForm {
  readonly kind: "skill";
  readonly description: string;
  readonly body: string;
  /** The code's workflow stays on offer, because it has steps that the agent cannot or must not take alone. */
  readonly besideWorkflow?: boolean;
}

export type Form = WorkflowForm | SkillForm;

/** How often each step failed or handed the run back, and why. */
export interface SkillEvidence {
  readonly runs: number;
  readonly exceptions: Readonly<Record<string, number>>;
  readonly causes: Readonly<Record<string, readonly string[]>>;
}

export interface Proposal {
  readonly method: string;
  readonly base: string;
  readonly form: Form;
  /** Left out for a workflow of release 0.1.0 that is back in review. */
  readonly evidence?: WorkflowEvidence | SkillEvidence;
  /** What it takes to go on shadowing runs while a workflow waits for review. */
  readonly shadowing?: { readonly inputs: Inputs; readonly task?: Task };
}

export interface Version extends Pick<Proposal, "method" | "base" | "form"> {
  /** Counts from 1 across an agent's methods. Version 0 is the code's. */
  readonly version: number;
  readonly acceptedBy: string;
  readonly at: number;
}

export interface Versions {
  readonly versions: readonly Version[];
  readonly current: Readonly<Record<string, number>>;
}

export const NO_VERSIONS: Versions = { versions: [], current: {} };

export const needsReview = ({ form }: Pick<Proposal, "form">): boolean =>
  form.kind === "workflow" && form.guarded === undefined;

/** Undefined while the code's own stands. */
export function currentOf({ versions, current }: Versions, { name, base }: Method): Version | undefined {
  const found = Object.hasOwn(current, name) ? versions[(current[name] as number) - 1] : undefined;
  return found?.base === base && !needsReview(found) ? found : undefined;
}
