import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Line } from "../../agent/transcript.ts";
import { type Gateway, LIMITS, Problem, systemCaller } from "../../engine.ts";
import type { Trace, TracedCall } from "./derive.ts";

/** Calls that inform the model and are no step of the work. */
const ASIDE = /^(load_skill|read_skill_file|read_result|remember)$/;

/** Where a run is in its session's journal. */
export interface RunPlace {
  readonly session: string;
  readonly run: string;
  readonly from: number;
  readonly to: number;
  /** Whom it acted for. */
  readonly by: string;
}

/** Undefined for a run that is gone, that is very long, or in which a call did not succeed as it was proposed. */
export async function traceOf(
  runtime: Gateway,
  tenant: string,
  agent: string,
  { session, run, from, to }: RunPlace,
): Promise<Trace | undefined> {
  if (to - from >= LIMITS.pageMax) return undefined;
  const entries = await runtime
    .journal(systemCaller(tenant), { agent, session }, { after: from - 1, limit: to - from + 1 })
    .catch((error: unknown) => (error instanceof Problem && !error.retryable ? [] : Promise.reject(error)));
  const items = entries
    .flatMap((entry) => entry.items ?? [])
    .filter((item) => item.kind === "toolCall" && item.run === run);
  const calls: TracedCall[] = [];
  for (const { value, data } of new Map(items.map((item) => [item.id, item])).values()) {
    const { tool, input, output, item, editedBy } = data as ToolCallData;
    if (ASIDE.test(tool)) continue;
    if (value !== "succeeded" || item !== undefined || editedBy !== undefined) return undefined;
    calls.push({ tool, input: input as TracedCall["input"], output });
  }
  const lines = entries.flatMap(({ log = [] }) => log as Line[]);
  const request = lines.flatMap((line) =>
    /^(message|instruction|event|data)$/.test(line.is) && "text" in line ? line.text : [],
  );
  return items.length > 0
    ? { id: `${agent}/${encodeURIComponent(session)}/${run}`, request: request.join("\n"), calls }
    : undefined;
}
