import { defineAgent } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { orders } from "../features/checkpoints/orders.ts";
import { shop } from "../features/checkpoints/shop.ts";
import { never } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

const place = { type: "place" };
const accept = (item) => ({ type: "accept", item });
const attention = async (s) => (await s.runtime.list(s.as("operator").caller, "attention")).entries;

async function desk(options = {}) {
  const s = await stage(orders(1, options), { tuning: { leaseMs: 300 } });
  await s.as("clerk").send(place);
  return { s, clerk: s.as("clerk") };
}

test("open items, closed items, history and state are all migrated, once, however often they are loaded", async () => {
  const { s, clerk } = await desk();
  await clerk.send(place);
  await clerk.ask(accept("i1"));
  for (let placed = 2; placed < 5; placed++) {
    await s.restart({ app: orders(2) });
    const { view, items } = await clerk.view();
    expect(view).toEqual({ placed });
    expect(items.slice(0, 2)).toMatchObject([
      { state: "shipped", view: { cents: 500 } },
      { state: "inReview", view: { cents: 500 }, can: ["accept"] },
    ]);
    await clerk.send(place);
  }
  expect((await s.as("auditor").view({ at: 1, as: "clerk" })).items).toMatchObject([
    { state: "inReview", view: { cents: 500 } },
  ]);
  expect((await clerk.ask(accept("i2"))).items[1].state).toBe("shipped");
});

test.each([
  ["its state is renamed", orders(2), "inReview"],
  ["its delay is edited", orders(1, { lapse: "9d" }), "waiting"],
])("a deadline keeps its time when %s", async (_, app, state) => {
  const { s, clerk } = await desk();
  await s.restart({ app, down: "2d" });
  await clerk.item("order", state);
  await s.advance("25h");
  expect((await clerk.item("order", "lapsed")).id).toBe("i1");
});

test("an action that version 1 began is not repeated, and its outcome reaches the renamed state", async () => {
  let shipped = 0;
  const { s, clerk } = await desk({ ship: () => ++shipped && never() });
  await clerk.send(accept("i1"));
  await expect.poll(() => shipped).toBe(1);
  await s.restart({ app: orders(2, { ship: () => ++shipped }) });
  await s.as("operator").until(({ items }) => items[0].can.includes("resolve"));
  await s.as("operator").send({ type: "resolve", item: "i1", data: { outcome: "succeeded" } });
  await clerk.item("order", "shipped");
  expect(shipped).toBe(1);
});

test.each([
  ["a state is renamed with no migration", { item: { migrations: { 2: () => ({ data: { cents: 1 } }) } } }],
  ["a migration throws", { item: { migrations: { 2: () => JSON.parse("{") } } }],
  ["a migration's result does not fit", { item: { migrations: { 2: () => ({ state: "inReview", data: {} }) } } }],
  ["a deadline can no longer be placed", { lapse: "9d" }],
  ["the kind of an open item is gone", { session: { items: [] } }],
])("when %s, the session is set aside intact, and goes on once the code is fixed", async (_, fault) => {
  const { s, clerk } = await desk();
  const address = { tenant: "default", agent: "desk", session: "test" };
  const before = await s.runtime.admin.dump(address);
  await s.restart({ app: orders(2, fault) });
  await expect(clerk.send(place)).rejects.toMatchObject({ code: "set_aside" });
  expect(await attention(s)).toMatchObject([{ session: "test", summary: { need: "setAside" } }]);
  await s.as("clerk", { session: "new" }).start();
  await s.runtime.enqueue(clerk.caller, address, accept("i1"), { key: "waits" });
  expect((await s.runtime.admin.dump(address)).journal).toEqual(before.journal);

  await s.restart({ app: orders(2), down: "1m" });
  await expect.poll(() => attention(s)).toEqual([]);
  await clerk.item("order", "shipped");
});

test("old code neither reads nor changes what newer code wrote, and runs what it only looked at", async () => {
  const { s, clerk } = await desk();
  const untouched = s.as("clerk", { session: "untouched" });
  await untouched.send(place);
  await s.restart({ app: orders(2) });
  await clerk.send(place);
  await untouched.view();
  await s.restart({ app: orders(1) });
  for (const request of [() => clerk.send(place), () => clerk.view()])
    await expect(request()).rejects.toMatchObject({ code: "newer_version", status: 503 });
  expect(await attention(s)).toEqual([]);
  expect((await untouched.view()).items).toMatchObject([{ state: "waiting", view: { euros: 5 } }]);
  await s.advance("4d");
  await s.restart({ app: orders(2), down: "1m" });
  expect((await clerk.view()).items.map(({ state }) => state)).toEqual(["lapsed", "lapsed"]);
});

test("old code leaves a session alone when only an item kind is newer, even with no such item open", async () => {
  const s = await stage(orders(2, { session: { version: 1 } }));
  await s.as("clerk").send(place);
  await s.as("clerk").ask(accept("i1"));
  await s.restart({ app: orders(1) });
  await expect(s.as("clerk").send(place)).rejects.toMatchObject({ code: "newer_version" });
});

test("an agent's migrations run in order and leave its pending approval alone", async () => {
  const s = await stage(shop({ agent: { state: z.object({ name: z.string().default("Ada Example") }) } }).app);
  await s.as("customer").say("Refund 7");
  const { app, paid } = shop({
    agent: {
      version: 4,
      state: z.object({ initials: z.string().default(""), vip: z.boolean().default(false) }),
      migrations: {
        2: ({ name }) => ({ words: name.split(" ") }),
        4: ({ words }) => ({ initials: words.map(([first]) => first).join("") }),
      },
      views: { manager: ({ state }) => state },
    },
  });
  await s.restart({ app });
  const view = await s.as("manager").ask({ type: "approve", item: (await s.as("manager").item("approval")).id });
  expect(view).toMatchObject({ state: "idle", view: { state: { initials: "AE", vip: false } } });
  expect(paid).toEqual(["7"]);
});

test("a session whose agent is gone is set aside when its deadline comes", async () => {
  const { s } = await desk();
  await s.restart({ app: defineAgent({ name: "other", instructions: "Help.", model: scriptedModel([]) }), down: "4d" });
  await expect.poll(() => attention(s)).toMatchObject([{ agent: "desk", summary: { need: "setAside" } }]);
});
