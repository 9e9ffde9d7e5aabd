import { isUtf8 } from "node:buffer";
import { extname, posix } from "node:path";
import { z } from "zod";
import { type ToolContext, ToolError, type Tools, tool } from "../../agent/tool.ts";
import { pageOf } from "../compaction/large-results.ts";
import type { Skill } from "./skill.ts";

const MAX_LISTED_FILES = 200;
const INTERPRETERS: Readonly<Record<string, string>> = {
  ".py": "python3",
  ".js": "node",
  ".mjs": "node",
  ".cjs": "node",
  ".sh": "bash",
  ".bash": "bash",
};

const skillName = z.string().describe("The skill's name.");
const filePath = z.string().describe("A path within the skill's folder.");

/** `skillFor` gives the version that this call is to use. */
export function skillTools(skillFor: (name: string, context: ToolContext) => Skill, pageChars: number): Tools {
  return {
    load_skill: tool({
      description: "Read a skill's instructions. Do this before a task that the skill's description fits.",
      input: z.object({ skill: skillName }),
      effect: "read",
      run({ skill }, context) {
        const { body, description, files } = skillFor(skill, context);
        const paths = [...files.keys()];
        const more = paths.length > MAX_LISTED_FILES ? ` and ${paths.length - MAX_LISTED_FILES} more` : "";
        const listing = `\n\nFiles of this skill: ${paths.slice(0, MAX_LISTED_FILES).join(", ")}${more}`;
        return (body || description) + (paths.length > 0 ? listing : "");
      },
    }),
    read_skill_file: tool({
      description: "Read one file of a skill.",
      input: z.object({ skill: skillName, path: filePath, offset: z.number().int().min(0).default(0) }),
      effect: "read",
      run({ skill, path, offset }, context) {
        const { bytes } = fileOf(skillFor(skill, context), path);
        if (!isUtf8(bytes)) throw new ToolError(`${path} is not text (${bytes.length} bytes). A script can use it.`);
        return pageOf(new TextDecoder().decode(bytes).replace(/\r\n/g, "\n"), offset, pageChars);
      },
    }),
    run_skill_script: tool({
      description: "Run one of a skill's scripts, from the skill's folder, in a sandbox with no network.",
      input: z.object({
        skill: skillName,
        path: filePath,
        args: z.array(z.string()).default([]),
        stdin: z.string().optional(),
      }),
      async run({ skill: name, path: given, args, stdin }, context) {
        const skill = skillFor(name, context);
        const { path } = fileOf(skill, given);
        const folder = `skills/${skill.name}`;
        const files = Object.fromEntries(
          [...skill.files].map(([own, bytes]) => [`${folder}/${own}`, isScript(own, bytes) ? unixText(bytes) : bytes]),
        );
        const interpreter = INTERPRETERS[extname(path).toLowerCase()];
        const launch = 'cd "$1" && chmod +x "$2" && shift 2 && exec "$@"';
        const command = [
          "sh",
          "-c",
          launch,
          "sh",
          folder,
          `./${path}`,
          ...(interpreter ? [interpreter] : []),
          `./${path}`,
          ...args,
        ];
        const { exitCode, stdout, stderr, exceeded } = await context.sandbox().exec({ command, stdin, files });
        return { exitCode, stdout, stderr, exceeded };
      },
    }),
  };
}

function fileOf({ name, files }: Skill, given: string): { path: string; bytes: Uint8Array } {
  const wanted = posix.normalize(given.replaceAll("\\", "/"));
  const path = files.has(wanted) ? wanted : [...files.keys()].find((own) => own.toLowerCase() === wanted.toLowerCase());
  if (path === undefined) throw new ToolError(`The skill "${name}" has no file "${given}".`);
  return { path, bytes: files.get(path) as Uint8Array };
}

function isScript(path: string, bytes: Uint8Array): boolean {
  const text = Object.hasOwn(INTERPRETERS, extname(path).toLowerCase()) || (bytes[0] === 0x23 && bytes[1] === 0x21);
  return text && isUtf8(bytes);
}

/** A shell trips over CRLF and a BOM. */
function unixText(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes).replace(/\r\n/g, "\n");
}
