/** A learned workflow's inputs, and what the model would have given for them in a run that did not call it. */
import { isNumber, tokensOf } from "../workflows/text-pattern.ts";
import { callOf, distinct, keyOf, mentions, type Trace } from "./trace.ts";

export interface InputSource {
  /** The arguments that carry it: a field of the tool's call after `earlier` others. */
  readonly calls: readonly { readonly tool: string; readonly earlier: number; readonly field: string }[];
  /** Its place among the request's tokens that hold a digit, if it was always there. */
  readonly token?: { readonly at: number; readonly isNumber: boolean };
  /** The few values that it took, if the request always named one. */
  readonly choices?: readonly string[];
}

export type Inputs = Readonly<Record<string, InputSource>>;

const MAX_CHOICES = 12;

const figuresIn = (request: string): string[] => tokensOf(request).filter((token) => /\d/.test(token));

/** Undefined when the run does not show it, and null when the request has no such value. */
export function inputIn(trace: Trace, { calls, token, choices }: InputSource): unknown {
  for (const { tool, earlier, field } of calls) {
    const value = callOf(trace, tool, earlier)?.input[field];
    if (value !== undefined) return value;
  }
  if (choices) return choices.find((choice) => mentions(trace.request, choice)) ?? null;
  if (!token) return undefined;
  const found = figuresIn(trace.request)[token.at] ?? null;
  return found !== null && token.isNumber && isNumber(found) ? Number(found) : found;
}

export function inputsIn(trace: Trace, inputs: Inputs): Record<string, unknown> {
  return Object.fromEntries(Object.entries(inputs).map(([key, source]) => [key, inputIn(trace, source)]));
}

/** How to find these values in a request, for the runs that stopped before they used theirs. */
export function locate(traces: readonly Trace[], values: readonly unknown[]): Omit<InputSource, "calls"> {
  const [first] = traces;
  const at = figuresIn(first?.request ?? "").findIndex((_, place) =>
    traces.every(({ request }, run) => figuresIn(request)[place] === String(values[run])),
  );
  if (at >= 0) return { token: { at, isNumber: typeof values[0] === "number" } };
  const choices = distinct(values).filter((value) => typeof value === "string");
  const few =
    choices.length <= Math.min(MAX_CHOICES, values.length / 3) && new Set(traces.map(({ by }) => by)).size > 1;
  const found = (trace: Trace, run: number): boolean =>
    keyOf(inputIn(trace, { calls: [], choices })) === keyOf(values[run]);
  return few && traces.every(found) ? { choices } : {};
}
