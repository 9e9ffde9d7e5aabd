import { Wallet } from "lucide-react";
import type { ReactNode } from "react";
import type { Amounts, Limits } from "../../../src/features/budgets/limits.ts";
import { url } from "../address.ts";
import { Action } from "../forms/action.tsx";
import type { Schema } from "../forms/schema.ts";
import { useRead, useViewer } from "../identity/viewer.tsx";
import { Badge, Empty, Loaded, Table } from "../parts/basics.tsx";
import { usePages } from "../parts/lists.tsx";
import { figure } from "../words.ts";

export interface Budget {
  readonly id: string;
  readonly of: string;
  readonly state: string;
  readonly limits: Limits;
  readonly added: Amounts;
  readonly spent: Amounts;
  readonly paused: number;
}

const measuresOf = ({ limits }: Budget): (keyof Limits)[] => Object.keys(limits) as (keyof Limits)[];

export function usageOf(budget: Budget): string {
  const { spent, limits, added } = budget;
  return measuresOf(budget)
    .map((measure) => `${figure(spent[measure])} of ${figure((limits[measure] ?? 0) + added[measure])} ${measure}`)
    .join(", ");
}

export function TopUp({ budget }: { budget: Budget }): ReactNode {
  const { client } = useViewer();
  const schema: Schema = {
    type: "object",
    properties: Object.fromEntries(measuresOf(budget).map((measure) => [measure, { type: "number", minimum: 0 }])),
  };
  return (
    <Action
      title="Top up"
      description="Add to the budget. The runs that wait for it go on."
      schema={schema}
      subject={budget.id}
      look={budget.paused > 0 ? "primary" : undefined}
      run={(body) => client.request("POST", url`/v1/budgets/${budget.id}/top-up`, { body })}
    />
  );
}

export function Budgets(): ReactNode {
  const { cursor, pager } = usePages();
  return (
    <Loaded
      query={useRead<{ budgets: Budget[]; next?: string }>("/v1/budgets", {
        query: { cursor, limit: 25 },
        everyMs: 5_000,
        keep: true,
      })}
    >
      {({ budgets, next }) =>
        budgets.length === 0 ? (
          <Empty icon={Wallet} title="No budgets in use">
            One appears when a run first draws on it.
          </Empty>
        ) : (
          <>
            <Table name="Budgets" columns={["Budget of", "State", "Spent", "Runs paused", ""]}>
              {budgets.map((budget) => (
                <tr key={budget.id}>
                  <td className="wordy">{budget.of}</td>
                  <td>
                    <Badge state={budget.state} tone={budget.state === "open" ? "good" : "bad"} />
                  </td>
                  <td>{usageOf(budget)}</td>
                  <td>{budget.paused}</td>
                  <td>
                    <TopUp budget={budget} />
                  </td>
                </tr>
              ))}
            </Table>
            {pager(next)}
          </>
        )
      }
    </Loaded>
  );
}
