import { Fragment, type ReactNode, useState } from "react";
import { type Fields, isFields, label } from "../words.ts";
import { Button, Table, Time } from "./basics.tsx";

const SHOWN = { depth: 5, entries: 50, characters: 2_000, columns: 5 };
const LIKELY_TIME_MS = 1e12;

/** Shows any JSON as text, lists and tables. What is long is cut until the reader asks for the rest. */
export function Value({ value, name = "", depth = 0 }: { value: unknown; name?: string; depth?: number }): ReactNode {
  const [whole, setWhole] = useState(false);
  const cut = <T extends string | unknown[]>(all: T, limit: number): [T, ReactNode] =>
    whole || all.length <= limit
      ? [all, null]
      : [
          all.slice(0, limit) as T,
          <Button key="more" look="quiet" onClick={() => setWhole(true)}>
            Show all
          </Button>,
        ];

  if (isBlank(value)) return <span className="muted">None</span>;
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number" && /(^a|A)t$/.test(name) && value > LIKELY_TIME_MS) return <Time at={value} />;
  if (typeof value !== "object" || depth > SHOWN.depth) {
    const [text, more] = cut(typeof value === "object" ? JSON.stringify(value) : String(value), SHOWN.characters);
    return (
      <span className="text">
        {text}
        {more}
      </span>
    );
  }
  if (!Array.isArray(value)) {
    const [entries, more] = cut(
      Object.entries(value as Fields).filter(([, part]) => part !== undefined),
      SHOWN.entries,
    );
    return (
      <>
        <dl className="fields">
          {entries.map(([key, part]) => (
            <Fragment key={key}>
              <dt>{/^[a-z][A-Za-z_]*$/.test(key) ? label(key) : key}</dt>
              <dd>
                <Value value={part} name={key} depth={depth + 1} />
              </dd>
            </Fragment>
          ))}
        </dl>
        {more}
      </>
    );
  }
  if (value.every((part) => typeof part !== "object")) return <Value value={value.join(", ")} />;
  const [rows, more] = cut(value as unknown[], SHOWN.entries);
  const columns = rows.every(isFlat) ? [...new Set(rows.flatMap(Object.keys))] : [];
  const isTable = columns.length > 0 && columns.length <= SHOWN.columns;
  return (
    <div className="stack">
      {isTable ? (
        <Table name={label(name || "values")} columns={columns.map(label)}>
          {[...rows.entries()].map(([position, row]) => (
            <tr key={position}>
              {columns.map((key) => (
                <td key={key}>
                  <Value value={(row as Fields)[key]} name={key} />
                </td>
              ))}
            </tr>
          ))}
        </Table>
      ) : (
        [...rows.entries()].map(([position, row]) => <Value key={position} value={row} depth={depth + 1} />)
      )}
      {more}
    </div>
  );
}

export function isBlank(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return value == null || value === "";
  return Object.values(value).every((part) => part === undefined);
}

function isFlat(value: unknown): value is Fields {
  return isFields(value) && Object.values(value).every((part) => typeof part !== "object");
}
