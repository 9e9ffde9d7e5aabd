/** A finished run as learning sees it. Everything that works on traces is pure. */

export interface TracedCall {
  readonly tool: string;
  /** As it was written, in its JSON form. */
  readonly input: Readonly<Record<string, unknown>>;
  readonly output: unknown;
}

export interface Trace {
  readonly id: string;
  /** A digest of whom it acted for, which only tells people apart. */
  readonly by: string;
  readonly request: string;
  readonly calls: readonly TracedCall[];
  /** A call failed, so the trace does not say what the agent would have done after these. */
  readonly cut?: boolean;
}

export type FieldSchema = Readonly<Record<string, unknown>>;

/** What learning knows of a tool that a workflow can call. */
export interface ToolFacts {
  readonly reads: boolean;
  readonly fields: Readonly<Record<string, FieldSchema>>;
  /** Undefined when the tool's schema is not known here. */
  readonly required?: readonly string[];
}

/** Undefined for what only the agent itself can call, such as a question or a sub-agent. That counts as an action. */
export type Toolbox = (name: string) => ToolFacts | undefined;

export function actionsOf({ calls }: Trace, tools: Toolbox): TracedCall[] {
  return calls.filter(({ tool }) => !tools(tool)?.reads);
}

/** The run's call of a tool after `earlier` others of the same tool. */
export function callOf({ calls }: Trace, tool: string, earlier: number): TracedCall | undefined {
  return calls.filter((call) => call.tool === tool)[earlier];
}

/** A field's value, with its default for one that was left out. */
export function argumentOf(input: TracedCall["input"], field: string, tool: ToolFacts | undefined): unknown {
  return (Object.hasOwn(input, field) ? input[field] : undefined) ?? tool?.fields[field]?.default;
}

/** Whether the request has the value as a whole word. */
export function mentions(request: string, value: unknown): boolean {
  if ((typeof value !== "string" && typeof value !== "number") || value === "") return false;
  const [text, wanted] = [request.toLowerCase(), String(value).toLowerCase()];
  for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + 1)) {
    if (!/\w/.test((text[at - 1] ?? "") + (text[at + wanted.length] ?? ""))) return true;
  }
  return false;
}

/** Equal for equal JSON values. */
export const keyOf = (value: unknown): string => JSON.stringify(value ?? null);
export const distinct = <T>(values: readonly T[]): T[] => [...new Map(values.map((one) => [keyOf(one), one])).values()];

/** Largest first. */
export function groupsOf<T>(items: readonly T[], labelOf: (item: T) => unknown): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.set(keyOf(labelOf(item)), [...(groups.get(keyOf(labelOf(item))) ?? []), item]);
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

/** Ends the name of a step that hands a run back where the agent used to stop. That is no exception. */
export const USUAL_STOP = "-stop";
