import { defineItem, defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

const address = { tenant: "default", agent: "desk", session: "test" };
const roles = { user: { sessions: "own", start: true } };

const desk = (options) =>
  defineSession({
    name: "desk",
    roles,
    state: z.object({ rule: z.string().default("old"), paused: z.boolean().default(false) }),
    views: { user: ({ data }) => data },
    ...options,
  });

test("onWake is stored only when it changes something", async () => {
  const under = (rule) => desk({ onWake: (step) => void (step.state.rule !== rule && step.setState({ rule })) });
  const staged = await stage(under("old"));
  await staged.as("user").start();
  await staged.restart();
  expect((await staged.as("user").view()).seq).toBe(1);
  for (const _ of [1, 2]) {
    await staged.restart({ app: under("new") });
    expect(await staged.as("user").view()).toMatchObject({ seq: 2, view: { rule: "new" } });
  }
});

test("an onWake that throws is one failed event, however often the session wakes", async () => {
  const staged = await stage(desk());
  await staged.as("user").start();
  for (const _ of [1, 2]) {
    await staged.restart({ app: desk({ onWake: (step) => step.state.missing.field }) });
    expect((await staged.as("user").view()).seq).toBe(2);
  }
  await staged.restart({ app: desk({ onWake: (step) => void (step.seq === 3 && step.setState({ rule: "new" })) }) });
  await staged.as("operator").send({ type: "retryEvent", data: { seq: 2 } });
  expect((await staged.as("user").view()).view.rule).toBe("new");
});

test("an effect that the session holds starts only once it is let go, also across a restart", async () => {
  let paid = 0;
  const pausing = desk({
    events: { pause: { from: ["user"], data: z.boolean() }, pay: { from: ["user"] } },
    effects: { pay: { run: () => void paid++ } },
    on: { pause: (step, { data }) => step.setState({ paused: data }), pay: (step) => void step.run("pay") },
    holdsStart: ({ data }) => data.paused,
  });
  const staged = await stage(pausing);
  await staged.as("user").send({ type: "pause", data: true });
  expect((await staged.as("user").ask({ type: "pay" })).settled).toBeUndefined();
  await staged.restart({ down: "1h" });
  await staged.as("user").settled();
  expect(paid).toBe(0);
  await staged.as("user").ask({ type: "pause", data: false });
  expect(paid).toBe(1);
});

test("an operator gets an unknown outcome's key and reference, and a second is told who resolved it", async () => {
  let key = "";
  const pay = {
    reference: ({ order }) => `order ${order}`,
    run(_, { idempotencyKey }) {
      key = idempotencyKey;
      throw new Error("The line dropped, with card 4821 on it.");
    },
  };
  const staged = await stage(desk({ effects: { pay }, onStart: (step) => void step.run("pay", { order: 7 }) }));
  await staged.as("user").start();
  await staged.as("user").settled();
  const [olga, otto] = ["olga", "otto"].map((sub) => staged.as("operator", { sub }));
  const { entries } = await staged.runtime.list(olga.caller, "attention");
  expect(entries).toMatchObject([{ summary: { need: "unknown", key, failure: "error", reference: "order 7" } }]);
  await olga.send({ type: "resolve", data: { outcome: "succeeded" } });
  await expect(otto.send({ type: "resolve", data: { outcome: "failed" } })).rejects.toMatchObject({
    status: 409,
    details: { by: "olga", outcome: "succeeded" },
  });
});

test("the app's own code can find the sessions in a list across tenants, and read their open items", async () => {
  const task = defineItem({
    kind: "task",
    data: z.object({ title: z.string() }),
    machine: (chart) => chart({ initial: "open", states: { open: {} } }),
    index: () => [{ list: "inbox", audience: ["user"] }],
  });
  const staged = await stage(desk({ items: [task], onStart: (step) => void step.add(task.create({ title: "Pay" })) }));
  const tenants = ["a b", "a-b", "a", "a0", "default"];
  for (const tenant of tenants) await staged.as("user", { tenant }).start();
  const found = [];
  for await (const { tenant } of staged.runtime.admin.listedIn("inbox")) found.push(tenant);
  expect(found).toEqual(tenants);
  expect(await staged.runtime.admin.peek(address, { open: "task" })).toMatchObject({
    items: [{ id: "i1", state: "open", data: { title: "Pay" } }],
    unapplied: [],
  });
});
