import { expect, test } from "vitest";
import { audit } from "./audit.ts";

const add = (id) => ({ event: { type: "add", data: { id } } });
const job = (id, work, value) => ({ event: { type: "effect" }, items: [{ kind: "job", data: { id, work }, value }] });

function broken({ entries = [], told = [], ledger = [], count = undefined }) {
  const journal = entries.map((entry, at) => ({ ...entry, seq: at + 1 }));
  const stored = { journal, count: count ?? journal.filter(({ event }) => event.type === "add").length };
  const { violations } = audit({ acknowledged: told, sessions: new Map([["s", stored]]), ledger });
  return Object.keys(violations).filter((promise) => violations[promise].length > 0);
}

test("the audit passes a clean history", () => {
  const entries = [add("a:1"), job("a:1", "idempotent", "done"), add("a:2"), job("a:2", "once", "unknown")];
  expect(broken({ entries, told: [{ id: "a:2", seq: 3, work: "once" }], ledger: ["a:1 k", "a:1 k"] })).toEqual([]);
});

test.each([
  ["lost", { told: [{ id: "a:1" }] }],
  ["lost", { entries: [add("a:1")], told: [{ id: "a:1", seq: 2 }] }],
  ["appliedTwice", { entries: [add("a:1"), add("a:1")] }],
  ["appliedTwice", { entries: [add("a:1")], count: 2 }],
  ["outOfOrder", { entries: [add("a:2"), add("a:1")] }],
  ["onceStartedTwice", { entries: [job("a:1", "once", "done")], ledger: ["a:1 k", "a:1 k"] }],
  ["keyChanged", { entries: [job("a:1", "idempotent", "done")], ledger: ["a:1 k", "a:1 other"] }],
  ["ledgerDisagrees", { entries: [job("a:1", "once", "done")] }],
  ["ledgerDisagrees", { entries: [job("a:1", "once", "failed")], ledger: ["a:1 k"] }],
  ["ledgerDisagrees", { ledger: ["a:1 k"] }],
  ["stuck", { entries: [job("a:1", "timer", "sleeping")] }],
  ["stuck", { entries: [add("a:1")], told: [{ id: "a:1", work: "relay" }] }],
])("the audit finds a history that is %s (%#)", (promise, history) => {
  expect(broken(history)).toEqual([promise]);
});
