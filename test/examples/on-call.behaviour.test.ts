import { defineAgent, tool, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../support/latch.ts";
import { call, hasResults, sessionsOf, textOf } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const alert = z.object({ incident: z.string(), firing: z.boolean() });
const firing = { incident: "test", firing: true };
const recovered = { incident: "test", firing: false };
const input = { service: "api" };
const route = ({ incident: session, firing }) => ({
  session,
  input,
  event: firing ? undefined : { type: "recovered" },
});

async function onCall({ diagnose = (): unknown => "Bad deploy.", map = route } = {}) {
  const rolledBack: unknown[] = [];
  const model = scriptedModel((request) => {
    if (/recovered|rollback|Rolled/.test(textOf(request))) return "Nothing to do.";
    return call(hasResults(request) ? "rollback" : "diagnose");
  });
  const s = await stage(
    defineAgent({
      name: "oncall",
      model,
      instructions: "Handle the incident.",
      input: z.object({ service: z.string() }),
      state: z.object({ well: z.boolean().default(false) }),
      roles: { engineer: { sessions: "all", chat: true }, monitor: { sessions: "all" } },
      events: { recovered: { from: ["monitor"] } },
      on: { recovered: (step) => step.setState({ well: true }) },
      views: { engineer: ({ state }) => state },
      triggers: { alerts: webhook({ secret: `whsec_${btoa("a secret")}`, payload: alert, instruction: "Look.", map }) },
      tools: {
        diagnose: tool({ description: "Diagnose.", input: z.object({}), effect: "read", run: diagnose }),
        rollback: tool({
          description: "Roll back.",
          input: z.object({}),
          approval: { from: ["engineer"], quorum: 2, invalidatedBy: ["recovered"] },
          run: () => rolledBack.push(1) && "Rolled back.",
        }),
      },
    }),
  );
  return { s, model, rolledBack, ann: s.as("engineer", { sub: "ann" }), bob: s.as("engineer", { sub: "bob" }) };
}

test("a recovery between two votes stops the rollback", async () => {
  const { s, ann, bob, rolledBack } = await onCall();
  expect(await s.fire("alerts", firing)).toEqual({ session: "test" });
  const { id: item } = await ann.item("approval", "pending");
  await ann.send({ type: "approve", item });

  await s.fire("alerts", recovered);
  await ann.item("approval", "invalidated");

  await expect(bob.send({ type: "approve", item })).rejects.toThrow(/invalidated/);
  expect(rolledBack).toEqual([]);
});

test("the model hears of an invalidating event that has a handler, so it proposes nothing in ignorance of it", async () => {
  const diagnosis = latch();
  const { s, ann, model } = await onCall({ diagnose: () => diagnosis.pass() });
  await s.fire("alerts", firing);
  await diagnosis.reached;
  await s.as("monitor").send({ type: "recovered" });

  diagnosis.open();
  await ann.settled();

  expect(textOf(model.requests[1])).toContain('type="recovered"');
  expect(await ann.items("approval")).toEqual([]);
});

test("a trigger's event with an input starts its session, and reaches one that began with another input", async () => {
  const { s, ann } = await onCall();
  const older = s.as("engineer", { session: "older" });
  await older.start({ service: "web" });

  await s.fire("alerts", recovered);
  await s.fire("alerts", { ...recovered, incident: "older" });

  for (const seat of [ann, older]) {
    expect((await seat.until(({ view }) => view.state.well)).view.state).toEqual({ well: true });
  }
});

test("a payload that does not fit the trigger's schema is refused before `map` sees it", async () => {
  const { s } = await onCall();

  await expect(s.fire("alerts", { incident: "test" })).rejects.toMatchObject({
    code: "invalid_event",
    message: expect.stringContaining("firing"),
  });
  expect(await sessionsOf(s, "oncall")).toEqual([]);
  await expect(s.fire("alert", firing)).rejects.toThrow(/no webhook, NATS or file trigger named "alert"/);
});

test("a run that its session refuses is a dead letter under the trigger's name", async () => {
  const { s } = await onCall({ map: () => ({ session: "test", input: { service: 7 } }) });
  await s.fire("alerts", firing);
  await expect
    .poll(async () => (await s.runtime.list(s.as("operator").caller, "attention")).entries)
    .toMatchObject([{ summary: { need: "deadLetter", type: "trigger.alerts" } }]);
});

test.each(["work.assigned", "message", "addMember", "resolve", "cancel", "addCapability"])(
  "a trigger with no `runAs` cannot send %s, to a session or a topic",
  async (type) => {
    const map = ({ incident, firing }) => ({ [firing ? "session" : "topic"]: "test", event: { type: incident } });
    const { s } = await onCall({ map });

    for (const firing of [true, false]) {
      await expect(s.fire("alerts", { incident: type, firing })).rejects.toMatchObject({ code: "forbidden" });
    }
  },
);
