import { setMaxListeners } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Account } from "../../../src/features/budgets/account.ts";
import { applyDraw, ledger as ledgerSchema } from "../../../src/features/budgets/draws.ts";
import { Problem } from "../../../src/machines/problem.ts";

const settleDown = () => new Promise(setImmediate);
const node = fc.nat(2);
const action = fc.oneof(
  { weight: 5, arbitrary: fc.record({ call: node, tokens: fc.integer({ min: 1, max: 40 }) }) },
  { weight: 5, arbitrary: fc.record({ end: fc.nat(), part: fc.nat(10) }) },
  { weight: 2, arbitrary: fc.record({ waitMs: fc.constantFrom(100, 2_500, 12_000) }) },
  { weight: 1, arbitrary: fc.record({ cut: node, losesReplies: fc.boolean() }) },
  { weight: 1, arbitrary: fc.record({ waitMs: fc.constant(70_000) }) },
);

test("nodes that are cut off, lose replies and outstay their allotments never overspend, and end with the exact total", async () => {
  const check = async (limit: number, actions) => {
    const limits = { tokens: limit };
    let [now, used, ledger] = [0, 0, ledgerSchema.parse({})];
    const timers = new Set<{ at: number; task: () => void }>();
    const clock = {
      now: () => now,
      soon: setImmediate,
      after(delayMs, task) {
        const timer = { at: now + delayMs, task };
        timers.add(timer);
        return () => void timers.delete(timer);
      },
    };
    const pass = async (waitMs) => {
      now += waitMs;
      for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.task();
      await settleDown();
    };
    const cuts = new Map<number, boolean>();
    const idle = new Set<number>();
    const accounts = [0, 1, 2].map((at) => {
      const replies = new Map();
      const holder = `node${at}.0`;
      const send = async (report, serial) => {
        if (cuts.get(at) !== false && !replies.has(serial)) {
          const result = applyDraw(ledger, { ...report, of: "a test", limits, holder }, now);
          ledger = result.ledger;
          replies.set(serial, { ...result.drawn, round: 0 });
        }
        if (cuts.has(at)) throw new Problem("unavailable", "The network is down.");
        return replies.get(serial);
      };
      return new Account({ clock, holder, send, closing: () => false, unused: () => idle.add(at) });
    });
    const running = [];
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const end = ({ account, worst }, part) => {
      const tokens = Math.ceil((worst.tokens * part) / 10);
      used += tokens;
      void account.settle(worst, { ...worst, tokens });
    };

    for (const step of actions) {
      if ("call" in step && !idle.has(step.call)) {
        const [account, worst] = [accounts[step.call], { tokens: step.tokens, money: 0, turns: 1 }];
        Promise.resolve(account.reserve(worst, stop.signal)).then(
          (refusal) => refusal || running.push({ account, worst }),
          () => {},
        );
      }
      if ("end" in step && running.length > 0) end(running.splice(step.end % running.length, 1)[0], step.part);
      if ("cut" in step && !cuts.delete(step.cut)) cuts.set(step.cut, step.losesReplies);
      await pass(step.waitMs ?? 0);
      expect(running.reduce((all, { worst }) => all + worst.tokens, used)).toBeLessThanOrEqual(limit);
    }

    stop.abort();
    cuts.clear();
    for (const call of running) end(call, 10);
    for (let round = 0; round < 4; round++) await pass(11_000);
    expect([ledger.spent.tokens, ledger.held]).toEqual([used, {}]);
  };
  const runs = fc.asyncProperty(
    fc.constantFrom(60, 300, 3_000),
    fc.array(action, { minLength: 40, maxLength: 120 }),
    check,
  );
  await fc.assert(runs, { seed: 1, numRuns: 200 });
});
