import { type CliCommand, command } from "../../http/command.ts";
import type { RetentionReport } from "./sweep.ts";

export const retentionCommands: readonly CliCommand[] = [
  command({
    usage: "retention",
    summary: "Count the finished sessions whose retention has run out, or delete them now.",
    options: { "--yes": "Delete them, without waiting for the nodes to do so." },
    role: "operator",
    async run({ options: { yes }, print, connect }) {
      const response = await (await connect()).fetch("POST", "/v1/retention", { body: { dryRun: !yes } });
      const report = (await response.json()) as RetentionReport;
      const { deleted, held, failed } = report;
      print(report, `${yes ? "Deleted" : "Due"} ${deleted}, under a legal hold ${held}, failed ${failed}.`);
      if (failed > 0) process.exitCode = 1;
    },
  }),
];
