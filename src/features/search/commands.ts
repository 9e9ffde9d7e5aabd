import { type AttributeType, type Duration, toMs } from "../../agent/engine.ts";
import { type CliCommand, command, numberArgument } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import type { SearchRange, SearchResult, SearchValue } from "./query.ts";

const OPERATORS = { ">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "^=": "startsWith" } as const;

export const searchCommands: readonly CliCommand[] = [
  command({
    usage: "search <agent> [conditions...]",
    summary: "Find sessions by their attributes, as in 'amount>5000' 'waitingSince<2d ago' state=waiting.",
    role: "operator",
    options: {
      "--sort <attribute>": "The order. Put - before the name for the largest first.",
      "--limit <n>": "How many to show.",
      "--cursor <cursor>": "Where the last page ended.",
    },
    async run({ args, options: { sort, limit, cursor }, connect, print }) {
      const client = await connect();
      const { attributes } = await client.request<{ attributes: { name: string; type: AttributeType }[] }>(
        "GET",
        path`/v1/agents/${args.agent}/attributes`,
      );
      const where = whereOf(args.conditions, new Map(attributes.map(({ name, type }) => [name, type])), Date.now());
      const body = { where, sort, cursor, limit: numberArgument("--limit", limit) };
      const result = await client.request<SearchResult>("POST", path`/v1/agents/${args.agent}/search`, { body });
      print(result, linesOf(result).join("\n"));
    },
  }),
];

/** Reads conditions such as `amount>5000`. Each value is read as its attribute's type asks, so `007` can stay text. */
export function whereOf(
  conditions: readonly string[],
  types: ReadonlyMap<string, AttributeType>,
  now: number,
): Record<string, SearchValue | SearchRange> {
  const where = new Map<string, SearchValue | SearchRange>();
  for (const condition of conditions) {
    const [, name, operator, text] = /^(\w+) *(>=|<=|\^=|[<>=]) *(.*)$/s.exec(condition) ?? [];
    if (name === undefined || text === undefined)
      throw new Error(`"${condition}" is no condition. Write a name, one of = < <= > >= ^=, and a value, in quotes.`);
    const value = typedValue(name, types.get(name), text, now);
    const limit = OPERATORS[operator as keyof typeof OPERATORS];
    const earlier = where.get(name);
    if (earlier !== undefined && (!limit || typeof earlier !== "object" || limit in earlier))
      throw new Error(`"${name}" has two conditions that cannot be combined.`);
    where.set(name, limit ? { ...(earlier as SearchRange), [limit]: value } : value);
  }
  return Object.fromEntries(where);
}

function typedValue(name: string, type: AttributeType | undefined, text: string, now: number): SearchValue {
  if (type === "number") return numberArgument(`The value of "${name}"`, text) as number;
  if (type === "boolean" && /^(true|false)$/.test(text)) return text === "true";
  if (type !== "date" || !text.endsWith(" ago")) return text;
  return new Date(now - toMs(text.slice(0, -" ago".length) as Duration, `The age of "${name}"`)).toISOString();
}

function linesOf({ sessions, next, partial, indexing }: SearchResult): string[] {
  const lines = sessions.map(({ id, state, attributes }) =>
    [id, state, ...Object.entries(attributes).map(([name, value]) => `${name}=${value}`)].join("  "),
  );
  if (lines.length === 0) lines.push(partial ? "None found so far." : "No session matches.");
  if (indexing) lines.push("Older sessions are still being indexed, so some may be missing.");
  else if (partial) lines.push("Not every session was looked at.");
  return next ? [...lines, `For more, add --cursor ${next}`] : lines;
}
