/** What the cards of built-in kinds say. Any other kind shows its view as it comes. */
import { Download } from "lucide-react";
import type { ReactNode } from "react";
import type { ItemView } from "troupe-runtime/client";
import type { ApprovalData } from "../../../src/agent/approval.ts";
import { type Ref, sessionLink, sessionPath, url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Notice, Time } from "../parts/basics.tsx";
import { saveAnswer } from "../parts/download.ts";
import { isBlank, Value } from "../parts/value.tsx";
import { fieldsOf, figure, isFields, label, toneOf } from "../words.ts";
import { useScene } from "./context.ts";
import { WorkflowProposal, type WorkflowProposalView } from "./proposal.tsx";

export function titleOf({ kind, view }: ItemView): string {
  const { tool } = fieldsOf(view);
  if (typeof tool !== "string") return label(kind);
  return kind === "toolCall" ? label(tool) : `${label(kind)}: ${label(tool)}`;
}

export function Body({ item }: { item: ItemView }): ReactNode {
  if (!isFields(item.view)) return item.view === null ? null : <Value value={item.view} />;
  if (item.kind === "approval") return <Approval item={item} />;
  if (item.kind === "artifact" && item.view.name) return <Artifact item={item} />;
  if (item.kind === "question" && item.view.question) return <Question item={item} />;
  if (item.kind === "delegation") return <Delegation item={item} />;
  if (item.kind === "proposal" && isWorkflowProposal(item.view)) return <WorkflowProposal {...item.view} />;
  // The title names the tool, and the reason has a line of its own.
  const { reason, tool } = item.view;
  const shownElsewhere = {
    ...(typeof reason === "string" && { reason: undefined }),
    ...(typeof tool === "string" && { tool: undefined }),
  };
  const fields = { ...item.view, ...shownElsewhere };
  return (
    <>
      {typeof reason === "string" && <Notice tone={toneOf(item.state)}>Reason: {reason}</Notice>}
      {!isBlank(fields) && <Value value={fields} />}
    </>
  );
}

function isWorkflowProposal(view: object): view is WorkflowProposalView {
  return fieldsOf(fieldsOf(view).form).kind === "workflow";
}

function Approval({ item }: { item: ItemView }): ReactNode {
  const {
    input,
    votes = [],
    quorum = 1,
    requestedBy = [],
    expiresAt,
    escalation,
    from = [],
    reason,
    decidedBy,
    fact,
    lateFact,
  } = item.view as Partial<ApprovalData>;
  const describe = ({ type, by }: NonNullable<ApprovalData["fact"]>): string =>
    `“${label(type)}”${by && ` from ${by}`}`;
  const pending = item.state === "pending";
  return (
    <>
      {fact && <Notice tone="bad">Invalidated by {describe(fact)}, which it had not taken into account.</Notice>}
      {lateFact && <Notice tone="wait">{describe(lateFact)} came after the action had started.</Notice>}
      {(reason || decidedBy) && (
        <Notice tone={toneOf(item.state)}>
          {label(item.state)}
          {decidedBy && ` by ${decidedBy}`}
          {reason ? `: ${reason}` : "."}
        </Notice>
      )}
      {!isBlank(input) && <Value value={input} />}
      <p className="muted small text">
        {requestedBy.length > 0 && `Asked for by ${requestedBy.join(", ")}. `}
        {votes.length > 0 && `Approved by ${votes.map(({ by }) => by).join(", ")}. `}
        {pending && quorum > 1 && `It has ${votes.length} of ${quorum} approvals. `}
        {pending &&
          escalation &&
          (escalation.to.every((role) => from.includes(role)) ? (
            `Escalated to ${escalation.to.join(", ")}. `
          ) : (
            <>
              Escalates to {escalation.to.join(", ")} <Time at={escalation.at} />.{" "}
            </>
          ))}
        {pending && expiresAt !== undefined && (
          <>
            Expires <Time at={expiresAt} />.
          </>
        )}
      </p>
    </>
  );
}

function Question({ item }: { item: ItemView }): ReactNode {
  const { question, value, answeredBy } = fieldsOf(item.view);
  return (
    <>
      <p className="text">{String(question)}</p>
      {value !== undefined && (
        <Notice tone="good">
          {String(answeredBy)} answered: <Value value={value} />
        </Notice>
      )}
    </>
  );
}

/** Operators and participants are shown the child itself, and auditors the item's whole data. */
export function childOf({ view }: ItemView): Ref {
  return (fieldsOf(view).child ?? view) as Ref;
}

function Delegation({ item }: { item: ItemView }): ReactNode {
  const { waitsFor = [], inDoubt = [] } = item.view as {
    waitsFor?: (Ref & { item: string; kind: string; reason?: string })[];
    inDoubt?: (Ref & { item: string; tool: string })[];
  };
  return (
    <>
      <p>
        Handed to <a href={sessionLink(childOf(item))}>{label(childOf(item).agent)}</a>.
      </p>
      {waitsFor.map((need) => (
        <Notice key={need.session + need.item} tone="wait">
          It waits for{" "}
          <a href={sessionLink(need)}>
            {label(need.kind).toLowerCase()} {need.item}
          </a>
          . {need.reason}
        </Notice>
      ))}
      {inDoubt.map((call) => (
        <Notice key={call.session + call.item} tone="bad">
          Nobody knows whether <a href={sessionLink(call)}>{label(call.tool)}</a> happened.
        </Notice>
      ))}
    </>
  );
}

function Artifact({ item }: { item: ItemView }): ReactNode {
  const { name, size } = item.view as { name: string; size: number };
  const { client } = useViewer();
  const { of } = useScene();
  const download = (): Promise<void> => saveAnswer(client, sessionPath(of) + url`/artifacts/${item.id}`, name);
  return (
    <div className="row controls">
      <span className="text">{name}</span>
      <span className="muted">{figure(size / 1000)} kB</span>
      <span className="push" />
      <Action title="Download" icon={<Download />} run={download} />
    </div>
  );
}
