/** Reads runs out of their sessions' journals. Only their places are kept elsewhere, so erasing a session erases its runs. */
import { LRUCache } from "lru-cache";
import { type Gateway, jsonForm, LIMITS, Problem, systemCaller } from "../../agent/engine.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import type { Line } from "../../agent/transcript.ts";
import type { CountedTrace } from "./crystallise.ts";
import { keyOf, type TracedCall } from "./trace.ts";

/** Calls that inform the model or end its run, and are no step of the work. */
const ASIDE = /^(load_skill|read_skill_file|read_result|remember|past_runs|record_judgement|finish|decline_to_act)$/;
const CACHE = { maxSize: 32_000_000, ttl: 600_000 };

export const isWork = (tool: string): boolean => !ASIDE.test(tool);

/** Where a run is in its session's journal. */
export interface RunPlace {
  readonly session: string;
  readonly run: string;
  readonly from: number;
  readonly to: number;
  /** A digest of whom it acted for, which only tells people apart. */
  readonly by: string;
  /** How often it called the model. */
  readonly turns?: number;
}

export class TraceReader {
  readonly #agent: string;
  /** A task's recent runs are looked at again after each new one. */
  readonly #cache = new LRUCache<string, CountedTrace>({ ...CACHE, sizeCalculation: (trace) => keyOf(trace).length });

  constructor(agent: string) {
    this.#agent = agent;
  }

  /** Undefined for a run that is gone or very long. */
  async read(runtime: Gateway, tenant: string, place: RunPlace): Promise<CountedTrace | undefined> {
    const key = keyOf([tenant, place]);
    const trace = this.#cache.get(key) ?? (await this.#fromJournal(runtime, tenant, place));
    if (trace && !this.#cache.has(key)) this.#cache.set(key, trace);
    return trace;
  }

  /** Call it when any of the agent's sessions is erased. */
  forget(): void {
    this.#cache.clear();
  }

  async #fromJournal(runtime: Gateway, tenant: string, place: RunPlace): Promise<CountedTrace | undefined> {
    const { session, run, from, to, by, turns } = place;
    if (to - from >= LIMITS.pageMax) return undefined;
    const entries = await runtime
      .journal(systemCaller(tenant), { agent: this.#agent, session }, { after: from - 1, limit: to - from + 1 })
      .catch((error: unknown) => (error instanceof Problem && !error.retryable ? [] : Promise.reject(error)));
    const versions = entries
      .flatMap(({ items = [] }) => items)
      .filter((item) => item.kind === "toolCall" && item.run === run);
    const items = [...new Map(versions.map((item) => [item.id, item])).values()];
    if (items.length === 0) return undefined;
    const made = items
      .map(({ value, data }) => ({ ...(data as ToolCallData), succeeded: value === "succeeded" }))
      .filter(({ tool }) => isWork(tool));
    // A call that failed and was then made anew was a slip. After any other failure, the run is no longer the usual work.
    const failure = made.findIndex(
      ({ tool, succeeded }, at) =>
        !succeeded && !made.slice(at).some((later) => later.tool === tool && later.succeeded),
    );
    const calls = made
      .slice(0, failure < 0 ? undefined : failure)
      .filter(({ succeeded }) => succeeded)
      .map((call): TracedCall => jsonForm({ tool: call.tool, input: writtenIn(call), output: call.output ?? null }));
    const request = entries
      .flatMap(({ log = [] }) => log as Line[])
      .flatMap((line) => (/^(message|instruction|event|data)$/.test(line.is) && "text" in line ? line.text : []));
    const id = `${this.#agent}/${encodeURIComponent(session)}/${run}`;
    return { id, by, request: request.join("\n"), calls, cut: failure >= 0, turns: turns ?? items.length + 1 };
  }
}

/** A workflow's step writes its input as a model does, and the tool's schema then parses it. */
function writtenIn(call: ToolCallData & { readonly written?: unknown }): TracedCall["input"] {
  return (call.written ?? call.input) as TracedCall["input"];
}
