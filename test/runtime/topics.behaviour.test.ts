import { defineApp } from "troupe-runtime";
import { defineItem, defineSession, systemCaller } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

const LAB = { sub: "lab", roles: ["lab"], tenant: "default" };
const OPERATOR = { sub: "olga", roles: ["operator"], tenant: "default" };
const result = { from: ["lab"], data: z.number() };

const watch = defineItem({
  kind: "watch",
  data: z.object({}),
  listens: { result },
  topics: () => ["patient:42"],
  machine: (chart) => chart({ initial: "watching", states: { watching: { on: { result: "told" } }, told: {} } }),
  views: { nurse: () => true },
});

/** It notes, in order, each result that it hears, the end of each catch-up, and the start of its action. */
function ward({ name = "ward", state = "open", ...options } = {}) {
  const note = (step, entry) => step.setState({ heard: [...step.state.heard, entry] });
  return defineSession({
    name,
    roles: { nurse: { sessions: "own", start: true }, lab: { sessions: "all" } },
    state: z.object({ heard: z.array(z.unknown()).default([]) }),
    items: [watch],
    events: {
      result,
      begin: { from: ["nurse"] },
      follow: { from: ["nurse"], data: z.custom() },
      watch: { from: ["nurse"] },
      delegate: { from: ["nurse"] },
      adopt: { from: ["nurse"], data: z.custom() },
    },
    effects: { discharge: { run() {} } },
    actions: { started: ({ step }) => note(step, "started") },
    machine: (chart) =>
      chart({ initial: state, states: { [state]: { on: { "effect.started": { actions: "started" } } } } }),
    on: {
      begin: (step) => step.setCause({ run: step.mint("r") }),
      follow(step, { data: { act, ...options } = {} }) {
        step.subscribe("patient:42", options);
        if (act) step.run("discharge");
      },
      watch: (step) => void step.add(watch.create({})),
      delegate(step) {
        const event = { type: "adopt", data: step.parentage(step.caller) };
        step.send({ agent: name, session: "child" }, event, { awaited: true });
      },
      adopt: (step, { data }) => step.setParent(data),
      result: (step, { data }) => note(step, data),
      "topic.caughtUp": (step, { data }) => note(step, data.complete ? "complete" : "incomplete"),
    },
    views: { nurse: ({ data }) => data.heard },
    ...options,
  });
}

async function staged(app = ward()) {
  const made = await stage(app);
  const nurse = (session = "test", agent = "ward") => made.as("nurse", { session, agent });
  const publish = (data, options) => made.runtime.publish(LAB, "patient:42", { type: "result", data }, options);
  const follow = async (seat, data = {}) => (await seat.ask({ type: "follow", data })).view;
  return { stage: made, nurse, publish, follow };
}

test("a new subscriber hears what was sent since its run began, before its action starts", async () => {
  const { stage, nurse, publish, follow } = await staged();
  await publish(1);
  await stage.advance("1s");
  await nurse().send({ type: "begin" });
  expect(await publish(2)).toEqual({ delivered: 0 });
  await stage.restart({ down: "3h" });
  await publish(3, { key: "third" });
  expect(await follow(nurse(), { act: true })).toEqual([2, 3, "complete", "started"]);
  await publish(3, { key: "third" });
  await publish(4);
  expect((await nurse().view()).view.slice(4)).toEqual([4]);
});

test("an item's topics catch up too, and a child catches up from the start of its root's run", async () => {
  const { stage, nurse, publish, follow } = await staged();
  await nurse().send({ type: "begin" });
  await publish(1);
  await stage.advance("1s");
  await nurse().ask({ type: "delegate" });
  await nurse("child").send({ type: "begin" });
  expect(await follow(nurse("child"))).toEqual([1, "complete"]);
  expect((await nurse().ask({ type: "watch" })).items).toMatchObject([{ state: "told" }]);
});

test("`since` chooses how far back a subscription hears, and outside a run it hears nothing old", async () => {
  const { stage, nurse, publish, follow } = await staged();
  const before = stage.clock.now();
  await nurse("now").send({ type: "begin" });
  await publish(1);
  expect(await follow(nurse("now"), { since: "now" })).toEqual([]);
  expect(await follow(nurse("idle"))).toEqual([]);
  expect(await follow(nurse("back"), { since: before })).toEqual([1, "complete"]);
});

