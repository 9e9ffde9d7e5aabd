import { type CliCommand, command, numberArgument } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";
import type { Amounts, BudgetRow } from "./limits.ts";

const PAGING = { "--cursor <cursor>": "Go on from an earlier page." } as const;

function paged(header: string[], rows: (string | number)[][], next: string | undefined, none: string): string {
  return (rows.length > 0 ? table([header, ...rows]) : none) + (next ? `\nMore: --cursor ${next}` : "");
}

function usedOf({ limits, added, spent }: BudgetRow): string {
  const measures = Object.entries(limits) as [keyof Amounts, number][];
  return measures.map(([name, limit]) => `${+spent[name].toFixed(4)} of ${limit + added[name]} ${name}`).join(", ");
}

export const budgetCommands: readonly CliCommand[] = [
  command({
    usage: "budgets list",
    summary: "List budgets and what is spent of them.",
    options: PAGING,
    role: "operator",
    async run({ options: { cursor }, print, connect }) {
      const page = (await (await connect()).request("GET", "/v1/budgets", { query: { cursor } })) as {
        budgets: BudgetRow[];
        next?: string;
      };
      const rows = page.budgets.map((it) => [it.id, it.state, usedOf(it), it.paused]);
      print(page, paged(["BUDGET", "STATE", "SPENT", "PAUSED RUNS"], rows, page.next, "No budgets."));
    },
  }),
  command({
    usage: "budgets top-up <id>",
    summary: "Add to a budget, which resumes the runs that wait for it.",
    options: { "--tokens <n>": "Tokens to add.", "--money <amount>": "Money to add.", "--turns <n>": "Turns to add." },
    role: "operator",
    async run({ args, options: { tokens, money, turns }, print, connect }) {
      const given = Object.entries({ tokens, money, turns }).filter(([, text]) => text !== undefined);
      const body = Object.fromEntries(given.map(([name, text]) => [name, numberArgument(`--${name}`, text)]));
      print(await (await connect()).request("POST", path`/v1/budgets/${args.id}/top-up`, { body }), "Topped up.");
    },
  }),
];
