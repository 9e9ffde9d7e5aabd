/** The differences between two JSON values. */
import type { ReactNode } from "react";
import { fieldsOf, isFields, label } from "../words.ts";
import { Table } from "./basics.tsx";
import { Value } from "./value.tsx";

export interface Change {
  readonly path: readonly string[];
  readonly before: unknown;
  readonly after: unknown;
}

/** Objects are compared field by field, and lists as a whole. */
export function changesBetween(before: unknown, after: unknown, path: readonly string[] = []): Change[] {
  if (!isFields(before) || !isFields(after))
    return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ path, before, after }];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => changesBetween(before[key], after[key], [...path, key]));
}

/** A copy of the value in which each change has been made. */
export function withChanges(value: unknown, changes: readonly Change[]): unknown {
  const set = (within: unknown, [key, ...rest]: readonly string[], after: unknown): unknown =>
    key === undefined ? after : { ...fieldsOf(within), [key]: set(fieldsOf(within)[key], rest, after) };
  return changes.reduce((changed, { path, after }) => set(changed, path, after), value);
}

export const placeOf = ([first = "", ...rest]: readonly string[]): string => [label(first), ...rest].join(" › ");

export function Changes(props: { changes: readonly Change[]; from: string; to: string }): ReactNode {
  if (props.changes.length === 0) return <p className="muted">There is no difference.</p>;
  return (
    <Table name="Differences" columns={["Setting", props.from, props.to]}>
      {props.changes.map(({ path, before, after }) => (
        <tr key={path.join("/")}>
          <td>
            <strong>{placeOf(path)}</strong>
          </td>
          <td className="wordy">
            <Value value={before} />
          </td>
          <td className="wordy">
            <Value value={after} />
          </td>
        </tr>
      ))}
    </Table>
  );
}
