import type { ReactNode } from "react";
import type { StalledGroup } from "../../../src/features/model-failures/stalled-runs.ts";
import { Action } from "../forms/action.tsx";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge } from "../parts/basics.tsx";
import { counted, label } from "../words.ts";

const ROUTE = "/v1/stalled-runs";

/** Lets an operator resume or cancel all the runs that one cause has stopped. A single run has a card of its own. */
export function StalledRuns(): ReactNode {
  const { client } = useViewer();
  const groups = useRead<{ groups: StalledGroup[] }>(ROUTE, { everyMs: 5_000 }).data?.groups ?? [];
  return groups
    .filter(({ runs }) => runs > 1)
    .map(({ agent, cause, model, state, runs, message, latest }) => {
      const body = { agent, cause, model, state };
      const post = (verb: string) => (): Promise<unknown> =>
        client.request("POST", `${ROUTE}/${verb}`, { body: { ...body, before: latest } });
      const title = `${counted(runs, "run")} of ${label(agent)}: ${label(cause)}`;
      return (
        <article className="card" key={JSON.stringify(body)} aria-label={title}>
          <header className="row">
            <h2>{title}</h2>
            <Badge state={state} />
          </header>
          <p className="text">{[model, message].filter(Boolean).join(": ")}</p>
          <div className="row controls">
            <Action title="Resume all" look="primary" run={post("resume")} />
            <Action title="Cancel all" look="danger" confirm description={title} run={post("cancel")} />
          </div>
        </article>
      );
    });
}
