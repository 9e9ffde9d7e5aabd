import {
  type Address,
  type Caller,
  checkOptions,
  DefinitionError,
  type Duration,
  optionsOf,
  toMs,
} from "../../agent/engine.ts";

/** Where a text comes from. The first six go to `input` checks, and the last three to `output` checks. */
export type TextSource =
  | "message"
  | "answer"
  /** The reason for rejecting an approval. */
  | "reason"
  /** A text within the input that starts a session. */
  | "start"
  | "trigger"
  | "upload"
  | "reply"
  | "reasoning"
  /** A text within what the model hands to people through a tool: a task's result, a question, or why it declines. */
  | "result";

export interface GuardrailContext {
  readonly source: TextSource;
  /** Who sent the input, or whom the turn acts for. */
  readonly caller: Caller;
  readonly address: Address;
  /** Aborts when the check has used up its time. */
  readonly signal: AbortSignal;
}

/** Nothing lets the text pass. People read the text of `block`, so it should not quote what it blocks. */
// biome-ignore lint/suspicious/noConfusingVoidType: a check that passes need not return anything
export type GuardrailVerdict = void | undefined | { readonly rewrite: string } | { readonly block: string };

/**
 * A check on one text. If it throws or takes too long, the text does not pass.
 *
 * @example
 * const cards: Guardrail = (text) => ({ rewrite: text.replace(/\b\d(?:[ -]?\d){12,18}\b/g, "[card]") });
 */
export type Guardrail = (text: string, context: GuardrailContext) => GuardrailVerdict | Promise<GuardrailVerdict>;

export interface Guardrails {
  /** Run in order, before the text is stored. Each gets what the one before made of it. */
  readonly input?: readonly Guardrail[];
  /** Run in order on a whole reply, before it is stored or shown. With any of these, replies do not stream. */
  readonly output?: readonly Guardrail[];
  /** For all of the checks on one text. The default is 30 s. */
  readonly timeout?: Duration;
}

const OPTIONS = optionsOf<Guardrails>({ input: true, output: true, timeout: true });

/** A check blocked the text. */
export class Blocked extends Error {}

/** A check gave no verdict. Its own error may quote the text, so only that error's name is kept. */
export class CheckFailed extends Error {}

/** Resolves with the text as it may go on, or throws `Blocked` or `CheckFailed`. */
export type Screen = (text: string, context: Omit<GuardrailContext, "signal">) => Promise<string>;

/** Checks the option, and returns a screen for each direction that has checks. */
export function screensOf(agent: string, given: Guardrails): { input?: Screen; output?: Screen } {
  const owner = `Agent "${agent}": \`guardrails\``;
  checkOptions(owner, given, OPTIONS);
  const timeoutMs = toMs(given.timeout ?? "30s", `${owner}: \`timeout\``);
  const screenOf = (side: "input" | "output"): Screen | undefined => {
    const checks = given[side] ?? [];
    if (!Array.isArray(checks) || checks.some((check) => typeof check !== "function"))
      throw new DefinitionError(`${owner}: \`${side}\` must be a list of functions.`);
    return checks.length > 0
      ? (text, context) => inTime(timeoutMs, (signal) => run(checks, text, { ...context, signal }))
      : undefined;
  };
  return { input: screenOf("input"), output: screenOf("output") };
}

async function run(checks: readonly Guardrail[], given: string, context: GuardrailContext): Promise<string> {
  let text = given;
  for (const check of checks) {
    let verdict: unknown;
    try {
      verdict = await check(text, context);
    } catch (error) {
      throw new CheckFailed(`A guardrail threw ${error instanceof Error ? error.name : "a value"}.`);
    }
    if (verdict === undefined) continue;
    const { rewrite, block } = (verdict ?? {}) as { rewrite?: unknown; block?: unknown };
    if (typeof block === "string") throw new Blocked(block || "It was blocked.");
    // `false` or a misspelt field must not let the text through.
    if (typeof rewrite !== "string" || block !== undefined)
      throw new CheckFailed("A guardrail must return nothing, { rewrite: text } or { block: reason }.");
    text = rewrite;
  }
  return text;
}

function inTime<T>(timeoutMs: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new CheckFailed(`A guardrail took more than ${timeoutMs} ms.`));
      late.abort();
    }, timeoutMs);
    work(late.signal)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

/** The value with every text in its lists and plain objects screened. */
export async function screenTexts(value: unknown, screen: (text: string) => Promise<string>): Promise<unknown> {
  if (typeof value === "string") return value === "" ? value : screen(value);
  const isList = Array.isArray(value);
  if (typeof value !== "object" || value === null || !(isList || Object.getPrototypeOf(value) === Object.prototype))
    return value;
  const entries: [string, unknown][] = [];
  for (const [key, part] of Object.entries(value)) entries.push([key, await screenTexts(part, screen)]);
  return isList ? entries.map(([, part]) => part) : Object.fromEntries(entries);
}
