import type { WorkflowDescription } from "../workflows/description.ts";

/** A skill or a workflow of the agent's code: one way of doing one job, which later versions may turn into the other. */
export interface Method {
  readonly name: string;
  readonly kind: "skill" | "workflow";
  /** The code's own version. What was accepted for another no longer applies. */
  readonly base: string;
}

export type Form =
  | {
      readonly kind: "workflow";
      readonly workflow: Omit<WorkflowDescription, "name">;
      readonly parameters: Readonly<Record<string, unknown>>;
    }
  | {
      readonly kind: "skill";
      readonly description: string;
      readonly body: string;
      /** The code's workflow stays on offer, because it has steps that the agent cannot or must not take alone. */
      readonly besideWorkflow?: boolean;
    };

export interface Proposal {
  readonly method: string;
  readonly base: string;
  readonly form: Form;
  /** For a workflow, the runs that it came from and those that checked it. For a skill, the exceptions per step. */
  readonly evidence:
    | { readonly derivedFrom: readonly string[]; readonly replayedAgainst: readonly string[] }
    | { readonly runs: number; readonly exceptions: Readonly<Record<string, number>> };
}

export interface Version extends Omit<Proposal, "evidence"> {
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

/** Undefined while the code's own stands. */
export function currentOf({ versions, current }: Versions, { name, base }: Method): Version | undefined {
  const found = Object.hasOwn(current, name) ? versions[(current[name] as number) - 1] : undefined;
  return found?.base === base ? found : undefined;
}
