import { type CliCommand, command } from "../../http/command.ts";
import { table } from "../../http/terminal.ts";
import type { Explanation } from "./fact.ts";
import { storyOf } from "./story.ts";

export const factCommands: readonly CliCommand[] = [
  command({
    usage: "explain <id>",
    summary: "Show what led to a fact and what followed from it. An id is agent/session/id.",
    options: {
      "--direction <way>": "causes, effects or both (the default).",
      "--limit <n>": "The most facts in each direction. The default is 100.",
    },
    role: "auditor",
    async run({ args: { id }, options: { direction, limit }, print, connect }) {
      const query = { id, direction, limit };
      const explanation = await (await connect()).request<Explanation>("GET", "/v1/explain", { query });
      const { more, missing } = explanation;
      const notes = [
        ...(more.length > 0 ? [`The chain goes on from: ${more.join(" ")}`] : []),
        ...(missing.length > 0 ? [`No longer stored: ${missing.join(" ")}`] : []),
      ];
      print(explanation, [table(storyOf(explanation)), ...notes].join("\n"));
    },
  }),
];
