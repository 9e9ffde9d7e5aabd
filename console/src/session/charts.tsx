import { Workflow } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { SessionView } from "troupe-runtime/client";
import { Statechart } from "../graphs/statechart.tsx";
import { useOutline } from "../identity/viewer.tsx";
import { Empty, Loaded } from "../parts/basics.tsx";
import { label } from "../words.ts";
import { titleOf } from "./bodies.tsx";

/** The charts of an agent's kinds or, given a session, those of the session and its loaded items as they stand. */
export function Charts({ agent, session }: { agent: string; session?: SessionView }): ReactNode {
  const [chosen, setChosen] = useState("session");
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
            </div>
            <Statechart name={shown.title} chart={shown.chart} value={shown.value} />
          </div>
        );
      }}
    </Loaded>
  );
}
