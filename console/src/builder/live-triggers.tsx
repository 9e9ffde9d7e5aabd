import type { ReactNode } from "react";
import type { TriggerStatus } from "../../../src/app/builder/shapes.ts";
import { Badge, Table, Time } from "../parts/basics.tsx";

const RECENT = 5;

export function LiveTriggers({ triggers }: { triggers: readonly TriggerStatus[] }): ReactNode {
  const api = location.origin + location.pathname.replace(/\/[^/]*$/, "");
  return (
    <Table name="Triggers of the live version" columns={["Trigger", "When", "Latest runs"]}>
      {triggers.map(({ name, path, state, timeZone, nextAt, runs = [] }) => (
        <tr key={name}>
          <td>
            <strong>{name}</strong> {state && <Badge state={state} />}
          </td>
          <td className="wordy">
            {path && <code>POST {api + path}</code>}
            {nextAt && (
              <>
                Next: <Time at={Date.parse(nextAt)} />
              </>
            )}
            {timeZone && <p className="muted small">Its times are in {timeZone}.</p>}
          </td>
          <td>
            {runs.length === 0 && "–"}
            {runs
              .toSorted((a, b) => b.scheduledFor.localeCompare(a.scheduledFor))
              .slice(0, RECENT)
              .map(({ scheduledFor, outcome }) => (
                <p key={scheduledFor}>
                  <Badge state={outcome} /> <Time at={Date.parse(scheduledFor)} />
                </p>
              ))}
          </td>
        </tr>
      ))}
    </Table>
  );
}
