import { ChartColumn } from "lucide-react";
import type { ReactNode } from "react";
import type { ListEntry } from "troupe-runtime/client";
import type { RunRecord } from "../../../src/features/runs/run-records.ts";
import { sessionLink, url, useParameter } from "../address.ts";
import { useRead } from "../identity/viewer.tsx";
import { Badge, Empty, Loaded, Table, Time } from "../parts/basics.tsx";
import { usePages } from "../parts/lists.tsx";
import { duration, figure, label } from "../words.ts";

const OUTCOMES = ["completed", "failed", "cancelled", "declined"];
const PAGE = 25;
/** The list has no index by outcome or person, so a filter looks through this many runs for each page. */
const SEARCHED = 500;
const COLUMNS = ["Session", "Outcome", "Trigger", "For", "Model", "Version", "Tokens", "Cost", "Took", "Started"];

export function Runs({ agent }: { agent: string }): ReactNode {
  const [outcome, setOutcome] = useParameter("outcome");
  const [person, setPerson] = useParameter("for");
  const { cursor, pager } = usePages();
  const isFiltered = outcome !== "" || person !== "";
  const page = useRead<{ entries: ListEntry[]; next?: string }>(url`/v1/lists/${`runs:${agent}`}`, {
    query: { cursor, limit: isFiltered ? SEARCHED : PAGE },
    everyMs: 5_000,
    keep: true,
  });
  return (
    <div className="stack">
      <div className="row">
        <select aria-label="Outcome" value={outcome} onChange={({ target }) => setOutcome(target.value)}>
          <option value="">Any outcome</option>
          {OUTCOMES.map((name) => (
            <option key={name} value={name}>
              {label(name)}
            </option>
          ))}
        </select>
        <input
          type="search"
          aria-label="For whom"
          placeholder="For whom…"
          value={person}
          onChange={({ target }) => setPerson(target.value)}
        />
      </div>
      <Loaded query={page}>
        {({ entries, next }) => {
          const runs = entries
            .map(({ session, item, summary }) => ({ ...(summary as RunRecord), session, item }))
            .filter((run) => (!outcome || run.outcome === outcome) && run.as.startsWith(person.trim()));
          return (
            <>
              {runs.length === 0 ? (
                <Empty icon={ChartColumn} title={isFiltered ? "No runs match" : "No runs have ended yet"} />
              ) : (
                <Table name="Runs" columns={COLUMNS}>
                  {runs.map((run) => (
                    <Row key={`${run.session}/${run.item}`} agent={agent} run={run} />
                  ))}
                </Table>
              )}
              {isFiltered && next && (
                <p className="muted">This page looked at {SEARCHED} runs. The next page looks further back.</p>
              )}
              {pager(next)}
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

function Row({ agent, run }: { agent: string; run: RunRecord }): ReactNode {
  return (
    <tr>
      <td>
        <a href={sessionLink({ agent, session: run.session })}>{run.session}</a>
      </td>
      <td>
        <Badge state={run.outcome} />
      </td>
      <td>{label(run.triggerName ?? run.trigger)}</td>
      <td>{run.as}</td>
      <td>{run.model || "–"}</td>
      <td>{run.version}</td>
      <td>{figure(run.inputTokens + run.outputTokens)}</td>
      <td>{run.cost > 0 ? figure(run.cost) : "–"}</td>
      <td>{duration(run.durationMs)}</td>
      <td>
        <Time at={run.startedAt} />
      </td>
    </tr>
  );
}