test("events that are sent while subscribers join reach each of them once and in order", async () => {
  const { nurse, publish, follow } = await staged();
  const seats = Array.from({ length: 8 }, (_, at) => nurse(`s${at}`));
  await Promise.all(seats.map((seat) => seat.send({ type: "begin" })));
  const numbers = Array.from({ length: 24 }, (_, at) => at);
  const joining = [];
  for (const number of numbers) {
    if (number % 3 === 0) joining.push(follow(seats[number / 3]));
    await publish(number);
  }
  await Promise.all(joining);
  for (const seat of seats) expect((await seat.view()).view.filter(Number.isInteger)).toEqual(numbers);
});

test("a topic forgets after seven days, leaving nothing behind, and says so to a run that is older", async () => {
  const { stage, nurse, publish, follow } = await staged();
  const hours = async () => (await stage.runtime.sessions(systemCaller("default"), "_topic-hours")).sessions;
  await nurse().send({ type: "begin" });
  await publish(1);
  expect(await hours()).toHaveLength(1);
  await stage.restart({ down: "8d" });
  await expect.poll(hours).toEqual([]);
  await publish(2);
  expect(await follow(nurse())).toEqual([2, "incomplete"]);
});

test("erasing a subscriber erases what its topic remembers, and only runs from before are told of a gap", async () => {
  const { stage, nurse, publish, follow } = await staged();
  await follow(nurse("erased"));
  await nurse("before").send({ type: "begin" });
  await publish(1);
  await stage.runtime.admin.erase({ tenant: "default", agent: "ward", session: "erased" });
  await stage.advance("1s");
  await nurse("after").send({ type: "begin" });
  await publish(2);
  expect(await follow(nurse("before"))).toEqual([2, "incomplete"]);
  expect(await follow(nurse("after"))).toEqual([2, "complete"]);
});

test("what one sender published can be erased", async () => {
  const { stage, nurse, publish, follow } = await staged();
  for (const session of ["first", "second"]) await nurse(session).send({ type: "begin" });
  await publish(1);
  await stage.runtime.admin.forgetTopicEventsFrom("default", "someone else");
  expect(await follow(nurse("first"))).toEqual([1, "complete"]);
  await stage.runtime.admin.forgetTopicEventsFrom("default", "lab");
  expect(await follow(nurse("second"))).toEqual(["incomplete"]);
});

test("a subscriber that is set aside delays no other, and gets its events in order once it is mended", async () => {
  const appWith = (state) => defineApp({ agents: [ward(), ward({ name: "changed", state })] });
  const { stage, nurse, publish, follow } = await staged(appWith("open"));
  await follow(nurse());
  await follow(nurse("test", "changed"));
  await stage.restart({ app: appWith("renamed") });
  for (const number of [1, 2, 3]) expect(await publish(number)).toEqual({ delivered: 2 });
  expect((await nurse().view()).view).toEqual([1, 2, 3]);
  await stage.restart({ app: appWith("open") });
  expect((await nurse("test", "changed").view()).view).toEqual([1, 2, 3]);
});

test("an event that does not fit a subscriber's own schema becomes a dead letter", async () => {
  const picky = defineSession({
    name: "picky",
    roles: { lab: { sessions: "all" } },
    events: { result: { from: ["lab"], data: z.number().max(5) } },
    onStart: (step) => step.subscribe("patient:42"),
  });
  const { stage, nurse, publish, follow } = await staged(defineApp({ agents: [ward(), picky] }));
  await follow(nurse());
  await stage.runtime.start(systemCaller("default"), { agent: "picky", session: "test" });
  expect(await publish(9)).toEqual({ delivered: 1 });
  const { entries } = await stage.runtime.list(OPERATOR, "attention");
  expect(entries).toMatchObject([{ summary: { need: "deadLetter", code: "invalid_event", to: { agent: "picky" } } }]);
});

test("a large topic lets other sessions' events through while it is being delivered", async () => {
  let heard = 0;
  let begun = () => {};
  const crowd = defineSession({
    name: "crowd",
    roles: { lab: { sessions: "all" } },
    events: { result },
    onStart: (step) => step.subscribe("patient:42"),
    on: { result: () => void (++heard === 1 && begun()) },
  });
  const { stage, nurse, publish } = await staged(defineApp({ agents: [ward(), crowd] }));
  const ids = Array.from({ length: 600 }, (_, at) => `s${at}`);
  await Promise.all(ids.map((session) => stage.runtime.start(systemCaller("default"), { agent: "crowd", session })));
  const heardMeanwhile = new Promise((resolve) => {
    begun = resolve;
  }).then(async () => (await nurse().start()) && heard);
  expect(await publish(1)).toEqual({ delivered: 600 });
  expect(await heardMeanwhile).toBeLessThan(600);
});
