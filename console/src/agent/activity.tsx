import { ChartColumn } from "lucide-react";
import type { ReactNode } from "react";
import type { ListEntry } from "troupe-runtime/client";
import type { RunRecord } from "../../../src/features/runs/run-records.ts";
import { url } from "../address.ts";
import { Bars, type Bucket } from "../graphs/bars.tsx";
import { useRead } from "../identity/viewer.tsx";
import { Empty, Figures, Loaded } from "../parts/basics.tsx";
import { counted, duration, figure } from "../words.ts";

const RUNS = 1_000;
const BARS = 24;

type Run = RunRecord & { readonly item: string };
type Measure = (run: Run) => number;

const failed: Measure = ({ outcome }) => Number(outcome === "failed");
const tokens: Measure = ({ inputTokens, outputTokens }) => inputTokens + outputTokens;
const cost: Measure = (run) => run.cost;
const total = (runs: readonly Run[], measure: Measure): number => runs.reduce((sum, run) => sum + measure(run), 0);

export function Activity({ agent }: { agent: string }): ReactNode {
  return (
    <Loaded
      query={useRead<{ entries: ListEntry[]; next?: string }>(url`/v1/lists/${`runs:${agent}`}`, {
        query: { limit: RUNS },
        everyMs: 15_000,
      })}
    >
      {({ entries, next }) =>
        entries.length === 0 ? (
          <Empty icon={ChartColumn} title="No runs have ended yet">
            Their number, failures and cost appear here.
          </Empty>
        ) : (
          <Totals
            partial={next !== undefined}
            runs={entries.map(({ session, item, summary }) => ({ ...(summary as RunRecord), session, item }))}
          />
        )
      }
    </Loaded>
  );
}

function bucketsOf(runs: readonly Run[], measure: Measure): Bucket[] {
  const ends = runs.map(({ startedAt, durationMs }) => startedAt + durationMs);
  const now = Math.max(Date.now(), ...ends);
  const widthMs = Math.max(60_000, (now - Math.min(...ends) + 1) / BARS);
  const from = now + 1 - widthMs * BARS;
  const barOf = (position: number): number => Math.max(0, Math.floor(((ends[position] ?? now) - from) / widthMs));
  return Array.from({ length: BARS }, (_, bar) => ({
    at: from + bar * widthMs,
    value: total(
      runs.filter((_, position) => barOf(position) === bar),
      measure,
    ),
  }));
}

function Totals({ runs, partial }: { runs: readonly Run[]; partial: boolean }): ReactNode {
  const durations = runs.map(({ durationMs }) => durationMs).sort((a, b) => a - b);
  const priced = total(runs, cost) > 0;
  return (
    <div className="stack loose">
      <p className="muted">
        {partial ? `The latest ${counted(runs.length, "run")}.` : "Every run that has ended."}{" "}
        {priced ? "Cost is in the unit of the model's price." : "Give the model a price to see cost."}
      </p>
      <Figures
        values={{
          Runs: runs.length.toLocaleString(),
          Failed: `${figure((100 * total(runs, failed)) / runs.length)}%`,
          "Median time": duration(durations[durations.length >> 1] ?? 0),
          Tokens: figure(total(runs, tokens)),
          Cost: priced ? figure(total(runs, cost)) : "–",
        }}
      />
      <div className="tiles">
        <Bars title="Runs" tone="busy" buckets={bucketsOf(runs, () => 1)} />
        <Bars title="Failed runs" tone="bad" buckets={bucketsOf(runs, failed)} />
        <Bars title={priced ? "Cost" : "Tokens"} tone="good" buckets={bucketsOf(runs, priced ? cost : tokens)} />
      </div>
    </div>
  );
}
