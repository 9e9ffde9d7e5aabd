import { expect, test } from "vitest";
import { Findings } from "../../bench/report/findings.ts";
import { sizingText } from "../../bench/report/sizing.ts";
import { targetsTable } from "../../bench/report/targets.ts";

const events = (system, perSecond, more = {}) => ({
  system,
  workload: "events",
  callers: 256,
  perSecond,
  p50Ms: 1,
  p99Ms: 1,
  ...more,
});
const eventsRow = (entries) => targetsTable(new Findings(entries)).split("\n")[2];

test("a rate is judged against the fastest peer, whichever that is", () => {
  const peers = [events("restate", 100), events("dbos", 200)];
  expect(eventsRow([...peers, events("troupe-embedded", 600), events("troupe-cluster", 590)])).toContain(
    "3.00×, met | 2.95×, **missed**",
  );
});

test("a later result replaces an earlier one, and a failure withdraws it", () => {
  const entries = [
    events("restate", 100),
    events("troupe-embedded", 100),
    events("troupe-embedded", 500),
    events("troupe-cluster", 500),
  ];
  const failure = { system: "troupe-cluster", workload: "events", failure: "An event was lost" };
  expect(eventsRow([...entries, failure])).toContain("5.00×, goal met | not measured");
});

test("sizing follows from the measured costs, and gives no figure without them", () => {
  const measured = events("troupe-cluster", 1, {
    cpuUs: { node: 60, redis: 15, nats: 3 },
    facts: { storedBytesEach: 1000 },
  });
  const waiting = { ...measured, workload: "waiting", variant: "agent", facts: { storedBytesEach: 5000 } };
  const text = sizingText(new Findings([measured, waiting]));
  for (const part of ["10 of one core each", "| 3, at most", "500 GB, or 20 shards", "Redis saturates first"])
    expect(text).toContain(part);
  expect(sizingText(new Findings([measured]))).not.toMatch(/\d/);
});

test("a streamed turn's CPU is judged against Mastra's, by the bound of each mode", () => {
  const chat = (system, turnCpuMs, variant) => events(system, 1, { workload: "chat", variant, facts: { turnCpuMs } });
  const entries = [chat("mastra", 35), chat("troupe-embedded", 10, "AG-UI"), chat("troupe-cluster", 10, "AG-UI")];
  expect(targetsTable(new Findings(entries))).toContain("3.50×, **missed** | 3.50×, met");
});
