/** Filters and sorts an agent's sessions by the attributes that this viewer may see. */
import { useQuery } from "@tanstack/react-query";
import { Plus, SearchX, X } from "lucide-react";
import type { ReactNode } from "react";
import { sessionLink, url, useParameter } from "../address.ts";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Button, Empty, Loaded, Notice, Table, Time } from "../parts/basics.tsx";
import { usePages, useSettled } from "../parts/lists.tsx";
import { Value } from "../parts/value.tsx";
import { label } from "../words.ts";
import { type Attribute, ConditionInputs, conditionsIn, firstCondition, whereOf } from "./conditions.tsx";

const PAGE = 25;
/** The table has its own column for the state, and the flag means nothing until it is set. */
const UNLISTED = ["state", "unindexed"];

export function Search({ agent }: { agent: string }): ReactNode {
  const query = useRead<{ attributes: Attribute[]; sortable: boolean }>(url`/v1/agents/${agent}/attributes`);
  return <Loaded query={query}>{(found) => <SearchForm agent={agent} {...found} />}</Loaded>;
}

function SearchForm(props: { agent: string; attributes: Attribute[]; sortable: boolean }): ReactNode {
  const { agent, attributes, sortable } = props;
  const [written, setWritten] = useParameter("where");
  const [sort, setSort] = useParameter("sort");
  const conditions = conditionsIn(written, attributes);
  const set = (changed: typeof conditions): void => setWritten(changed.length > 0 ? JSON.stringify(changed) : "");
  const where = useSettled(JSON.stringify(whereOf(conditions, attributes)));
  return (
    <div className="stack">
      {[...conditions.entries()].map(([position, condition]) => (
        <fieldset className="bare row" key={position} aria-label={`Condition ${position + 1}`}>
          <ConditionInputs
            attributes={attributes}
            value={condition}
            onChange={(next) => set(conditions.with(position, next))}
          />
          <Button look="quiet" aria-label="Remove the condition" onClick={() => set(conditions.toSpliced(position, 1))}>
            <X />
          </Button>
        </fieldset>
      ))}
      <div className="row">
        <Button onClick={() => set([...conditions, firstCondition(attributes[0])])}>
          <Plus /> Add a condition
        </Button>
        {sortable && (
          <select aria-label="Order" value={sort} onChange={({ target }) => setSort(target.value)}>
            <option value="">In any order</option>
            {attributes.flatMap(({ name }) => [
              <option key={name} value={name}>
                {label(name)}, rising
              </option>,
              <option key={`-${name}`} value={`-${name}`}>
                {label(name)}, falling
              </option>,
            ])}
          </select>
        )}
      </div>
      <Results
        agent={agent}
        where={where}
        sort={sort}
        columns={attributes.filter(({ name }) => !UNLISTED.includes(name))}
      />
    </div>
  );
}

function Results(props: { agent: string; where: string; sort: string; columns: readonly Attribute[] }): ReactNode {
  const { agent, where, sort, columns } = props;
  const { client } = useViewer();
  const { cursor, pager } = usePages();
  const query = useQuery({
    queryKey: ["search", agent, where, sort, cursor],
    queryFn: () => client.search(agent, { where: JSON.parse(where), sort: sort || undefined, cursor, limit: PAGE }),
    refetchInterval: ({ state }) => (state.data?.indexing ? 1_000 : 15_000),
  });
  return (
    <Loaded query={query}>
      {({ sessions, next, partial, indexing }) => (
        <>
          {indexing && <Notice tone="wait">Older sessions are still being indexed, so some may be missing.</Notice>}
          {sessions.length === 0 ? (
            <Empty icon={SearchX} title="No sessions match" />
          ) : (
            <Table name="Sessions" columns={["Session", "State", ...columns.map(({ name }) => label(name))]}>
              {sessions.map(({ id, state, attributes }) => (
                <tr key={id}>
                  <td>
                    <a href={sessionLink({ agent, session: id })}>{id}</a>
                  </td>
                  <td>{state && <Badge state={state} />}</td>
                  {columns.map(({ name, type }) => (
                    <td key={name}>
                      {type === "date" && attributes[name] !== undefined ? (
                        <Time at={new Date(attributes[name] as string).getTime()} />
                      ) : (
                        <Value value={attributes[name]} />
                      )}
                    </td>
                  ))}
                </tr>
              ))}
            </Table>
          )}
          {partial && next && <p className="muted">Not every session was looked at. The next page looks further.</p>}
          {pager(next)}
        </>
      )}
    </Loaded>
  );
}
