/** SKILL.md, in the Agent Skills format: YAML front matter, then Markdown. */
import { createRequire } from "node:module";
import { DefinitionError } from "../../agent/engine.ts";
import { TOO_DEEP, tooDeepAt } from "./yaml-nesting.ts";

const MAX_NAME = 64;
/** The format asks for 1,024, which some published skills pass. */
const MAX_DESCRIPTION = 4_096;

export interface SkillText {
  readonly name: string;
  readonly description: string;
  readonly body: string;
}

/** Throws an error that starts with `file:line`. */
export function parseSkillFile(file: string, bytes: Uint8Array): SkillText {
  const refuse = (line: number, why: string): never => {
    throw new DefinitionError(`${file}:${line}: ${why}`);
  };
  const lines = new TextDecoder().decode(bytes).split(/\r\n?|\n/);
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    refuse(lines.findIndex((line) => line.includes("\uFFFD")) + 1, "This is not UTF-8. Save the file as UTF-8.");
  }
  const opening = Math.max(
    0,
    lines.findIndex((line) => line.trim() !== ""),
  );
  if (lines[opening]?.trim() !== "---")
    refuse(opening + 1, "A skill starts with a line of ---, then its `name` and `description`.");
  const closing = lines.findIndex((line, at) => at > opening && line.trimEnd() === "---");
  if (closing < 0) refuse(opening + 1, "The front matter that starts here has no closing line of ---.");

  const garbled = lines.findIndex((line, at) => at < closing && /(?!\t)\p{Cc}/u.test(line));
  if (garbled >= 0) refuse(garbled + 1, "The front matter has a control character, such as a terminal's colour code.");

  // Agents are defined synchronously, and most have no skills.
  const yaml: typeof import("yaml") = createRequire(import.meta.url)("yaml");
  const { isMap, isNode, LineCounter, parseDocument } = yaml;
  const lineCounter = new LineCounter();
  // Text copied from a web page has no-break spaces, which YAML does not take for spaces.
  const written = lines
    .slice(opening + 1, closing)
    .join("\n")
    .replaceAll("\u00A0", " ");
  const source = written
    .split(/\n(?=[\w-]+ *:)/)
    .map(asYaml)
    .join("\n");
  const deep = tooDeepAt(yaml, source);
  const matter = parseDocument(source.slice(0, deep), { lineCounter, schema: "failsafe", prettyErrors: false });
  const lineAt = (offset: number): number => opening + 1 + lineCounter.linePos(offset).line;
  if (deep !== undefined) refuse(lineAt(deep), TOO_DEEP);
  const [error] = matter.errors;
  if (error) refuse(lineAt(error.pos[0]), `The front matter is not valid YAML: ${error.message}.`);
  const pairs = isMap(matter.contents) ? matter.contents.items : [];
  const field = (key: string, limit: number): { text: string; line: number } => {
    const pair = pairs.find((candidate) => String(candidate.key).toLowerCase() === key);
    if (!pair || !isNode(pair.key)) return refuse(opening + 1, `The front matter needs a \`${key}\`.`);
    const line = lineAt(pair.key.range?.[0] ?? 0);
    const value: unknown = isNode(pair.value) ? pair.value.toJSON() : undefined;
    if (typeof value !== "string" || value.trim() === "")
      return refuse(line, `\`${key}\` must be text, and not empty.`);
    if (value.trim().length > limit) refuse(line, `\`${key}\` is longer than ${limit} characters.`);
    return { text: value.trim(), line };
  };
  const { text, line } = field("name", MAX_NAME);
  const name = text.normalize("NFC");
  if (!/^[\p{Ll}\p{Lo}\p{M}\p{N}]+(-[\p{Ll}\p{Lo}\p{M}\p{N}]+)*$/u.test(name))
    refuse(line, `The name "${name}" must be lowercase letters and digits, with single hyphens between them.`);
  const body = lines
    .slice(closing + 1)
    .join("\n")
    .trim();
  return { name, description: field("description", MAX_DESCRIPTION).text, body };
}

/**
 * Makes one top-level field of the front matter safe to parse, and keeps its number of lines. Published skills are
 * often not valid YAML. A field that Troupe ignores is blanked, whatever it holds. An unquoted description is quoted,
 * because YAML would refuse it at ": " and cut it short at " #".
 */
function asYaml(field: string): string {
  const [, key, value = ""] = /^([\w-]+) *:(.*)$/s.exec(field) ?? [];
  if (key === undefined || key.toLowerCase() === "name") return field;
  const lineBreaks = field.replace(/[^\n]/g, "");
  if (key.toLowerCase() !== "description") return lineBreaks;
  const text = value.replace(/\n#.*/g, "").trim();
  return /^([^"'>|[{#]|\[[^\]]*\]\s*\S)/.test(text)
    ? `${key}: ${JSON.stringify(text.replace(/\s*\n\s*/g, " "))}${lineBreaks}`
    : field;
}
