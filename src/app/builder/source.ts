/** Reads a definition from YAML or JSON, and says where in the text each fault is. */
import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  parseDocument,
  stringify,
  visit,
} from "yaml";
import type { z } from "zod";
import { isDeeper, LIMITS, messageOf, Problem } from "../../engine.ts";
import { TOO_DEEP, tooDeepAt } from "../../features/skills/yaml-nesting.ts";
import { type AgentDocument, agentDocument, DOCUMENT_BYTES } from "./document.ts";
import type { Fault } from "./shapes.ts";

const MAX_ALIASES = 100;
const MAX_FAULTS = 20;

/** What a line that cannot be parsed may show of the cause, which the parser's own words would not name. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^\s*```/, "Remove the Markdown fence."],
  [/^\s*\/[/*]/, "Remove this comment, or begin it with #."],
  [/(^|:)\u00A0/, "This line has a no-break space where a plain one is needed."],
];

/** A document as data, or as the text of a file. */
export interface Submission {
  readonly document?: unknown;
  readonly source?: string;
  readonly file?: string;
}

interface Read {
  readonly value: unknown;
  place(fault: Fault): Fault;
}

/** Throws a `Problem` that lists the faults: those of its text, else of its shape, else those that `check` finds. */
export function readDocument(
  { document, source, file }: Submission,
  check: (document: AgentDocument) => readonly Fault[] = () => [],
): AgentDocument {
  if ((document === undefined) === (source === undefined))
    throw new Problem("invalid_request", "Give either `document`, or `source` with the text of a YAML or JSON file.");
  const { value, place }: Read =
    source === undefined ? { value: document, place: (fault) => fault } : parse(source, file);
  // Aliases can nest a value far deeper than its text.
  if (isDeeper(value, LIMITS.jsonDepth)) throw refusal(file, [{ path: [], message: TOO_DEEP }]);
  checkBytes(JSON.stringify(value) ?? "", file);
  const parsed = agentDocument.safeParse(withoutBlanks(value), {
    error: ({ input, path }) => (input == null && path?.length ? "It needs a value." : undefined),
  });
  const faults = parsed.success ? check(parsed.data) : parsed.error.issues.flatMap(faultsOf);
  if (!parsed.success || faults.length > 0) throw refusal(file, faults.slice(0, MAX_FAULTS).map(place));
  return parsed.data;
}

export function writeDocument(document: AgentDocument, format: "yaml" | "json"): string {
  return format === "json"
    ? `${JSON.stringify(document, null, 2)}\n`
    : stringify(document, { lineWidth: 0, aliasDuplicateObjects: false });
}

export function checkBytes(text: string | Uint8Array, file = "The definition"): void {
  if (Buffer.byteLength(text) > DOCUMENT_BYTES)
    throw new Problem("too_large", `${file} is larger than ${DOCUMENT_BYTES / 1024} KiB.`);
}

function parse(source: string, file: string | undefined): Read {
  checkBytes(source, file);
  const lineCounter = new LineCounter();
  const at = (offset: number, fault: Fault): Fault => {
    const { line, col } = lineCounter.linePos(offset);
    return { ...fault, line, column: col };
  };
  const refuse = (offset: number, message: string): never => {
    throw refusal(file, [at(offset, { path: [], message })]);
  };
  // The library's own search for repeated keys takes quadratic time.
  const options = { lineCounter, prettyErrors: false, uniqueKeys: false, stringKeys: true, merge: true };
  const text = source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const deep = tooDeepAt({ Lexer, Parser }, text);
  // The part before that place is still parsed, which counts its lines.
  const yaml = parseDocument(text.slice(0, deep), options);
  if (deep !== undefined) refuse(deep, TOO_DEEP);
  const [error] = [...yaml.errors, ...yaml.warnings];
  if (error?.code === "MULTIPLE_DOCS") refuse(error.pos[0], "A file holds one definition.");
  if (error) {
    const line = text.split("\n")[lineCounter.linePos(error.pos[0]).line - 1] ?? "";
    refuse(error.pos[0], CAUSES.find(([sign]) => sign.test(line))?.[1] ?? error.message);
  }
  if (!isMap(yaml.contents)) refuse(0, "A definition is a mapping with a `name`, a `model` and `instructions`.");
  let aliases = 0;
  visit(yaml, {
    Alias(_, alias, above) {
      const offset = offsetOf(alias);
      if (++aliases > MAX_ALIASES) refuse(offset, `A definition may have ${MAX_ALIASES} aliases.`);
      const target = alias.resolve(yaml);
      if (!target || above.includes(target))
        refuse(offset, `*${alias.source} must name an anchor that ends before it.`);
    },
    Map(_, { items }) {
      const seen = new Set<string>();
      for (const { key } of items) {
        if (seen.has(String(key))) refuse(offsetOf(key), `"${key}" is given twice.`);
        seen.add(String(key));
      }
    },
  });
  try {
    const value: unknown = yaml.toJS({ maxAliasCount: MAX_ALIASES });
    return { value, place: (fault) => at(locate(yaml, fault.path), fault) };
  } catch (error) {
    return refuse(0, messageOf(error));
  }
}

/** A setting with no value is left out. Deeper down that would hide a half-written rule, so there it is a fault. */
function withoutBlanks(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).filter(([, setting]) => setting !== null));
}

function offsetOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0;
}

/** The offset of the deepest part of the path that is in the text. */
function locate(yaml: Document, path: Fault["path"]): number {
  let node: unknown = yaml.contents;
  let offset = offsetOf(node);
  for (const part of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === part) : undefined;
    node = isSeq(node) ? node.items[Number(part)] : pair?.value;
    offset = offsetOf(pair?.key ?? node) || offset;
  }
  return offset;
}

function faultsOf(issue: z.core.$ZodIssue): Fault[] {
  const path = issue.path as Fault["path"];
  if (issue.code === "unrecognized_keys")
    return issue.keys.map((key) => ({ path: [...path, key], message: "There is no such setting." }));
  return [{ path, message: (issue.code === "invalid_key" && issue.issues[0]?.message) || issue.message }];
}

function refusal(file = "definition", faults: readonly Fault[]): Problem {
  const lines = faults.map(({ path, message, line, column }) => {
    const place = line === undefined ? file : `${file}:${line}:${column}`;
    return [place, path.join("."), message].filter(Boolean).join(": ").slice(0, 1_000);
  });
  return new Problem("invalid_request", lines.join("\n"), { faults });
}
