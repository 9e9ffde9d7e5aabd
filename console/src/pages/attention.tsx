import { CircleCheck } from "lucide-react";
import type { ReactNode } from "react";
import type { ListEntry } from "troupe-runtime/client";
import { sessionLink, url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { useViewer } from "../identity/viewer.tsx";
import { Badge, Empty, Notice, Time } from "../parts/basics.tsx";
import { Page } from "../parts/page.tsx";
import { isBlank, Value } from "../parts/value.tsx";
import { titleOf } from "../session/bodies.tsx";
import { Controls, RESOLUTION } from "../session/controls.tsx";
import { HOUSEKEEPING } from "../session/live.tsx";
import { SingleItem } from "../session/single.tsx";
import { type Budget, TopUp, usageOf } from "../system/budgets.tsx";
import { fieldsOf, label } from "../words.ts";
import { Decision } from "./decision.tsx";
import { keyOf, Origin, SteadyList } from "./inbox.tsx";
import { NEEDS } from "./needs.ts";
import { StalledRuns } from "./stalled-runs.tsx";

export function AttentionPage(): ReactNode {
  if (!useViewer().operates)
    return (
      <Page title="Attention" shape="narrow">
        <Notice>Only operators can see what needs attention.</Notice>
      </Page>
    );
  return (
    <Page title="Attention" note="What needs an operator. Each decision is recorded with your name." shape="narrow">
      <StalledRuns />
      <SteadyList
        name="attention"
        empty={
          <Empty icon={CircleCheck} title="Nothing needs attention">
            Unknown outcomes, overdue feedback, dead letters and exhausted budgets appear here.
          </Empty>
        }
      >
        {(entry, left) => <Need entry={entry} left={left} />}
      </SteadyList>
    </Page>
  );
}

function Need({ entry, left }: { entry: ListEntry; left: boolean }): ReactNode {
  const { need, at, ...details } = fieldsOf(entry.summary);
  const [title, advice] = NEEDS.get(need) ?? [label(String(need))];
  return (
    <article className="card" aria-label={title}>
      <header className="row">
        <h2>{title}</h2>
        {left ? <Badge state="closed" /> : <Badge state="open" />}
        {typeof at === "number" && at > 0 && (
          <span className="push muted small">
            <Time at={at} />
          </span>
        )}
      </header>
      <Origin entry={entry} />
      {left && <Decision need={entry} />}
      {!left && (
        <>
          {advice && <p>{advice}</p>}
          {need !== "unknown" && need !== "budget" && !isBlank(details) && <Value value={details} />}
          <Remedies entry={entry} />
        </>
      )}
    </article>
  );
}

function Remedies({ entry }: { entry: ListEntry }): ReactNode {
  const { need, item, effect, name, seq, key, failure, reference } = fieldsOf(entry.summary);
  const { client } = useViewer();
  const session = client.session(entry.agent, entry.session);
  if (need === "held") {
    return (
      <div className="row controls">
        <Action
          title="Release"
          look="primary"
          confirm
          description="If its original still runs, both copies can act."
          run={() => client.request("POST", url`/v1/agents/${entry.agent}/sessions/${entry.session}/release`)}
        />
      </div>
    );
  }
  if (need === "heldUpSchedule") {
    const { agent, run } = fieldsOf(entry.summary);
    return <a href={sessionLink({ agent: String(agent), session: String(run) })}>Open the run</a>;
  }
  if (need === "lapsedSchedule" || need === "refusedSchedule") {
    const route = url`/v1/schedules/${entry.session}`;
    return (
      <div className="row controls">
        {need === "refusedSchedule" && <Action title="Run now" run={() => client.request("POST", `${route}/run`)} />}
        <Action title="Pause" run={() => client.request("POST", `${route}/pause`)} />
        <Action title="Delete" look="danger" confirm run={() => client.request("DELETE", route)} />
      </div>
    );
  }
  if (need === "storeFilling") return null;
  if (need === "failedRun") {
    return (
      <div className="row controls">
        <Action title="Resume" look="primary" run={() => session.send({ type: "resume" })} />
        <Action title="Cancel the run" look="danger" confirm run={() => session.send({ type: "cancel" })} />
      </div>
    );
  }
  if (need === "missingAgent") {
    const cancel = (): Promise<unknown> => session.send({ type: "cancel", item: String(item) });
    return (
      <div className="row controls">
        <Action title="Cancel the work" look="danger" confirm run={cancel} />
      </div>
    );
  }
  if (need === "setAside") {
    return (
      <div className="row controls">
        <Action title="Load again" look="primary" run={() => session.view({ limit: 0 })} />
      </div>
    );
  }
  if (need === "budget") {
    const budget = { ...(entry.summary as Budget), id: entry.session };
    return (
      <>
        <Value value={{ budgetOf: budget.of, spent: usageOf(budget), runsPaused: budget.paused }} />
        <div className="row controls">
          <TopUp budget={budget} />
        </div>
      </>
    );
  }
  if (need === "deadLetter") {
    // A replay is refused only after it has been stored, so its outcome is read from the view.
    async function replay(): Promise<void> {
      const { state, view } = await session.ask({ type: "replay" });
      if (state === "waiting") throw new Error(`It was refused again: ${fieldsOf(view).reason}`);
    }
    return (
      <div className="row controls">
        <Action title="Replay" look="primary" run={replay} />
        <Action title="Discard" look="danger" confirm run={() => session.send({ type: "discard" })} />
      </div>
    );
  }
  if (need === "failedEvent") {
    return (
      <div className="row controls">
        <Action title="Retry" look="primary" run={() => session.send({ type: "retryEvent", data: { seq } })} />
        <Action
          title="Dismiss"
          look="danger"
          confirm
          description="The session goes on as if this event had never come."
          run={() => session.send({ type: "dismissEvent", data: { seq } })}
        />
      </div>
    );
  }
  if (need === "unknown") {
    const resolve = (data: unknown): Promise<unknown> =>
      session.send({
        type: "resolve",
        item: item === "session" ? undefined : String(item),
        data: { ...fieldsOf(data), effect },
      });
    return (
      <>
        <SingleItem of={entry} id={String(item)}>
          {(found) =>
            found && (
              <Value
                value={{
                  action: name === "tool" ? titleOf(found) : label(String(name)),
                  item: found.id,
                  reference,
                  idempotencyKey: key,
                  failure: typeof failure === "string" ? label(failure) : undefined,
                  input: fieldsOf(found.view).input,
                }}
              />
            )
          }
        </SingleItem>
        <div className="row controls">
          <Action title="Resolve" look="primary" schema={RESOLUTION} subject={keyOf(entry)} run={resolve} />
        </div>
      </>
    );
  }
  return (
    <SingleItem of={entry} id={entry.item}>
      {(found) =>
        found && (
          <Controls
            can={found.can.filter((type) => !HOUSEKEEPING.includes(type))}
            item={found.id === "session" ? undefined : found}
          />
        )
      }
    </SingleItem>
  );
}
