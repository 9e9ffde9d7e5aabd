import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineAgent, defineApp, schedule, systemCaller, tool } from "troupe-runtime";
import { checkRaces, RaceFailure, scriptedModel } from "troupe-runtime/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { dischargeAgent } from "../../examples/discharge/agent.ts";
import { hospital } from "../../examples/discharge/hospital.ts";
import { labResult } from "../../examples/discharge/labs.ts";
import { standInModel, standInReviewer } from "../../examples/discharge/stand-in.ts";

const positive = { patientId: "42", test: "blood culture", result: "positive" };

/** A nurse approves while a positive result comes in. `outcomes` gathers how often the patient went home. */
function ward(agent, kind, outcomes = new Set()) {
  return () => {
    const folder = mkdtempSync(join(tmpdir(), "hospital-"));
    vi.stubEnv("HOSPITAL_DATA", folder);
    let item: string;
    return {
      app: agent,
      async given(stage) {
        await stage.as("nurse").say("Can patient 42 go home?");
        item = (await stage.as("nurse").item(kind)).id;
      },
      concurrently: [
        { "the nurse approves": (stage) => stage.as("nurse").send({ type: "approve", item }) },
        {
          "a positive result comes in": (stage) =>
            stage.as("lab").publish("patient:42", { type: "labResult", data: positive }),
        },
      ],
      async invariant(stage) {
        const { length } = hospital.discharges("42");
        outcomes.add(length);
        expect(length, "discharges").toBeLessThanOrEqual(1);
        const journal = await stage.journal();
        const discharge = journal
          .flatMap(({ effects = [] }) => effects)
          .find(({ name }) => name === "discharge" || name === "tool");
        const started = journal.findIndex(
          ({ event, effect }) => event.type === "effect.started" && effect === discharge?.id,
        );
        const known = journal.findIndex(({ event }) => event.type === "labResult");
        expect(known, "the result's position").toBeGreaterThan(0);
        if (length > 0 && known < started) throw new Error("The patient went home after the result was known.");
      },
      cleanUp: () => rmSync(folder, { recursive: true }),
    };
  };
}

function faultyAgent(discharge) {
  const call = { calls: [{ name: "discharge", input: { patientId: "42" } }] };
  return defineAgent({
    name: "discharge",
    model: scriptedModel(({ messages }) => (messages.length === 1 ? call : "Noted."), { record: false }),
    instructions: "Prepare discharges.",
    roles: { nurse: { sessions: "all", chat: true }, lab: { sessions: "all" } },
    events: { labResult: { ...labResult, model: false } },
    tools: {
      discharge: tool({
        description: "Discharge a patient.",
        input: z.object({ patientId: z.string() }),
        topics: ({ patientId }) => [`patient:${patientId}`],
        approval: { from: ["nurse"], invalidatedBy: ["labResult"] },
        run: ({ patientId }, { idempotencyKey }) => hospital.discharge(patientId, "nurse", idempotencyKey),
        ...discharge,
      }),
    },
  });
}

const failureOf = (checking) =>
  checking.then(
    () => expect.unreachable(),
    (error) => error,
  );

test("the discharge example holds in every order, with a crash at every commit", { timeout: 180_000 }, async () => {
  const outcomes = new Set();
  const report = await checkRaces(ward(dischargeAgent(standInModel, standInReviewer), "proposal", outcomes));
  expect(outcomes).toEqual(new Set([0, 1]));
  expect(report.orderings).toBeGreaterThan(10);
  expect(report.stories).toBeGreaterThan(10 * report.orderings);
});

test("an agent that only rereads the world is caught by a result between its check and its start", async () => {
  const scene = ward(
    faultyAgent({
      approval: { from: ["nurse"] },
      precondition: async (_, { runtime, address }) => {
        const journal = await runtime.journal({ sub: "app", roles: [], tenant: "default", system: true }, address);
        return !journal.some(({ event }) => event.type === "labResult");
      },
    }),
    "approval",
  );
  const failure = await failureOf(checkRaces(scene));
  expect(failure).toBeInstanceOf(RaceFailure);
  expect(failure.message).toBe(
    `The invariant does not hold after this story:
  1. the nurse approves
  2. discharge checks its precondition
  3. a positive result comes in
  4. discharge asks to start
  5. discharge runs
  6. discharge reports
  7. the model answers
The patient went home after the result was known.`,
  );
});

