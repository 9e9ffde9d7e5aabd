import { type CliCommand, command } from "../command.ts";

export const checkCommands: readonly CliCommand[] = [
  command({
    usage: "check <app>",
    summary:
      "Tell which stored sessions this app could not load. It reads TROUPE_POSTGRES_URL or REDIS_URL, or else the embedded store.",
    async run({ args, print }) {
      const { checkCommand } = await import("../../features/checkpoints/check-command.ts");
      const { loadApp } = await import("../app-module.ts");
      const { report, text } = await checkCommand((await loadApp(args.app)).app);
      print(report, text);
      if (report.failed > 0) process.exitCode = 1;
    },
  }),
];
