/** A call's input is parsed once, where it enters. Every attempt, approver and child then gets that one result. */
import { fromJsonForm } from "../../machines/schema-forms.ts";
import { isPlainObject, sealExactly } from "../../machines/seal.ts";
import {
  copyOf,
  describeIssues,
  isDeeper,
  messageOf,
  Problem,
  parseBriefly,
  readJson,
  sameValue,
  seal,
  sealResult,
  shortDigest,
} from "../engine.ts";
import { type ApprovalRule, type Tool, ToolError } from "../tool.ts";
import type { CallOrder } from "../tool-call.ts";
import { digestOf } from "../tools/schema.ts";

const MAX_ARGUMENT_DEPTH = 32;

export interface ParsedInput {
  /** What the schema made, for the app's own functions. */
  readonly value: unknown;
  /** The same as it is stored and shown. */
  readonly input: unknown;
  /** Left out if it equals `input`. */
  readonly written?: unknown;
  readonly rebuilds?: true;
  readonly preparsed?: true;
}

interface StoredInput {
  readonly input?: unknown;
  readonly written?: unknown;
  readonly order?: Pick<CallOrder, "binding" | "rebuilds" | "preparsed">;
}

/** Reads a model's arguments without rounding any number. */
export function readArguments(text: string): { written?: unknown; refusal?: string } {
  try {
    const written = readJson(text.trim() || "{}");
    return isDeeper(written, MAX_ARGUMENT_DEPTH)
      ? { refusal: `The arguments are nested more than ${MAX_ARGUMENT_DEPTH} deep.` }
      : { written };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return { refusal: `The arguments cannot be read. ${error.message}` };
  }
}

/** Runs the tool's schema. Text says what is wrong with the input. */
export function parseInput({ input: schema }: Tool, given: unknown): ParsedInput | string {
  try {
    const written = seal(given);
    const parsed = parseBriefly(schema, fromJsonForm(schema, given));
    if (!parsed.success) return `The input is not valid: ${describeIssues(parsed.error)}`;
    const stored = storedForm(parsed.data);
    return { ...stored, value: parsed.data, written: sameValue(stored.input, written) ? undefined : written };
  } catch (error) {
    return `The input could not be checked: ${messageOf(error)}`;
  }
}

/** An input that the tool's schema has made already, as a workflow's own input may be. */
export function preparsedInput(input: unknown): ParsedInput {
  return { value: copyOf(input), input, preparsed: true };
}

function storedForm(value: unknown): Pick<ParsedInput, "input" | "rebuilds"> {
  try {
    return { input: sealExactly(value) };
  } catch {
    // A note stands in for a field whose instance has no plain form.
    return { input: sealResult(value), rebuilds: true };
  }
}

/**
 * The input for the tool's own functions, which may change it. Storage keeps no instance of a class, such as a URL. So
 * an input with one is parsed again, and is used only if it comes out as what was stored, and approved.
 */
export function inputFor(tool: Tool, { input, written = input, order }: StoredInput): unknown {
  if (order?.binding !== undefined && !order.rebuilds) return copyOf(input);
  const parsed = parseInput(tool, copyOf(written));
  if (typeof parsed === "string") throw new ToolError(`It did not run. ${parsed}`);
  // Release 0.1.0 stored the input for the worker to parse.
  if (order?.binding === undefined || sameValue(parsed.input, input)) return parsed.value;
  throw new ToolError("It did not run. Its schema makes an instance of a class, and a different input each time.");
}

const bindings = new WeakMap<Tool, string>();

/** Stands for the events that invalidate under a rule, and for the source of the predicates that judge them. */
export function invalidatorsOf({ invalidatedBy = [] }: Pick<ApprovalRule, "invalidatedBy"> = {}): string {
  const entries = invalidatedBy.map((entry) => (typeof entry === "string" ? entry : `${entry.event} ${entry.when}`));
  return shortDigest(JSON.stringify(entries.sort()), 8, "base64url");
}

/** Stands for the tool's schema and approval rule, so that a worker can tell a call that other code has cleared. */
export function bindingOf(tool: Tool): string {
  let binding = bindings.get(tool);
  if (binding === undefined) {
    const { from, quorum, notRequester, when } = tool.approval ?? {};
    const rule = [
      from,
      quorum,
      notRequester,
      String(when),
      invalidatorsOf(tool.approval),
      String(tool.topics),
      !tool.run,
    ];
    binding = digestOf(tool) + shortDigest(JSON.stringify(rule), 4, "base64url");
    bindings.set(tool, binding);
  }
  return binding;
}

/**
 * Holds a waiting call's input against today's schema. Text says that it no longer fits. `changed` says that the
 * schema now makes something else of it, which nobody has approved.
 */
export function reviewInput(tool: Tool, call: StoredInput): (ParsedInput & { changed: boolean }) | string {
  const { input, written = input, order } = call;
  if (order?.preparsed) return { ...preparsedInput(input), changed: false };
  const parsed = parseInput(tool, copyOf(written));
  if (typeof parsed === "string") return parsed;
  // Release 0.1.0 showed the input before its transforms, so only a field that it did not show is news.
  if (order?.binding === undefined) return { ...parsed, changed: hasNewFields(parsed.input, input) };
  const kept = {
    value: parsed.rebuilds ? parsed.value : input,
    input,
    written: call.written,
    rebuilds: order.rebuilds,
  };
  if (order.binding.startsWith(digestOf(tool))) return { ...kept, changed: false };
  // What is stored of a class's instance may not show what the new schema has changed in it.
  if (parsed.rebuilds) return { ...parsed, changed: true };
  return differsOnlyInComputed(tool, parsed, input) ? { ...kept, changed: false } : { ...parsed, changed: true };
}

/** Whether a freshly parsed input equals a stored one, apart from the values that the schema computes anew each time. */
export function differsOnlyInComputed(tool: Tool, { input, written = input }: ParsedInput, stored: unknown): boolean {
  const again = parseInput(tool, copyOf(written));
  return sameValue(typeof again === "string" ? input : keepComputed(input, again.input, stored), stored);
}

/** Where two runs of one schema differ, the value is computed, as a reference or a time is, and the stored one stays. */
function keepComputed(first: unknown, second: unknown, stored: unknown): unknown {
  if (sameValue(first, second) || stored === undefined) return first;
  if (Array.isArray(first) && Array.isArray(second) && Array.isArray(stored))
    return first.map((part, at) => keepComputed(part, second[at], stored[at]));
  if (!isPlainObject(first) || !isPlainObject(second) || !isPlainObject(stored)) return stored;
  return Object.fromEntries(Object.keys(first).map((key) => [key, keepComputed(first[key], second[key], stored[key])]));
}

function hasNewFields(parsed: unknown, shown: unknown): boolean {
  if (Array.isArray(parsed) && Array.isArray(shown)) return parsed.some((part, at) => hasNewFields(part, shown[at]));
  if (!isPlainObject(parsed) || !isPlainObject(shown)) return shown === undefined;
  return Object.keys(parsed).some((key) => hasNewFields(parsed[key], shown[key]));
}
