import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { benchPath } from "../machine/programs.ts";
import { readEntries } from "../results.ts";
import { chart } from "./chart.ts";
import {
  casesTable,
  chatTable,
  costTable,
  hardwareText,
  scaleOutTable,
  setupsTable,
  throughputTable,
} from "./figures.ts";
import { Findings } from "./findings.ts";
import { sizingText } from "./sizing.ts";
import { targetsTable } from "./targets.ts";

function failuresText({ failures }: Findings): string {
  return [...failures]
    .map(([job, failure]) => `\n\n${job} failed: \`${failure.split("\n")[0]?.slice(0, 200)}\``)
    .join("");
}

function figuresText(findings: Findings): string {
  return [
    "![Events and turns per second, by system](performance.svg)",
    hardwareText(findings),
    "### Targets",
    targetsTable(findings) + failuresText(findings),
    "### Streamed turns",
    chatTable(findings),
    "### Events",
    throughputTable(findings, "events"),
    "### Turns",
    throughputTable(findings, "turns"),
    "### Cost by process, at 256 callers",
    costTable(findings),
    "### The other workloads",
    casesTable(findings),
    "### Work per event as the cluster grows",
    scaleOutTable(findings),
    "### Versions and durability",
    setupsTable(findings),
  ].join("\n\n");
}

/** Replaces what stands between `<!-- name -->` and `<!-- /name -->`. */
function fill(page: string, name: string, text: string): string {
  const section = new RegExp(`<!-- ${name} -->.*<!-- /${name} -->`, "s");
  if (!section.test(page)) throw new Error(`docs/performance.md has no <!-- ${name} --> section.`);
  return page.replace(section, () => `<!-- ${name} -->\n\n${text}\n\n<!-- /${name} -->`);
}

/** Prints the targets, and publishes the results: the docs page, its chart, and the raw figures behind them. */
export function report(resultsPath: string): void {
  if (!existsSync(resultsPath)) throw new Error(`There are no results at ${resultsPath}. Run the benchmark first.`);
  const findings = new Findings(readEntries(resultsPath));
  const pagePath = benchPath("../docs/performance.md");
  const page = fill(readFileSync(pagePath, "utf8"), "figures", figuresText(findings));
  writeFileSync(pagePath, fill(page, "sizing", sizingText(findings)));
  writeFileSync(benchPath("../docs/performance.svg"), chart(findings));
  mkdirSync(benchPath("results"), { recursive: true });
  copyFileSync(resultsPath, benchPath("results/published.jsonl"));
  console.log(targetsTable(findings) + failuresText(findings));
}
