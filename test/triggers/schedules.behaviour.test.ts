import { defineAgent, defineApp, Schedules, schedule, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import {
  call,
  hasResults,
  lastOf,
  mailbox,
  operator,
  sessionsOf,
  textOf,
  toolsOf,
} from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const now = new Date("2027-01-04T07:59:00Z");
const hourly = { cron: "0 * * * *", instruction: "Report." };
const ann = { sub: "ann", roles: ["user"], tenant: "default" };

async function scheduled(options, { script = () => "Done.", agent = {}, app = {}, start = now } = {}) {
  const model = scriptedModel(script);
  const define = (triggers) =>
    defineApp({ agents: [defineAgent({ name: "clerk", model, instructions: "Work.", triggers, ...agent })], ...app });
  const s = await stage(define(options && { tick: schedule(options) }), { now: start });
  const api = (caller = operator) => new Schedules(s.runtime, caller);
  const read = () => api().get("clerk.tick");
  const outcomes = async () =>
    (await read()).recent.map((run) => `${run.scheduledFor.slice(11, 16)} ${run.outcome}`).reverse();
  return { s, model, api, read, outcomes, define };
}

/** Runs that wait until a manager approves. */
const held = {
  script: (request) => (hasResults(request) ? "Done." : call("act")),
  agent: {
    roles: { manager: { sessions: "all" } },
    tools: {
      act: tool({ description: "Act.", input: z.object({}), approval: { from: ["manager"] }, run: () => "ok" }),
    },
  },
};

async function approve(s, session: string) {
  const manager = s.as("manager", { session });
  await manager.send({ type: "approve", item: (await manager.item("approval", "pending")).id });
}

test("a run knows its time and the last success, and can read the runs before it", async () => {
  const script = (request) => (hasResults(request) ? `Saw ${JSON.parse(lastOf(request)).length}.` : call("past_runs"));
  const { s, model, read, outcomes } = await scheduled(
    { cron: "0 9 * * 1-5", timeZone: "Europe/Paris", instruction: "Report." },
    { script },
  );
  expect((await read()).next.slice(3)).toEqual(["2027-01-07T08:00:00.000Z", "2027-01-08T08:00:00.000Z"]);

  await s.advance("1m");
  await expect.poll(outcomes).toEqual(["08:00 completed"]);
  await s.advance("1d");
  await expect.poll(outcomes).toHaveLength(2);

  expect(lastOf(model.requests[2])).toBe(
    '<instruction trigger="schedule" name="tick" scheduledFor="2027-01-05T08:00:00.000Z" lastSuccess="2027-01-04T08:00:00.000Z">Report.</instruction>',
  );
  expect(JSON.parse(lastOf(model.requests[3]))).toMatchObject([{ outcome: "completed", said: "Saw 0." }]);
  const run = await s.as("operator", { session: (await read()).recent[0].session }).item("run");
  expect(run.view).toMatchObject({ trigger: "schedule", triggerName: "tick", as: "trigger:clerk.tick" });
});

test.each([
  ["02:30 on the spring day that has none", "30 2 * * *", "2027-03-14T05:00:00Z", 5, "1h", ["07:00"]],
  ["01:30 on the autumn day that has two", "30 1 * * *", "2027-11-07T04:45:00Z", 6, "30m", ["05:30"]],
  [
    "every 15 minutes through the repeated hour",
    "*/15 * * * *",
    "2027-11-07T05:31:00Z",
    6,
    "15m",
    ["05:45", "06:00", "06:15", "06:30", "06:45", "07:00"],
  ],
])("in New York, %s fires once each", async (_, cron, start, steps, step, times) => {
  const { s, outcomes } = await scheduled(
    { ...hourly, cron, timeZone: "America/New_York", overlap: "queue" },
    { start: new Date(start) },
  );
  for (let taken = 0; taken < steps; taken++) {
    await s.advance(step);
    await expect
      .poll(async () => (await s.as("operator", { agent: "_schedule", session: "clerk.tick" }).view()).view.running)
      .toEqual([]);
  }
  expect(await outcomes()).toEqual(times.map((time) => `${time} completed`));
});

test.each([
  ["latest", ["08:00 missed", "10:00 completed"]],
  ["skip", ["08:00 missed"]],
  ["all", ["08:00 completed", "09:00 completed", "10:00 completed"]],
])("after an outage, the policy %s for missed runs holds", async (missed, expected) => {
  const { s, outcomes, read } = await scheduled({ ...hourly, missed });
  await s.restart({ down: "150m" });

  await expect.poll(outcomes).toEqual(expected);
  expect((await read()).nextAt).toBe("2027-01-04T11:00:00.000Z");
});

test.each([
  ["skip", 1, ["09:00 skipped", "08:00 completed"]],
  ["queue", 1, ["08:00 completed", "09:00 completed"]],
  ["allow", 2, ["08:00 completed", "09:00 completed"]],
  ["replace", 1, ["08:00 cancelled", "09:00 completed"]],
])("the overlap policy %s holds", async (overlap, running, expected) => {
  const { s, read, outcomes } = await scheduled({ ...hourly, overlap }, held);
  await s.advance("1m");
  await expect.poll(() => sessionsOf(s, "clerk")).toMatchObject([{ state: "waiting" }]);
  const [first] = (await read()).running;
  await s.advance("1h");
  await expect.poll(async () => (await read()).nextAt).toContain("T10");
  expect((await read()).running).toHaveLength(running);

  for (let run = (await read()).running[0]; run; run = (await read()).running[0]) {
    await expect.poll(async () => (await read()).running[0].session).toBeDefined();
    await approve(s, (await read()).running[0].session);
    await expect.poll(async () => (await read()).running[0]?.scheduledFor).not.toBe(run.scheduledFor);
  }

  expect(await outcomes()).toEqual(expected);
  await s.as("operator", { session: first.session }).until(({ state }) => state === "idle");
});

test("occurrences in one session take turns and share its conversation", async () => {
  const { s, model, outcomes } = await scheduled({ ...hourly, session: "log", overlap: "allow" }, held);
  await s.advance("1m");
  await s.as("manager", { session: "log" }).item("approval", "pending");
  await s.advance("1h");
  await s.as("operator", { session: "log" }).item("assignment", "queued");

  await approve(s, "log");

  await expect.poll(outcomes).toEqual(["08:00 completed", "09:00 completed"]);
  expect(textOf(model.requests.at(-1)).match(/Report/g)).toHaveLength(2);
});

test("a run whose session was erased does not hold up the schedule for ever", async () => {
  const { s, read, outcomes } = await scheduled({ ...hourly, overlap: "queue" }, held);
  await s.advance("1m");
  await expect.poll(() => sessionsOf(s, "clerk")).toMatchObject([{ state: "waiting" }]);
  await s.runtime.admin.erase({ tenant: "default", agent: "clerk", session: (await read()).running[0].session });

  await s.advance("1h");

  await expect.poll(outcomes).toEqual(["08:00 cancelled"]);
  expect((await read()).running).toMatchObject([{ scheduledFor: "2027-01-04T09:00:00.000Z" }]);
});

test("a schedule that an unanswered approval holds up says so once, until that run ends", async () => {
  const { notify, types } = mailbox();
  const { s, read } = await scheduled(hourly, { ...held, app: { notify } });
  const attention = async () =>
    (await s.runtime.list(operator, "attention")).entries
      .map(({ summary }) => summary)
      .filter(({ need }) => need !== "unknown");
  await s.advance("1m");
  await expect.poll(types).toEqual(["approvalWaiting"]);
  const { session } = (await read()).running[0];

  await s.as("operator", { session }).settled();

  await s.advance("1h");
  await expect.poll(types).toContain("scheduleHeldUp");
  await s.advance("1h");

  await expect.poll(attention).toMatchObject([{ need: "heldUpSchedule", name: "tick", run: session }]);
  await s.as("operator", { session }).send({ type: "cancel" });
  await expect.poll(attention).toEqual([]);
  await expect.poll(types).toEqual(["approvalWaiting", "scheduleHeldUp"]);
});

test("a pause outlasts a restart, run now works during it, and a resume makes nothing up", async () => {
  const { s, api, outcomes, read } = await scheduled(hourly);
  await api().act("clerk.tick", "pause");
  await s.restart({ down: "90m" });
  await api().act("clerk.tick", "runNow", "key");
  await api().act("clerk.tick", "runNow", "key");
  await api().act("clerk.tick", "resume");

  await expect.poll(outcomes).toEqual(["09:29 completed"]);
  expect((await read()).nextAt).toBe("2027-01-04T10:00:00.000Z");
  await expect(api().act("clerk.tick", "delete")).rejects.toThrow("declared in code");
});

test("new code changes a schedule's times, and one that the code drops stops running", async () => {
  const { s, define, read, model } = await scheduled(hourly);
  await s.restart({ app: define({ tick: schedule({ ...hourly, cron: "30 * * * *" }) }) });
  expect((await read()).nextAt).toBe("2027-01-04T08:30:00.000Z");

  await s.restart({ app: define({}) });
  await expect
    .poll(() =>
      s
        .advance("10m")
        .then(read)
        .catch(({ code }) => code),
    )
    .toBe("not_found");
  expect(model.requests).toEqual([]);
});

test("the agent makes a schedule that runs as its creator, whose rights are checked each time", async () => {
  const directory = new Map([["ann", ["user"]]]);
  const identify = ({ sub }) => (directory.has(sub) ? { sub, roles: directory.get(sub) } : undefined);
  const asked = { name: "digest", instruction: "Summarise Slack.", cron: "0 8 * * *" };
  const script = (request) => (lastOf(request).includes("every morning") ? call("create_schedule", asked) : "Done.");
  const { notify, sent } = mailbox();
  const { s, api, model } = await scheduled(undefined, {
    script,
    agent: { schedules: true },
    app: { identify, notify },
  });
  await s.as("user", { sub: "ann" }).say("Summarise Slack every morning.");
  const [{ id }] = (await api(ann).list()).schedules;
  const recent = async () => (await api(ann).get(id)).recent;

  await s.advance("1m");
  await expect.poll(recent).toMatchObject([{ outcome: "completed" }]);
  expect(toolsOf(model.requests.at(-1))).toEqual(["decline_to_act", "past_runs"]);
  expect(await s.as("user", { sub: "ann", session: (await recent())[0].session }).items("message")).toHaveLength(1);

  directory.set("ann", ["guest"]);
  await s.advance("1d");
  await expect
    .poll(async () => (await recent())[0])
    .toMatchObject({ outcome: "refused", reason: expect.stringContaining("None of the roles") });
  await expect.poll(() => sent).toHaveLength(1);
  directory.delete("ann");
  await s.advance("1d");
  await expect.poll(async () => (await recent())[0].reason).toBe('"ann" may no longer act.');
  expect(await sessionsOf(s, "clerk")).toHaveLength(2);
  await expect.poll(() => sent).toMatchObject([{ type: "runFailed", for: "ann" }, { type: "runFailed" }]);
});

test("a schedule made at run time belongs to its creator, fires once if so set, and can be deleted", async () => {
  const { s, api } = await scheduled(undefined);
  const base = { agent: "clerk", instruction: "Remind me." };
  const once = await api(ann).create({ ...base, name: "once", at: "2027-01-04T10:00:00+01:00" });
  const often = await api(ann).create({ ...base, name: "often", every: "10m" });
  const bob = api({ ...ann, sub: "bob" });

  expect((await bob.list()).schedules).toEqual([]);
  await expect(bob.act(often.id, "delete")).rejects.toMatchObject({ code: "not_found" });
  expect((await api().get(once.id)).instruction).toBeUndefined();
  await api(ann).act(often.id, "delete");
  await s.advance("2h");

  await expect
    .poll(() => api(ann).get(once.id))
    .toMatchObject({ state: "finished", recent: [{ outcome: "completed" }] });
  expect((await api().list()).schedules).toMatchObject([{ name: "once", runAs: "ann" }]);
  expect(await sessionsOf(s, "clerk")).toHaveLength(1);
});

test("with no `identify`, a schedule lapses in plain sight, and only its owner's renewal carries it on", async () => {
  const { notify, sent, types } = mailbox();
  const { s, api } = await scheduled(undefined, { app: { notify } });
  const attention = async () =>
    (await s.runtime.list(operator, "attention")).entries.flatMap(({ summary }) => (summary.owner ? summary : []));
  const { id, lapsesAt } = await api(ann).create({ agent: "clerk", name: "far", instruction: "Go.", every: "40d" });
  expect(lapsesAt).toContain("2027-02-03T07:59");

  await s.advance("28d");
  await expect.poll(types).toEqual(["scheduleLapsing"]);
  await s.advance("3d");
  await expect.poll(() => sent).toMatchObject([{ for: "ann" }, { type: "scheduleLapsed", for: "ann" }]);
  expect(await attention()).toMatchObject([{ need: "lapsedSchedule", owner: "ann" }]);
  await s.restart({ down: "10d" });
  await expect(api().act(id, "runNow")).rejects.toThrow("has lapsed");
  await expect(api().act(id, "renew")).rejects.toThrow("Only the person who made");
  await expect(api({ ...ann, roles: ["guest"] }).act(id, "renew")).rejects.toThrow("None of the roles");
  expect(await api(ann).get(id)).toMatchObject({ state: "lapsed", running: [], recent: [] });

  await api(ann).act(id, "renew");

  await expect
    .poll(() => api(ann).get(id))
    .toMatchObject({
      state: "active",
      lapsesAt: expect.stringContaining("2027-03-16"),
      recent: [{ outcome: "completed", scheduledFor: expect.stringContaining("2027-02-13") }],
    });
  expect(await attention()).toEqual([]);
});

test("neither a pause nor a queue carries a run past the lapse, and a renewal brings the current roles", async () => {
  const roles = { ...held.agent.roles, user: { sessions: "own", chat: true } };
  const seen = [];
  const policy = ({ caller }) => void seen.push(caller.roles.join()) ?? "allow";
  const { s, api } = await scheduled(undefined, { ...held, agent: { ...held.agent, roles, policy } });
  const terms = { agent: "clerk", name: "slow", instruction: "Go.", every: "1d", overlap: "queue" };
  const { id } = await api({ ...ann, roles: ["user", "lead"] }).create(terms);
  const read = () => api(ann).get(id);
  await api(ann).act(id, "runNow");
  await api(ann).act(id, "runNow");
  await api(ann).act(id, "pause");
  await expect.poll(() => sessionsOf(s, "clerk")).toMatchObject([{ state: "waiting" }]);

  await s.advance("31d");
  await s.as("operator", { session: (await sessionsOf(s, "clerk"))[0].id }).send({ type: "cancel" });
  await api().act(id, "resume");
  await expect.poll(read).toMatchObject({ state: "lapsed", running: [], queued: 1 });

  await api(ann).act(id, "renew");
  await expect.poll(() => seen.at(-1)).toBe("user");
  expect(seen[0]).toBe("user,lead");
});

test("a schedule in code or in an app with `identify` does not lapse, until the app drops `identify`", async () => {
  const triggers = { tick: schedule({ every: "40d", instruction: "Go." }) };
  const agents = [defineAgent({ name: "clerk", model: scriptedModel(() => "Done."), instructions: "Work.", triggers })];
  const s = await stage(defineApp({ agents, identify: (identity) => identity }));
  const api = (caller = operator) => new Schedules(s.runtime, caller);
  const { id, lapsesAt } = await api(ann).create({ agent: "clerk", name: "far", instruction: "Go.", every: "40d" });
  const read = () => Promise.all([id, "clerk.tick"].map((one) => api().get(one)));
  const ran = { outcome: "completed" };
  expect(lapsesAt).toBeUndefined();
  await s.advance("41d");
  await expect.poll(read).toMatchObject([{ recent: [ran] }, { recent: [ran] }]);

  await s.restart({ app: defineApp({ agents }), down: "40d" });

  await expect.poll(read).toMatchObject([{ state: "lapsed", recent: [ran] }, { recent: [ran, ran] }]);
});

test("a schedule that cannot work is refused with the cause", async () => {
  const { api } = await scheduled(undefined);
  const refusals = [
    [{}, "exactly one of"],
    [{ cron: "61 * * * *" }, "61"],
    [{ cron: "0 0 30 2 *" }, "never matches"],
    [{ cron: "0 9 * * *", timeZone: "Mars/Olympus" }, "Mars/Olympus"],
    [{ cron: "* * * * * *" }, "at least 60 seconds"],
    [{ every: "soon" }, '"soon"'],
    [{ at: "2020-01-01T00:00:00Z" }, "has passed"],
    [{ at: "2030-01-01T00:00" }, "offset"],
    [{ every: "1h", instruction: undefined }, "needs an `instruction`"],
    [{ every: "1h", agent: "_budget" }, "None of the roles"],
  ];
  for (const [fields, cause] of refusals)
    await expect(api(ann).create({ agent: "clerk", name: "x", instruction: "Go.", ...fields })).rejects.toThrow(cause);
});

test("an occurrence that is cancelled in a paused session, before its run began, holds up no later one", async () => {
  const { s, outcomes } = await scheduled({ ...hourly, join: true, session: "test" });
  await s.as("user").say("Hi.");
  const { seq } = await s.as("user").send({ type: "pause" });
  await s.advance("1m");
  await s.as("user").until((view) => view.seq > seq);

  await s.as("user").send({ type: "cancel" });
  await expect.poll(outcomes).toEqual(["08:00 cancelled"]);
  await s.advance("1h");

  await expect.poll(outcomes).toEqual(["08:00 cancelled", "09:00 completed"]);
});

test("the model is shown an event that invalidates the approval of a schedule, though it has a handler", async () => {
  const agent = {
    roles: { user: { sessions: "own", chat: true }, manager: { sessions: "all" } },
    events: { frozen: { from: ["user"] } },
    on: { frozen() {} },
    schedules: { approval: { from: ["manager"], invalidatedBy: ["frozen"] } },
  };
  const { s, model } = await scheduled(undefined, { agent });
  await s.as("user").ask({ type: "frozen" });
  await s.as("user").say("Report daily.");

  expect(textOf(model.requests.at(-1))).toContain('<event type="frozen"');
});
