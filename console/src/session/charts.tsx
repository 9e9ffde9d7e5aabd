import { Workflow } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { SessionView } from "troupe-runtime/client";
import { url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import { Statechart } from "../graphs/statechart.tsx";
import { useOutline, useViewer } from "../identity/viewer.tsx";
import { Empty, Loaded } from "../parts/basics.tsx";
import { save } from "../parts/download.ts";
import { type Fields, label } from "../words.ts";
import { titleOf } from "./bodies.tsx";

/** The charts of an agent's kinds or, given a session, those of the session and its loaded items as they stand. */
export function Charts({ agent, session }: { agent: string; session?: SessionView }): ReactNode {
  const [chosen, setChosen] = useState("session");
  const { client } = useViewer();
  async function exportMachine(kind: string): Promise<void> {
    const { machines } = await client.request<{ machines: Fields }>("GET", url`/v1/agents/${agent}/machines`);
    save(JSON.stringify(machines[kind], null, 2), `${agent}-${kind}.json`);
  }
  return (
    <Loaded query={useOutline(agent)}>
      {({ charts }) => {
        const all = session
          ? [
              { id: "session", kind: "session", title: "The session", value: session.value ?? session.state },
              ...session.items.toReversed().map((item) => ({
                id: item.id,
                kind: item.kind,
                title: `${titleOf(item)} (${item.id})`,
                value: item.value ?? item.state,
              })),
            ]
          : Object.keys(charts).map((kind) => ({ id: kind, kind, title: label(kind), value: undefined }));
        const subjects = all.flatMap((subject) => {
          const chart = charts[subject.kind];
          return chart ? [{ ...subject, chart }] : [];
        });
        const shown = subjects.find(({ id }) => id === chosen) ?? subjects[0];
        if (!shown) return <Empty icon={Workflow} title="Nothing here has a statechart" />;
        return (
          <div className="card">
            <div className="row">
              <select aria-label="Statechart of" value={shown.id} onChange={({ target }) => setChosen(target.value)}>
                {subjects.map(({ id, title }) => (
                  <option key={id} value={id}>
                    {title}
                  </option>
                ))}
              </select>
              <span className="muted">{session && "The current state is filled. "}Final states have round ends.</span>
              <span className="push" />
              <Action
                title="Export"
                description="As an XState config, which Stately's editor imports."
                run={() => exportMachine(shown.kind)}
              />
            </div>
            <Statechart name={shown.title} chart={shown.chart} value={shown.value} />
          </div>
        );
      }}
    </Loaded>
  );
}
