import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findProgram } from "../support/server-programs.ts";
import { CHART, render, run } from "./chart.ts";
import { workspace } from "./programs.ts";

const promtool = findProgram("promtool").command;
const monitoring = { podMonitor: true, alerts: true, dashboard: true, labels: { release: "prometheus" } };

async function checkRules(groups): Promise<string> {
  const { folder, close } = workspace();
  onTestFinished(close);
  writeFileSync(join(folder, "rules.json"), JSON.stringify({ groups }));
  return (await run(promtool, ["check", "rules", join(folder, "rules.json")])).stdout;
}

test("the alerts fire when they should, and not before", async () => {
  expect((await run(promtool, ["test", "rules", "test/deploy/alerts.test.yaml"])).stdout).toContain("SUCCESS");
});

test("Prometheus accepts the chart's rules, each of which keeps to the release's namespace and is in the runbook", async () => {
  const { metadata, spec } = (await render({ monitoring })).find("PrometheusRule", "alerts");

  expect(await checkRules(spec.groups)).toContain("SUCCESS");
  expect(metadata.labels.release).toBe("prometheus");
  for (const { alert, expr } of spec.groups[0].rules) {
    expect(expr).not.toMatch(/troupe_\w+\b(?!\{namespace="agents"\})/);
    expect(readFileSync("docs/runbook.md", "utf8")).toContain(alert);
  }
});

test("Prometheus accepts every query of the dashboard", async () => {
  const { metadata, data } = (await render({ monitoring })).find("ConfigMap", "dashboard");
  const queries = JSON.parse(data["troupe.json"]).panels.flatMap(({ targets }) => targets);
  const rules = queries.map(({ expr }, at) => ({ record: `q${at}`, expr: expr.replaceAll("$__rate_interval", "1m") }));

  expect(await checkRules([{ name: "dashboard", rules }])).toContain(`SUCCESS: ${queries.length} rules`);
  expect(metadata.labels.grafana_dashboard).toBe("1");
  expect(data["troupe.json"]).toBe(readFileSync(`${CHART}/files/dashboard.json`, "utf8"));
});

test("the pod monitor names the nodes' port", async () => {
  const { find, pod } = await render({ monitoring });

  expect(find("PodMonitor", "nodes").spec.podMetricsEndpoints[0].port).toBe(pod("workers").containers[0].ports[0].name);
});
