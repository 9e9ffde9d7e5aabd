import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import type { ArchiveReport } from "./archive-sessions.ts";

export const archiveCommands: readonly CliCommand[] = [
  command({
    usage: "archive [agent] [session]",
    summary: "Move one session, or all that are idle, to the archive now.",
    options: { "--idle-for <time>": "The least time since the last event, such as 30d." },
    role: "operator",
    async run({ args: { agent, session }, options: { idleFor }, print, connect }) {
      if ((session === undefined) === (idleFor === undefined)) throw new Error("Name a session, or give --idle-for.");
      const client = await connect();
      const report = await (agent !== undefined && session !== undefined
        ? client.request<ArchiveReport>("POST", path`/v1/agents/${agent}/sessions/${session}/archive`)
        : client
            .fetch("POST", "/v1/archive", { body: { agent, idleFor } })
            .then((response) => response.json() as Promise<ArchiveReport>));
      print(report, `In the archive ${report.archived}, recent or busy ${report.kept}.`);
    },
  }),
];
