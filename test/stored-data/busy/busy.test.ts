import { join } from "node:path";
import { createStage } from "troupe-runtime/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { STORAGE_FORMAT } from "../../../src/store/store.ts";
import { WRITTEN_AT } from "../app.ts";
import { dataSetsIn, stores } from "../stores.ts";
import { office } from "./app.ts";

const FOLDER = "test/stored-data/busy";

// Each test follows sessions of its own, so they share one copy of the data. The last one moves the clock.
describe.each(dataSetsIn(FOLDER))("work that was cut short, in %s on %s", (format, store) => {
  const { app, acts } = office();
  let stage;
  let copy;
  beforeAll(async () => {
    copy = await stores[store](join(FOLDER, format));
    stage = await createStage(app, { now: WRITTEN_AT.getTime() + 3_600_000, ports: copy.ports });
  });
  afterAll(async () => {
    await stage.close();
    await copy.remove();
  });

  const ann = (session, agent = "desk") => stage.as("customer", { sub: "ann", session, agent });
  const actsOn = (order) => acts.filter((act) => act.split(" ")[1] === order);
  const atRest = (seat) => seat.until(({ state }) => state === "idle");
  const listed = async (role, list) => (await stage.runtime.list(stage.as(role).caller, list)).entries;
  async function approve(ref) {
    const manager = stage.as("manager", ref);
    await manager.send({ type: "approve", item: (await manager.item("approval", "pending")).id });
  }
  async function childOf(seat) {
    const { agent, session } = (await seat.item("delegation")).view;
    return { agent, session };
  }

  test("a waiting approval runs its tool once, with the input that its schema makes", async () => {
    for (const session of ["pay", "book"]) {
      await approve({ session });
      await atRest(ann(session));
    }
    expect([...actsOn("pay"), ...actsOn("book")]).toEqual(["pay pay 500", "book book 2031"]);
    const { origin } = await stage.runtime.admin.reader({ tenant: "default", agent: "desk", session: "pay" }).outline();
    expect(origin.format).toBe(STORAGE_FORMAT);
  });

  test("a workflow behind a waiting approval gets its input parsed once", async () => {
    await approve({ session: "payout" });
    await ann("payout").item("delegation", "succeeded");
    expect(actsOn("payout")).toEqual(["wire payout 500"]);
  });

  test("a question takes its answer", async () => {
    await ann("ask").send({ type: "answer", item: (await ann("ask").item("question")).id, data: { value: "Large" } });
    expect(JSON.stringify((await atRest(ann("ask"))).items.at(-1))).toContain("Large");
  });

  test.each(["delegated", "runner"])("the child of %s finishes, and its parent hears of it", async (session) => {
    await approve(await childOf(ann(session)));
    await ann(session).item("delegation", "succeeded");
    await atRest(ann(session));
    expect(actsOn(session)).toEqual([`send ${session}`]);
  });

  test("a fact in a parent still invalidates its child's approval", async () => {
    const child = await childOf(ann("overtaken"));
    await stage.as("shop", { session: "overtaken" }).send({ type: "orderChanged" });
    await stage.as("manager", child).item("approval", "invalidated");
    expect(actsOn("overtaken")).toEqual([]);
  });

  test("someone who is removed from a parent loses its child", async () => {
    const child = await childOf(ann("shared"));
    await ann("shared").send({ type: "removeMember", data: { sub: "guest" } });
    await expect(stage.as("customer", { ...child, sub: "guest" }).view()).rejects.toMatchObject({ code: "not_found" });
    expect((await ann(child.session, child.agent).view()).roles).toEqual(["customer"]);
  });

  test.each(["signing", "dispatching", "awaiting"])("a workflow that was %s goes on to its end", async (session) => {
    const run = ann(session, "purchase");
    if (session === "signing") await approve({ agent: "purchase", session });
    if (session !== "awaiting") await approve(await childOf(run));
    await run.until(({ state }) => state === "arrival");
    await stage.as("shop", { agent: "purchase", session }).send({ type: "arrived" });
    await run.until(({ state }) => state === "succeeded");
    expect(actsOn(session)).toEqual([...(session === "awaiting" ? [] : [`send ${session}`]), `file ${session}`]);
  });

  test.each(["paused", "failed"])("a %s session waits until it is resumed, and then answers", async (session) => {
    expect([(await ann(session).view()).state, actsOn(session)]).toEqual([session, []]);
    await ann(session).send({ type: "resume" });
    await atRest(ann(session));
    expect(actsOn(session)).toEqual([`count ${session}`]);
  });

  test("a failed event can be retried", async () => {
    const { summary } = (await listed("operator", "attention")).find(({ session }) => session === "faulty");
    await stage.as("operator", { session: "faulty" }).send({ type: "retryEvent", data: { seq: summary.seq } });
    const address = { tenant: "default", agent: "desk", session: "faulty" };
    expect((await stage.runtime.admin.peek(address)).state.notes).toBe(1);
  });

  test("work in flight is repeated if that is safe, and otherwise becomes unknown", async () => {
    await ann("charge").item("toolCall", "unknown");
    for (const session of ["look", "label", "thinking"]) await atRest(ann(session));
    expect(["charge", "look", "label", "thinking"].flatMap(actsOn)).toEqual(["look look", "label label", "count thinking"]);
  });

  test("a top-up resumes a run that its budget stopped", async () => {
    expect((await ann("spent", "perRun").view()).state).toBe("paused");
    const budget = (await listed("operator", "attention")).find(({ session }) => session.startsWith("run."));
    await stage.runtime.send(stage.as("operator").caller, budget, { type: "topUp", data: { turns: 5 } });
    await atRest(ann("spent", "perRun"));
    expect(actsOn("perRun")).toEqual([]);
  });

  test("a scheduled run takes its approval, the schedule goes on, and midnight renews a daily budget", async () => {
    const runs = async () => (await listed("manager", "inbox")).filter(({ agent }) => agent === "nightly");
    const [{ agent, session }] = await runs();
    await approve({ agent, session });
    await stage.as("manager", { agent, session }).until(({ state }) => state === "idle");
    expect([actsOn("report"), (await ann("spent", "perDay").view()).state]).toEqual([["post report"], "paused"]);
    await stage.advance("25h");
    await atRest(ann("spent", "perDay"));
    await expect.poll(runs).toHaveLength(1);
    const attention = await listed("operator", "attention");
    expect(attention.map(({ summary }) => summary.need).filter((need) => /setAside|failedEvent/.test(need))).toEqual([]);
  });
});
