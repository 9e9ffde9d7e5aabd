import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { documentSchema } from "../../../src/app/builder/document.ts";
import { readDocument, writeDocument } from "../../../src/app/builder/source.ts";

const SOURCE = readFileSync("test/app/builder/helpdesk.yaml", "utf8");
const HEAD = "name: a\nmodel: m\ninstructions: i\n";
const read = (source: string) => readDocument({ source, file: "a.yaml" });

test("line ends, a byte order mark, a blank setting and JSON make no difference", () => {
  const document = read(SOURCE);
  expect(document.instructions).toBe("Help with orders.\nOpen a ticket when you cannot.\n");
  const json = JSON.stringify(document, null, "\t");
  for (const text of [
    `\uFEFF${SOURCE}`,
    SOURCE.replaceAll("\n", "\r\n"),
    SOURCE.replaceAll("\n", "\r"),
    `\uFEFF${json}`,
    `${SOURCE}skills:`,
  ])
    expect(read(text)).toEqual(document);
  expect(z.fromJSONSchema(documentSchema()).safeParse(document).error).toBeUndefined();
});

test.for([
  [`${HEAD}tool: [a]`, "a.yaml:4:1: tool: There is no such setting."],
  [`${HEAD}tools:\n  - a\n  - 3`, "a.yaml:6:5: tools.1: Invalid input: expected string"],
  ["name: a\nmodel: m", "a.yaml:1:1: instructions: It needs a value."],
  [`${HEAD}approvals:\n  refund:`, "a.yaml:5:3: approvals.refund: It needs a value."],
  [`\`\`\`yaml\n${HEAD}\`\`\``, "a.yaml:1:1: Remove the Markdown fence."],
  [HEAD.replace(" ", "\u00A0"), "a.yaml:1:1: This line has a no-break space"],
  [`${HEAD}model: n`, 'a.yaml:4:1: "model" is given twice.'],
  [`${HEAD}---\n${HEAD}`, "a.yaml:4:1: A file holds one definition."],
  [`${HEAD}description: !!js/function f`, "a.yaml:4:14: Unresolved tag"],
  [`${HEAD}tools: &a [*a]`, "a.yaml:4:12: *a must name an anchor"],
  [`${HEAD}tools: [a`, "a.yaml:4:"],
  [`${HEAD}items:\n  constructor: {}`, "a.yaml:5:3: items.constructor: This name is reserved."],
  ["name: a\nmodel: m\ninstructions: Post in #general daily.", "YAML takes the # here for a comment"],
  [`${HEAD}description: #1 helper`, "YAML takes the # here for a comment"],
  [`${HEAD}description: Caf\uFFFD`, "a.yaml:4:17: A character was lost here."],
  ["", "a.yaml:1:1: A definition is a mapping"],
])("a fault names its file, line and cause: %j", ([source, message]) => {
  expect(() => read(source)).toThrow(message);
});

test("a # in quotes, in a block or on a line of its own cuts nothing", () => {
  const text = 'name: a # its name\nmodel: m\n# Why.\ninstructions: |\n  Post in #general.\ndescription: "Our #1"';
  expect(read(text)).toMatchObject({ name: "a", instructions: "Post in #general.\n", description: "Our #1" });
});

test("aliases work, within a bound on their number and on what they expand to", () => {
  expect(read(`${HEAD}tools: &t [a]\nskills: *t`).skills).toEqual(["a"]);
  const levels = Array.from({ length: 9 }, (_, at) => `l${at + 1}: &l${at + 1} [${Array(9).fill(`*l${at}`)}]`);
  expect(() => read(`l0: &l0 [a]\n${levels.join("\n")}`)).toThrow(/alias/);
  expect(() => read(`a: &a b\nc: [${Array(101).fill("*a")}]`)).toThrow("100 aliases");
  expect(() => read(`a: &a ${"b".repeat(60_000)}\nc: [*a, *a]`)).toThrow("larger than 128 KiB");
  expect(() => read("#".repeat(200_000))).toThrow("larger than 128 KiB");
});

const lists = (depth, inner = "") => "[".repeat(depth) + inner + "]".repeat(depth);
const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at)).join("\n");

test.each([
  ["brackets", `${HEAD}tools: ${lists(20_000)}`, "a.yaml:4:72: "],
  ["brackets that never close", `${HEAD}tools: ${"[".repeat(100_000)}`, "a.yaml:4:"],
  ["JSON", `${'{"a":'.repeat(20_000)}1${"}".repeat(20_000)}`, "a.yaml:1:"],
  ["dashes", `a:\n${"- ".repeat(50_000)}b\nc: d`, "a.yaml:2:"],
  ["keys", `${"? ".repeat(50_000)}b`, "a.yaml:1:"],
  ["indentation", lines(400, (at) => `${" ".repeat(at)}a:`), "a.yaml:6"],
  ["aliases", `a0: &a0 b\n${lines(5, (at) => `a${at + 1}: &a${at + 1} ${lists(60, `*a${at}`)}`)}`, "a.yaml"],
])("nesting past 64 levels, by %s, is refused with that cause", (_, source, place) => {
  expect(() => read(source)).toThrow(new RegExp(`^${place}.*It may be nested at most 64 levels deep`));
});

test("nesting within the limit is left to the schema, and data is held to the same limit as text", () => {
  expect(() => read(`${HEAD}tools: ${lists(63, "a")}`)).toThrow("tools.0: Invalid input");
  expect(() => readDocument({ document: { tools: JSON.parse(lists(50_000)) } })).toThrow("64 levels");
});

test("an exported definition reads back the same, whatever its text", () => {
  const unit = fc.oneof(
    fc.constantFrom(..."\n\r\t :#-\"'\\", "\uFEFF", "\u0085"),
    fc.string({ unit: "binary", maxLength: 2 }),
  );
  const text = fc.string({ unit, maxLength: 60 });
  fc.assert(
    fc.property(text, text, fc.constantFrom("yaml", "json"), (description, rest, format) => {
      const document = { name: "no", description, model: "1.0", instructions: `${rest}.${description}` };
      expect(read(writeDocument(document, format))).toEqual(document);
    }),
    { seed: 8, numRuns: 500 },
  );
});
