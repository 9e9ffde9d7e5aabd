/** Reads a definition from YAML or JSON, and says where in the text each fault is. */
import {
  type Document,
  isMap,
  isNode,
  isPair,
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
import { isDeeper, LIMITS, messageOf, Problem } from "../../agent/engine.ts";
import { TOO_DEEP, tooDeepAt } from "../../features/skills/yaml-nesting.ts";
import { type AgentDocument, agentDocument, DOCUMENT_BYTES } from "./document.ts";
import type { Fault } from "./shapes.ts";

const MAX_ALIASES = 100;
const MAX_FAULTS = 50;

/** What a line that cannot be parsed may show of the cause, which the parser's own words would not name. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^\s*```/, "Remove the Markdown fence."],
  [/^\s*\/[/*]/, "Remove this comment, or begin it with #."],
  [/(^|:)\u00A0/, "This line has a no-break space where a plain one is needed."],
];

/** The settings that hold free text, and those that hold it by name. */
const PROSE = ["instructions", "instruction", "description"];
const PROSE_BY_NAME = ["views", "samples"];
const CUT_BY_COMMENT =
  "YAML takes the # here for a comment, which cuts the text short. Put the text in quotes, or the comment on a line of its own.";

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

/**
 * Throws a `Problem` that lists the faults: those of its text, or else those of its shape with those that `check` finds.
 * Where the shape is wrong, `check` is given the parts that are right.
 */
export function readDocument(
  { document, source, file }: Submission,
  check: (document: AgentDocument, isWhole: boolean) => readonly Fault[] = () => [],
): AgentDocument {
  if ((document === undefined) === (source === undefined))
    throw new Problem("invalid_request", "Give either `document`, or `source` with the text of a YAML or JSON file.");
  const { value, place }: Read =
    source === undefined ? { value: document, place: (fault) => fault } : parse(source, file);
  // Aliases can nest a value far deeper than its text.
  if (isDeeper(value, LIMITS.jsonDepth)) throw refusal(file, [{ path: [], message: TOO_DEEP }]);
  checkBytes(JSON.stringify(value) ?? "", file);
  const parsed = agentDocument.safeParse(withoutBlanks(value), {
    error(issue) {
      if (issue.input == null && issue.path?.length) return "It needs a value.";
      return issue.code === "too_small" && issue.origin === "array" ? "Give at least one." : undefined;
    },
  });
  const faults = parsed.success
    ? check(parsed.data, true)
    : withFaultsOfTheRest(value, parsed.error.issues.flatMap(faultsOf), check);
  if (!parsed.success || faults.length > 0) throw refusal(file, faults.slice(0, MAX_FAULTS).map(place));
  return parsed.data;
}

/** Adds what `check` finds once each setting or named entry that has the wrong shape is left out. */
function withFaultsOfTheRest(
  value: unknown,
  faults: readonly Fault[],
  check: (document: AgentDocument, isWhole: boolean) => readonly Fault[],
): readonly Fault[] {
  const rest = structuredClone(withoutBlanks(value)) as Record<string | number, Record<string, unknown> | undefined>;
  if (faults.some(({ path }) => path.length === 0 || path[0] === "name")) return faults;
  for (const {
    path: [setting = "", entry],
  } of faults) {
    if (typeof entry === "string") delete rest[setting]?.[entry];
    else delete rest[setting];
  }
  const parsed = agentDocument.safeParse({ model: "none", instructions: "None.", ...rest });
  const isKnown = ({ path }: Fault): boolean => faults.some((known) => known.path[0] === path[0] && path.length === 1);
  return [...faults, ...(parsed.success ? check(parsed.data, false).filter((fault) => !isKnown(fault)) : [])];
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
  if (text.includes("\uFFFD")) refuse(text.indexOf("\uFFFD"), "A character was lost here. Save the file as UTF-8.");
  let aliases = 0;
  visit(yaml, {
    Alias(_, alias, above) {
      const offset = offsetOf(alias);
      if (++aliases > MAX_ALIASES) refuse(offset, `A definition may have ${MAX_ALIASES} aliases.`);
      const target = alias.resolve(yaml);
      if (!target || above.includes(target))
        refuse(offset, `*${alias.source} must name an anchor that ends before it.`);
    },
    Pair(_, { key, value }, above) {
      const parent = above.at(-2);
      const isProse = PROSE.includes(String(key)) || (isPair(parent) && PROSE_BY_NAME.includes(String(parent.key)));
      if (!isProse || !isScalar(value) || value.type !== "PLAIN") return;
      const end = value.range?.[1] ?? 0;
      if (/^[ \t]*#/.test(text.slice(end, value.range?.[2])) || (value.value === null && value.comment))
        refuse(end, CUT_BY_COMMENT);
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
