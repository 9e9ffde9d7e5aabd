import { MessagesSquare } from "lucide-react";
import type { ReactNode } from "react";
import type { SessionSummary } from "troupe-runtime/client";
import { sessionLink, url, useParameter } from "../address.ts";
import { useOutline, useRead } from "../identity/viewer.tsx";
import { Badge, Empty, Loaded, Table, Time } from "../parts/basics.tsx";
import { usePages, useSettled } from "../parts/lists.tsx";
import { label } from "../words.ts";

const PAGE = 25;

export function Sessions({ agent }: { agent: string }): ReactNode {
  const [search, setSearch] = useParameter("id");
  const [state, setState] = useParameter("state");
  const prefix = useSettled(search.trim());
  const states = useOutline(agent).data?.charts.session?.states.filter(({ path }) => /^[^.]+$/.test(path)) ?? [];
  return (
    <div className="stack">
      <div className="row">
        <input
          type="search"
          aria-label="Session ID starts with"
          placeholder="Session ID starts with…"
          value={search}
          onChange={({ target }) => setSearch(target.value)}
        />
        {states.length > 0 && (
          <select aria-label="State" value={state} onChange={({ target }) => setState(target.value)}>
            <option value="">Any state</option>
            {states.map(({ path }) => (
              <option key={path} value={path}>
                {label(path)}
              </option>
            ))}
          </select>
        )}
      </div>
      <Results
        key={JSON.stringify([prefix, state])}
        agent={agent}
        prefix={prefix || undefined}
        state={state || undefined}
      />
    </div>
  );
}

function Results({ agent, prefix, state }: { agent: string; prefix?: string; state?: string }): ReactNode {
  const { cursor, pager } = usePages();
  const page = useRead<{ sessions: SessionSummary[]; next?: string }>(url`/v1/agents/${agent}/sessions`, {
    query: { prefix, state, cursor, limit: PAGE },
    everyMs: prefix || state ? 30_000 : 5_000,
    keep: true,
  });
  return (
    <Loaded query={page}>
      {({ sessions, next }) => (
        <>
          {sessions.length === 0 ? (
            <Empty icon={MessagesSquare} title={prefix || state || next ? "No sessions match" : "No sessions yet"}>
              {next && "None of those looked at so far does. The next page looks further back."}
            </Empty>
          ) : (
            <Table name="Sessions" columns={["Session", "State", "Events", "Started"]}>
              {sessions.map(({ id, state, seq, createdAt, fork }) => (
                <tr key={id}>
                  <td>
                    <a href={sessionLink({ agent, session: id })}>{id}</a> {fork && <Badge state="fork" />}
                  </td>
                  <td>{state && <Badge state={state} />}</td>
                  <td>{seq.toLocaleString()}</td>
                  <td>
                    <Time at={createdAt} />
                  </td>
                </tr>
              ))}
            </Table>
          )}
          {pager(next)}
        </>
      )}
    </Loaded>
  );
}
