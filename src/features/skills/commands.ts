import { type CliCommand, command } from "../../http/command.ts";
import { table } from "../../http/terminal.ts";

export const skillCommands: readonly CliCommand[] = [
  command({
    usage: "skill <folders...>",
    summary: "Check skills, and print each one's name, version and description.",
    async run({ args, print }) {
      const { loadSkill } = await import("./skill.ts");
      const skills = args.folders.map(loadSkill).map((skill) => ({ ...skill, files: [...skill.files.keys()] }));
      const rows = skills.map(({ name, version, files, description }) => [
        name,
        version,
        files.length,
        description.slice(0, 70),
      ]);
      print(skills, table([["SKILL", "VERSION", "FILES", "DESCRIPTION"], ...rows]));
    },
  }),
];
