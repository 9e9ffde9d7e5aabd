/** What a reviewer needs in order to decide about a learned workflow: its steps, its guards and the evidence. */
import type { ReactNode } from "react";
import type { WorkflowEvidence } from "../../../src/features/proposals/crystallise.ts";
import type { WorkflowForm } from "../../../src/features/proposals/version.ts";
import type { StepDescription } from "../../../src/features/workflows/description.ts";
import { Notice } from "../parts/basics.tsx";
import { Value } from "../parts/value.tsx";
import { counted, fieldsOf, figure, isFields, label } from "../words.ts";

type Guards = WorkflowEvidence["guards"];

export interface WorkflowProposalView {
  readonly method: string;
  readonly form: WorkflowForm;
  readonly evidence?: WorkflowEvidence;
}

export function WorkflowProposal({ method, form, evidence }: WorkflowProposalView): ReactNode {
  return (
    <>
      <p className="text">Run “{method}” as this workflow:</p>
      <Steps steps={form.workflow.steps} guards={evidence?.guards ?? {}} />
      {evidence ? (
        <Evidence {...evidence} />
      ) : (
        <Notice tone="wait">It has no guards, so it acts whatever its lookups answer.</Notice>
      )}
    </>
  );
}

function Steps({ steps, guards }: { steps: readonly StepDescription[]; guards: Guards }): ReactNode {
  if (steps.length === 0) return <p className="muted">Do nothing.</p>;
  return (
    <ol className="steps">
      {steps.map((step) => (
        <li key={step.name} className="text">
          <Step step={step} guards={guards} />
        </li>
      ))}
    </ol>
  );
}

function Step({ step, guards }: { step: StepDescription; guards: Guards }): ReactNode {
  const conditions = guards[step.name]?.join(", and ");
  if ("tool" in step) {
    const inputs = Object.entries(fieldsOf(step.input)).map(([name, value]) => `${name} = ${sourceOf(value)}`);
    return (
      <>
        <strong>{label(step.tool)}</strong>
        {inputs.length > 0 && `, with ${inputs.join(", ")}`}
      </>
    );
  }
  if ("guard" in step && conditions) return `Hand the run back to the model unless ${conditions}.`;
  if (!("if" in step) || !conditions) return <Value value={step} />;
  return (
    <>
      If {conditions}:
      <Steps steps={step.steps} guards={guards} />
      {step.otherwise && (
        <>
          Otherwise:
          <Steps steps={step.otherwise} guards={guards} />
        </>
      )}
    </>
  );
}

/** A constant is shown as JSON, and a value that is looked up as its path. */
function sourceOf(value: unknown): string {
  const isPath = isFields(value) && typeof value.$ === "string" && Object.keys(value).length === 1;
  return isPath ? String(value.$) : JSON.stringify(value);
}

function Evidence(evidence: WorkflowEvidence): ReactNode {
  const { derivedFrom, replayedAgainst, agreed, fellBack, differed, contrary, causes, modelCalls } = evidence;
  const apart = causes.length > 0 ? `, told apart by ${causes.join(", ")}` : "";
  return (
    <Value
      value={{
        learnedFrom: counted(derivedFrom.length, "run"),
        shadowed: `${counted(replayedAgainst.length, "run")}: ${agreed} agreed, ${fellBack} handed back, ${differed} differed`,
        wentAnotherWay: counted(contrary.length, "run") + apart,
        modelCalls: `${figure(modelCalls.before)} a run now, ${figure(modelCalls.after)} with the workflow`,
      }}
    />
  );
}
