import { join } from "node:path";
import fc from "fast-check";
import { DefinitionError, loadSkill } from "troupe-runtime";
import { expect, test } from "vitest";
import { parseSkillFile } from "../../../src/features/skills/skill-file.ts";
import { folderOf } from "../../support/skills-and-mcp.ts";

const clean =
  "---\nname: café-2\ndescription: >\n  Sums up\n  a day.\nlicense: MIT\nmetadata:\n  version: 1.0\n---\n# Steps\n\n---\n\nOne.\n";

test.each([
  ["CRLF", "SKILL.md", clean.replaceAll("\n", "\r\n")],
  ["CR", "SKILL.md", clean.replaceAll("\n", "\r")],
  ["a BOM", "SKILL.md", `\uFEFF${clean}`],
  ["a no-break space", "SKILL.md", clean.replace("name: ", "name:\u00A0")],
  ["leading blank lines", "SKILL.md", `\n\n${clean}`],
  ["a decomposed accent", "SKILL.md", clean.normalize("NFD")],
  ["another letter case", "skill.MD", clean.replace("name:", "Name:")],
])("a skill with %s loads like a clean one, to the version", (_, file, text) => {
  const expected = loadSkill(folderOf({ "SKILL.md": clean }));
  expect(expected).toMatchObject({ name: "café-2", description: "Sums up a day.", body: "# Steps\n\n---\n\nOne." });
  expect(loadSkill(folderOf({ [file]: text }))).toEqual(expected);
});

test.each([
  ["description: Use when: asked.", "Use when: asked."],
  ["description: Post to #general,\n  and stop.\n# A comment.", "Post to #general, and stop."],
  ["description: [Beta] `tidy` a report.", "[Beta] `tidy` a report."],
  ["usage: [file] [style]\ndescription: 'It''s quoted.' # A comment.\nhooks:\n\t- a: b: c", "It's quoted."],
])("the front matter %j loads with its whole description", (fields, description) => {
  expect(parseSkillFile("f", Buffer.from(`---\n${fields}\nname: a\n---\n`))).toMatchObject({ name: "a", description });
});

test("a change to any file is a new version", () => {
  const versions = ["a", "b"].map((text) => loadSkill(folderOf({ "SKILL.md": clean, "x/y.txt": text })).version);
  expect(versions[0]).not.toBe(versions[1]);
});

test.each<[string | Uint8Array, string]>([
  ["", "1: A skill starts with"],
  ["# Title\n", "1: A skill starts with"],
  ["---\nname: a\n", "1: The front matter that starts here has no closing"],
  ["---\nname: a\n---\n", "1: The front matter needs a `description`"],
  ["---\ndescription: b\nname: Not Valid\n---\n", '3: The name "Not Valid"'],
  ["---\nname: a\ndescription:\n---\n", "3: `description` must be text"],
  ["---\nname: a\ndescription: [b]\n---\n", "3: `description` must be text"],
  ['---\r\nname: a\r\ndescription: "Use" when asked\r\n---\r\n', "3: The front matter is not valid YAML"],
  ["---\nname: a\nname: b\ndescription: c\n---\n", "3: The front matter is not valid YAML"],
  ["---\nname: a\n\u001b[1mdescription: b\n---\n", "3: The front matter has a control character"],
  [Buffer.from("---\nname: a\ndescription: café\n---\n", "latin1"), "3: This is not UTF-8"],
])("the invalid skill %j is refused with its file and line", (text, message) => {
  const folder = folderOf({ "SKILL.md": text });
  expect(() => loadSkill(folder)).toThrow(`${join(folder, "SKILL.md")}:${message}`);
});

test("any front matter either loads or is refused with a line", () => {
  const piece = fc.constantFrom(
    "name: a",
    "description: b",
    "description: *x",
    "x: &x y",
    "? [",
    "\t",
    "- c",
    ": ",
    "...",
    '"',
    "name: !!int 3",
    "%YAML 9",
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 6 }), (lines) => {
      try {
        expect(parseSkillFile("f", Buffer.from(`---\n${lines.join("\n")}\n---\n`)).name).toBeTruthy();
      } catch (error) {
        expect(error).toBeInstanceOf(DefinitionError);
        expect((error as Error).message).toMatch(/^f:[1-8]: /);
      }
    }),
    { seed: 1, numRuns: 1_000 },
  );
});
