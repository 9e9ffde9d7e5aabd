import { expect, test } from "vitest";
import { auditRuns } from "./run-audit.ts";

const [approve, changed] = ["approve", "changed"].map((type) => ({ event: { type } }));
const call = (tool, value, started?) => ({
  event: { type: "effect" },
  items: [{ id: "i1", kind: "toolCall", value, data: { tool, input: { id: "a" }, started } }],
});
const paid = [call("pay", "running", true), call("pay", "succeeded", true)];
const tick = (at) => ({
  event: { type: "work.assigned", data: { trigger: { scheduledFor: new Date(at).toISOString() } } },
});

function broken({ journal = [], ledger = [], state = "idle", to = 0 }) {
  const runs = [{ agent: "desk", session: "s", state, journal }];
  const { violations } = auditRuns({ runs, ledger, ticks: { everyMs: 10, from: 0, to } });
  return Object.keys(violations).filter((promise) => violations[promise].length > 0);
}

test("the audit of runs passes a fact that came after the start", () => {
  const journal = [tick(5), tick(15), approve, paid[0], changed, paid[1]];
  expect(broken({ journal, ledger: ["a k"], to: 20 })).toEqual([]);
});

test.each([
  ["startedAfterItsFact", { journal: [approve, changed, ...paid], ledger: ["a k"] }],
  ["startedAfterItsFact", { journal: [approve, paid[0], changed, call("pay", "running"), ...paid], ledger: ["a k"] }],
  ["startedUnapproved", { journal: paid, ledger: ["a k"] }],
  ["deniedButRan", { journal: [call("wire", "failed")], ledger: ["a k"] }],
  ["toolRanTwice", { journal: [approve, ...paid], ledger: ["a k", "a k"] }],
  ["toolRanTwice", { journal: [call("file", "succeeded")], ledger: ["a k", "a other"] }],
  ["toolLedgerDisagrees", { journal: [approve, ...paid] }],
  ["toolLedgerDisagrees", { journal: [call("pay", "cancelled")], ledger: ["a k"] }],
  ["toolLedgerDisagrees", { ledger: ["a k"] }],
  ["occurrenceRepeated", { journal: [tick(5), tick(5)], to: 10 }],
  ["occurrenceMissed", { journal: [tick(5), tick(25)], to: 30 }],
  ["occurrenceMissed", { journal: [tick(5)], to: 30 }],
  ["runStuck", { state: "thinking" }],
  ["runStuck", { journal: [call("pay", "awaitingApproval")] }],
])("the audit of runs finds a history with %s (%#)", (promise, history) => {
  expect(broken(history)).toEqual([promise]);
});