test("a discharge that wrongly claims to be idempotent is caught only by a crash", async () => {
  const scene = ward(faultyAgent({ effect: "idempotent" }), "approval");
  expect((await checkRaces(scene, { crashes: 0 })).stories).toBeGreaterThan(4);
  const { steps, cause } = await failureOf(checkRaces(scene));
  expect(steps.join("; ")).toMatch(/discharge runs.*the node crashes.*discharge runs/);
  expect(cause.message).toMatch(/discharges: expected 2/);
});

test("time can race too, and a party's actions keep their order", async () => {
  const agent = faultyAgent({ approval: { from: ["nurse"], expiresAfter: "1h" } });
  const ends = new Set();
  await checkRaces(
    () => {
      const scene = ward(agent, "approval")();
      const order = [];
      const lab = {
        "the lab opens": () => order.push(1),
        "an hour passes": (stage) => order.push(2) && stage.advance("1h"),
      };
      const invariant = async (stage) => ends.add(`${order} ${(await stage.as("nurse").item("approval")).state}`);
      return { ...scene, concurrently: [scene.concurrently[0], lab], invariant };
    },
    { crashes: 0 },
  );
  expect(ends).toEqual(new Set(["1,2 approved", "1,2 expired"]));
});

test("it never passes a scene that it could not play in full, or as written", async () => {
  const scene = ward(faultyAgent({}), "approval");
  const withParties = (parties) => () => ({ ...scene(), concurrently: parties(), invariant: () => true });
  await expect(checkRaces(scene, { maxStories: 3 })).rejects.toThrow(/3 stories passed, but there are more/);
  const mistyped = withParties(() => [{ typo: (stage) => stage.as("nurse").send({ type: "aprove" }) }]);
  await expect(checkRaces(mistyped)).rejects.toThrow(/"aprove" is not an event/);
  let made = 1;
  const changing = withParties(() => Array.from({ length: ++made }, () => ({ nothing() {} })));
  await expect(checkRaces(changing)).rejects.toThrow(/same choices led to another story/);
  await expect(checkRaces(() => ({ ...scene(), invariant: () => false }))).rejects.toThrow(/returned false/);
});

test("it plays an app with a sub-agent, a schedule and an extension that starts a session", async () => {
  const clerk = defineAgent({ name: "clerk", instructions: "File it.", model: scriptedModel(() => "Filed.") });
  const delegate = { calls: [{ name: "clerk", input: { task: "File it" } }] };
  const agent = defineAgent({
    name: "office",
    instructions: "Delegate.",
    model: scriptedModel(({ messages }) => (messages.length === 1 ? delegate : "Done.")),
    subagents: [clerk],
    triggers: { morning: schedule({ cron: "0 9 * * *", instruction: "Open up." }) },
  });
  const start = async (runtime) =>
    void (await runtime.start(systemCaller("default"), { agent: "clerk", session: "early" }));
  const app = defineApp({ agents: [agent], extensions: [{ name: "early", start }] });
  const { stories } = await checkRaces(() => ({
    app,
    concurrently: [{ "a user asks": (stage) => stage.as("user").say("Go") }],
    invariant: async (stage) => (await stage.as("user").item("message")).view.text === "Done.",
  }));
  expect(stories).toBeGreaterThan(10);
});

test("two proposals for one patient discharge once, however their approvals fall", async () => {
  const agent = dischargeAgent(standInModel, standInReviewer);
  const nurses = ["first", "second"];
  const { stories } = await checkRaces(
    () => ({
      ...ward(agent, "proposal")(),
      async given(stage) {
        for (const session of nurses) await stage.as("nurse", { session }).say("Can patient 42 go home?");
      },
      concurrently: nurses.map((session) => ({
        async [`the ${session} nurse approves`](stage) {
          const nurse = stage.as("nurse", { session });
          await nurse.send({ type: "approve", item: (await nurse.item("proposal")).id });
        },
      })),
      invariant: () => hospital.discharges("42").length === 1,
    }),
    { crashes: 0 },
  );
  expect(stories).toBeGreaterThan(4);
});
