import { table } from "../../http/terminal.ts";
import type { EvalReport } from "../../testing/evals/report.ts";
import type { EvalSuite } from "../../testing/evals/suite.ts";
import { type CliCommand, command } from "../command.ts";

export const evalCommands: readonly CliCommand[] = [
  command({
    usage: "eval <suite>",
    summary: "Run a module's cases on two variants of an agent, with real-world effects stubbed, and compare them.",
    options: { "--repeats <n>": "How often each case runs on each variant." },
    async run({ args, options, print }) {
      const suite = (await (await import("../app-module.ts")).importModule(args.suite)).default as
        | EvalSuite
        | undefined;
      if (!suite?.variants)
        throw new Error(`${args.suite} must have \`export default defineEval({ variants, cases })\`.`);
      const { runEval } = await import("../../testing/evals/report.ts");
      const report = await runEval(options.repeats ? { ...suite, repeats: Number(options.repeats) } : suite);
      print(report, renderReport(report));
    },
  }),
];

function renderReport({ variants, metrics, verdict }: EvalReport): string {
  const short = (value: number): number => Number(value.toPrecision(3));
  const rows = Object.entries(metrics).map(([metric, { means, difference, interval, p }]) => [
    metric,
    ...means.map(short),
    short(difference),
    interval?.map(short).join(" to ") ?? "unknown",
    short(p),
  ]);
  return `${table([["", ...variants, "DIFFERENCE", "95% INTERVAL", "P"], ...rows])}\n\n${verdict}`;
}
