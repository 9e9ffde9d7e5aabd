import { ScrollText } from "lucide-react";
import type { ReactNode } from "react";
import type { Act } from "../../../src/features/checkpoints/acts.ts";
import { sessionLink } from "../address.ts";
import { useRead } from "../identity/viewer.tsx";
import { Empty, Loaded, Table, Time } from "../parts/basics.tsx";
import { usePages } from "../parts/lists.tsx";
import { label } from "../words.ts";

export function ActsRecord(): ReactNode {
  const { cursor, pager } = usePages();
  return (
    <>
      <p className="muted">
        Exports, imports, releases, forks, archivings and erasures. Every other action is in its session's timeline, and
        the switches have{" "}
        <a href={`${sessionLink({ agent: "_switches", session: "all" })}/timeline`}>one of their own</a>.
      </p>
      <Loaded query={useRead<{ acts: Act[]; next?: string }>("/v1/acts", { query: { cursor, limit: 25 }, keep: true })}>
        {({ acts, next }) =>
          acts.length === 0 ? (
            <Empty icon={ScrollText} title="Nothing on record yet" />
          ) : (
            <>
              <Table name="Record" columns={["When", "Who", "What", "Agent", "Session", "Reason"]}>
                {[...acts.entries()].map(([position, { at, by, act, agent, session, reason }]) => (
                  <tr key={position}>
                    <td>
                      <Time at={at} />
                    </td>
                    <td>{by}</td>
                    <td>
                      <strong>{label(act)}</strong>
                    </td>
                    <td>{agent ?? "All"}</td>
                    <td>{session ?? "All"}</td>
                    <td className="wordy">{reason ?? "–"}</td>
                  </tr>
                ))}
              </Table>
              {pager(next)}
            </>
          )
        }
      </Loaded>
    </>
  );
}
