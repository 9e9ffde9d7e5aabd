import { join } from "node:path";
import { createStage } from "troupe-runtime/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { STORAGE_FORMAT } from "../src/store/store.ts";
import { FIRST_MESSAGE, LESSON, LONG_TEXT, shop, WRITTEN_AT } from "./stored-data/app.ts";
import { dataSetsIn, stores } from "./stored-data/stores.ts";

const dataSets = dataSetsIn("test/stored-data");

test("the current storage format has a stored data set", () => {
  expect(dataSets.flat()).toContain(`format-${STORAGE_FORMAT}`);
});

describe.each(dataSets)("%s in %s", (format, store) => {
  async function open() {
    const { app, acts, model } = shop();
    const { ports, remove } = await stores[store](join("test/stored-data", format));
    onTestFinished(remove);
    const stage = await createStage(app, { now: WRITTEN_AT.getTime() + 3_600_000, ports });
    onTestFinished(() => stage.close());
    const ann = (session, agent = "desk") => stage.as("customer", { sub: "ann", session, agent });
    return { stage, acts, model, ann };
  }

  test("a conversation goes on, with its history, its keys and its lessons", async () => {
    const { ann, model } = await open();
    const { seq } = await ann("chat").view();
    await ann("chat").send(...FIRST_MESSAGE);
    expect((await ann("chat").view()).seq).toBe(seq);
    await ann("chat").say("What about my refunds?");
    expect(model.requests).toHaveLength(1);
    expect(model.requests[0].messages[0].text).toContain(LONG_TEXT.trim());
    await ann("new").say("What about refunds?");
    expect(model.requests[1].instructions).toContain(LESSON);
  });

  test("pending approvals keep their votes and their topics", async () => {
    const { stage, acts, ann } = await open();
    const max = stage.as("manager", { sub: "max", session: "approved" });
    const mia = stage.as("manager", { sub: "mia", session: "approved" });
    expect((await stage.runtime.list(max.caller, "inbox")).entries).toEqual([]);
    const { entries } = await stage.runtime.list(mia.caller, "inbox");
    expect(entries.map(({ session }) => session).sort()).toEqual(["approved", "expired", "invalidated"]);
    const approve = { type: "approve", item: (await max.item("approval", "pending")).id };
    await expect(max.send(approve)).rejects.toThrow(/already approved/);
    await mia.send(approve);
    await ann("approved").item("toolCall", "succeeded");
    await stage.runtime.publish(stage.as("shop").caller, "order:invalidated", { type: "orderChanged" });
    await stage.as("manager", { session: "invalidated" }).item("approval", "invalidated");
    expect(acts).toEqual(["refund approved"]);
  });

  test("an unknown outcome is not repeated, and an operator can end it", async () => {
    const { stage, acts, ann } = await open();
    const operator = stage.as("operator", { session: "unknown" });
    const { entries } = await stage.runtime.list(operator.caller, "attention");
    expect(entries.map(({ session }) => session)).toEqual(["unknown"]);
    const { id } = await ann("unknown").item("toolCall", "unknown");
    await operator.send({ type: "resolve", item: id, data: { outcome: "succeeded" } });
    await ann("unknown").item("toolCall", "succeeded");
    expect(acts).toEqual([]);
  });

  test("timers and schedules fire with nobody touching them", async () => {
    const { stage, acts } = await open();
    await stage.advance("1d");
    await expect.poll(() => acts).toEqual(["count stock"]);
    await stage.restart({ down: "25h" });
    await expect.poll(() => acts).toEqual(expect.arrayContaining(["count parcels", "ship parcel"]));
    expect(acts).not.toContain("pack parcel");
    await stage.advance("1d");
    const inbox = async () => (await stage.runtime.list(stage.as("manager").caller, "inbox")).entries;
    await expect.poll(inbox).toEqual([]);
    await stage.as("manager", { session: "expired" }).item("approval", "expired");
  });
});
