import { ToolError } from "troupe-runtime";
import { defineEffect, defineSession, LIMITS } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, never } from "../support/latch.ts";
import { callRefund, lastSeen, refunds, summary } from "../support/refunds.ts";
import { stage } from "../support/stage.ts";

const ask = { type: "message", data: { text: "Refund 7" } };
const thenTalk = (request) => (request.messages.length === 1 ? callRefund("7") : "Noted.");

test.each([
  ["read", "failed"],
  ["once", "unknown"],
])("a %s tool that ignores its timeout frees its slot for the next", async (effect, state) => {
  // The timeout includes storing the start, which must not be what runs out.
  const tool = { effect, timeout: "1s", attempts: 1, run: never };
  const { s } = await refunds(thenTalk, tool, {}, { tuning: { capacity: 2 } });

  const views = await Promise.all([1, 2, 3, 4, 5].map((n) => s.as("customer", { session: `s${n}` }).ask(ask)));

  for (const view of views) expect(summary(view)).toContain(`toolCall ${state}`);
  await expect.poll(() => s.runtime.stats().running).toBe(0);
});

test("a tool that is running whenever its node dies is set aside after three deaths", async () => {
  let runs = 0;
  const run = () => {
    runs++;
    return never();
  };
  const { s, customer, model } = await refunds(thenTalk, { effect: "read", run }, {}, { tuning: { leaseMs: 400 } });
  await customer.send(ask);
  for (const count of [1, 2, 3]) {
    await expect.poll(async () => runs >= count || s.advance("1s").then(() => false)).toBe(true);
    await s.restart({ down: "2s" });
  }

  await customer.item("toolCall", "failed");
  await customer.settled();
  expect(lastSeen(model)).toContain("stopped 3 times");
  expect(runs).toBe(3);
});

test.each([
  ["too large", () => "x".repeat(LIMITS.resultBytes + 1)],
  ["a function", () => () => 1],
])("an action whose result is %s has succeeded, and is not unknown", async (_, run) => {
  const { customer } = await refunds(thenTalk, { run });

  expect(summary(await customer.ask(ask))).toContain("toolCall succeeded");
});

test.each([
  [
    "a generator",
    function* () {
      yield 1;
      yield 2;
    },
  ],
  [
    "an async generator",
    async function* () {
      yield 1;
      return 2;
    },
  ],
])("%s given as an effect is run to its end", async (_, run) => {
  const counter = defineSession({
    name: "counter",
    roles: { user: { sessions: "own", start: true } },
    state: z.object({ result: z.unknown().optional() }),
    events: { count: { from: ["user"] } },
    effects: { count: defineEffect({ input: z.undefined(), run }) },
    on: {
      count: (step) => void step.run("count"),
      "effect.settled": (step, { data }) => step.setState({ result: data.output }),
    },
    views: { user: ({ data }) => data.result },
  });

  expect((await (await stage(counter)).as("user").ask({ type: "count" })).view).toBe(2);
});

test("an idempotent tool that may have acted is unknown, not failed, when its later attempts do nothing", async () => {
  const keys: string[] = [];
  const run = (_, { idempotencyKey }) =>
    Promise.reject(
      keys.push(idempotencyKey) === 1 ? new Error("The socket closed.") : new ToolError("The bank is down."),
    );
  const { customer } = await refunds(thenTalk, { effect: "idempotent", attempts: 3, run });

  expect(summary(await customer.ask(ask))).toContain("toolCall unknown");
  expect(keys).toEqual(Array(3).fill(keys[0]));
});

test("a tenant whose tools hold every slot does not hold up another", async () => {
  const held = latch();
  let holding = 0;
  const run = (_, { address }) => (address.tenant === "noisy" ? held.pass(holding++) : "Done.");
  const { s } = await refunds(thenTalk, { run }, {}, { tuning: { capacity: 16 } });
  const noisy = Array.from({ length: 40 }, (_, n) => s.as("customer", { tenant: "noisy", session: `s${n}` }));
  await Promise.all(noisy.map((customer) => customer.send(ask)));
  await expect.poll(() => holding).toBe(16);

  expect(summary(await s.as("customer", { tenant: "quiet" }).ask(ask))).toContain("toolCall succeeded");

  expect(holding).toBe(16);
  held.open();
  for (const customer of noisy) await customer.item("toolCall", "succeeded");
});

test("a tenant's one call gets the next permit, ahead of another tenant's many", async () => {
  const order: string[] = [];
  const first = latch();
  const run = (_, { address }) => (order.push(address.tenant) === 1 ? first.pass() : "Done.");
  const { s } = await refunds(thenTalk, { run, limit: { concurrency: 1 } });
  for (let n = 0; n < 8; n++) await s.as("customer", { tenant: "noisy", session: `s${n}` }).send(ask);
  await first.reached;
  await s.as("customer", { tenant: "quiet" }).send(ask);
  await s.as("customer", { tenant: "quiet" }).item("toolCall");
  await expect.poll(() => s.runtime.stats().running).toBe(9);

  first.open();

  await expect.poll(() => order).toHaveLength(9);
  expect(order.indexOf("quiet")).toBe(1);
});
