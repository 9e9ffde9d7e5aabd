import { GraduationCap } from "lucide-react";
import type { ReactNode } from "react";
import type { Lesson, LessonScope } from "../../../src/features/lessons/lesson.ts";
import { url, useParameter } from "../address.ts";
import { Action } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Empty, Loaded, Time } from "../parts/basics.tsx";
import { usePages } from "../parts/lists.tsx";

const WRITTEN: Schema = {
  type: "object",
  required: ["text"],
  properties: { text: { type: "string", maxLength: 1_000 } },
};

export const lessonsPath = (agent: string): string => url`/v1/agents/${agent}/lessons`;

export function Lessons({ agent }: { agent: string }): ReactNode {
  const { client } = useViewer();
  const [chosen, setScope] = useParameter("scope");
  const scope: LessonScope = chosen === "shared" ? chosen : "person";
  const { cursor, pager } = usePages();
  const route = lessonsPath(agent);
  const page = useRead<{ lessons: Lesson[]; next?: string }>(route, { query: { scope, cursor, limit: 25 } });
  return (
    <div className="stack">
      <div className="row">
        <select aria-label="Whose lessons" value={scope} onChange={({ target }) => setScope(target.value)}>
          <option value="person">Used for me</option>
          <option value="shared">Used for everyone</option>
        </select>
        {scope === "person" && (
          <Action title="Add a lesson" schema={WRITTEN} run={(body) => client.request("POST", route, { body })} />
        )}
      </div>
      <Loaded query={page}>
        {({ lessons, next }) => (
          <>
            {lessons.length === 0 && (
              <Empty icon={GraduationCap} title="No lessons yet">
                What the agent learns from your corrections appears here.
              </Empty>
            )}
            {lessons.map(({ id, text, status, at, source }) => (
              <div className="card" key={id}>
                <p className="text">{text}</p>
                <div className="row controls">
                  <Badge state={status} />
                  <span className="muted small">
                    {source.by && `From ${source.by} · `}
                    <Time at={at} />
                  </span>
                  <span className="push" />
                  {status === "active" && source.by && (
                    <>
                      <Action
                        title="Edit"
                        schema={WRITTEN}
                        value={{ text }}
                        subject={`${route}/${id}`}
                        run={(body) => client.request("PUT", `${route}/${id}`, { body })}
                      />
                      {scope === "person" && (
                        <Action
                          title="Share"
                          confirm
                          description="A reviewer reads it, and decides whether the agent uses it for everyone."
                          run={() => client.request("POST", `${route}/${id}/share`)}
                        />
                      )}
                      <Action
                        title="Remove"
                        look="danger"
                        confirm
                        description={text}
                        run={() => client.request("DELETE", `${route}/${id}`)}
                      />
                    </>
                  )}
                </div>
              </div>
            ))}
            {pager(next)}
          </>
        )}
      </Loaded>
    </div>
  );
}
