import { cancelRuns, defineAgent, ModelError, resumeRuns, runRecords, stalledRuns } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { stage } from "../../support/stage.ts";

const hello = { type: "message", data: { text: "Hello." } } as const;
const outage = (options = {}) => new ModelError("transient", "Down.", { retryAfterMs: 6_000, ...options });

async function using(failure: Error | undefined, config = {}) {
  const provider = { failure };
  const model = scriptedModel(() => provider.failure ?? "Hello.");
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", maxTurns: 2, ...config }));
  const operator = s.as("operator").caller;
  const attention = async () => (await s.runtime.list(operator, "attention")).entries.map(({ summary }) => summary);
  const seats = (count: number, prefix = "s") =>
    Array.from({ length: count }, (_, n) => s.as("user", { session: `${prefix}${n}` }));
  const states = async (users) => [...new Set(await Promise.all(users.map(async (user) => (await user.view()).state)))];
  return { s, provider, model, operator, attention, seats, states, user: s.as("user") };
}

test("a run waits out an outage in plain sight, across a restart, and counts as one run of one turn", async () => {
  const { s, provider, model, user, operator, attention } = await using(outage());

  expect((await user.ask(hello)).state).toBe("waiting");
  expect(await user.item("modelWait")).toMatchObject({ view: { cause: "outage", message: "Down." }, can: ["retry"] });
  for (let n = 0; n < 10; n++) await s.advance("1m");
  expect(await attention()).toMatchObject([{ need: "modelUnavailable", cause: "outage", model: "scripted" }]);
  await s.restart();
  provider.failure = undefined;
  await s.advance("70s");

  await expect.poll(async () => (await user.view()).state).toBe("idle");
  expect((await user.items("modelWait")).map(({ state }) => state)).toEqual(["recovered"]);
  expect(model.requests.at(-1)?.messages).toHaveLength(1);
  expect(await attention()).toEqual([]);
  expect((await runRecords(s.runtime, operator, "a")).runs).toMatchObject([{ outcome: "completed", turns: 1 }]);
});

test("a run gives up when its time is over, stays on the attention list, and can be resumed", async () => {
  const { s, provider, user, attention } = await using(outage(), { waitForModel: "3m" });
  await user.ask(hello);
  await s.advance("170s");
  await expect.poll(async () => (await user.view()).state).toBe("waiting");
  await expect.poll(() => s.advance("10s").then(async () => (await user.view()).state)).toBe("failed");
  expect(await attention()).toMatchObject([{ need: "failedRun", cause: "outage" }]);

  provider.failure = undefined;
  expect((await user.ask({ type: "resume" })).state).toBe("idle");
  expect(await attention()).toEqual([]);
});

test("the wait honours Retry-After, and a person can cut it short without starting a loop", async () => {
  const { s, model, user } = await using(outage({ reason: "rate_limit", retryAfterMs: 600_000 }));
  await user.ask(hello);
  await s.advance("9m");
  expect(model.requests).toHaveLength(1);

  await user.ask({ type: "retry", item: (await user.item("modelWait")).id });
  expect((await user.ask({ type: "skip", data: {} })).state).toBe("waiting");
  expect(model.requests).toHaveLength(3);
  expect(model.requests[2]?.messages).toHaveLength(1);
});

test("a pause holds a waiting run, and its time does not count against the run", async () => {
  const { s, model, user } = await using(outage());
  await user.ask(hello);
  await user.ask({ type: "pause" });
  await s.advance("3h");
  expect([(await user.view()).state, model.requests.length]).toEqual(["paused", 1]);
  expect((await user.ask({ type: "resume" })).state).toBe("waiting");
});

test("while many runs wait, few calls test the model, and their tries are spread out", async () => {
  const { s, provider, model, seats, states } = await using(outage());
  const users = seats(30);
  for (const user of users) await user.ask(hello);
  expect(model.requests).toHaveLength(3);
  const times = await Promise.all(users.map(async (user) => (await user.item("modelWait")).view.retryAt));
  expect(new Set(times).size).toBeGreaterThan(20);
  for (let n = 0; n < 6; n++) await s.advance("10s");
  expect(model.requests.length).toBeLessThanOrEqual(3 + 10);

  provider.failure = undefined;
  await expect.poll(() => s.advance("20s").then(() => states(users))).toEqual(["idle"]);
});

test("an empty reply is tried again at once, and is not waited out", async () => {
  const { s, model, user } = await using(outage({ reason: "bad_reply", retryAfterMs: undefined }));
  await user.send(hello);
  await expect.poll(() => s.advance("1s").then(async () => (await user.view()).state)).toBe("failed");
  expect(model.requests).toHaveLength(5);
});

test("operators count, resume and cancel by cause, and only auditors read the provider's words", async () => {
  const cause = { providerSaid: "The key sk-…42 was revoked." };
  const { s, provider, operator, seats, states, attention } = await using(
    new ModelError("rejected", "Bad key.", { reason: "key", cause }),
  );
  const [failed, waiting] = [seats(3, "f"), seats(2, "w")];
  for (const user of failed) await user.ask(hello);
  provider.failure = outage();
  for (const user of waiting) await user.ask(hello);

  expect(await stalledRuns(s.runtime, operator)).toMatchObject([
    { state: "failed", cause: "key", agent: "a", runs: 3 },
    { state: "waiting", cause: "outage", agent: "a", runs: 2 },
  ]);
  const seenBy = async (role: string) => JSON.stringify(await s.as(role, { session: "f0" }).view());
  expect([await seenBy("user"), await seenBy("operator"), await attention()].join()).not.toContain("revoked");
  expect(await seenBy("auditor")).toContain("revoked");
  await expect(cancelRuns(s.runtime, s.as("user").caller, {})).rejects.toMatchObject({ code: "forbidden" });
  await expect(cancelRuns(s.runtime, operator, { couse: "key" })).rejects.toMatchObject({ code: "invalid_request" });
  expect(await cancelRuns(s.runtime, s.as("operator", { tenant: "other" }).caller, {})).toEqual({
    changed: 0,
    skipped: 0,
  });

  provider.failure = undefined;
  expect(await resumeRuns(s.runtime, operator, { cause: "key" })).toEqual({ changed: 3, skipped: 0 });
  await expect.poll(() => states(failed)).toEqual(["idle"]);
  expect(await states(waiting)).toEqual(["waiting"]);
  expect(await cancelRuns(s.runtime, operator, { cause: "outage" })).toEqual({ changed: 2, skipped: 0 });
  expect([await states(waiting), await attention()]).toEqual([["idle"], []]);
});

test("a sub-agent waits out an outage too, and its parent gets its answer", async () => {
  const provider = { down: true };
  const clerk = defineAgent({
    name: "clerk",
    instructions: "Help.",
    model: scriptedModel(() => (provider.down ? outage() : "Filed.")),
  });
  const model = scriptedModel([
    { calls: [{ name: "clerk", input: { task: "File it." } }] },
    ({ messages }) => `${messages.at(-1)?.text}`,
  ]);
  const s = await stage(defineAgent({ name: "a", instructions: "Help.", model, subagents: [clerk] }));
  const user = s.as("user");
  expect((await user.ask(hello)).state).toBe("waiting");

  provider.down = false;
  await expect
    .poll(() => s.advance("10s").then(async () => (await user.view()).items.at(-1)?.view?.text))
    .toContain("Filed.");
});

test("two people who write during an outage are each answered in a turn of their own", async () => {
  const { s, provider, model } = await using(outage(), { roles: { user: { sessions: "all", chat: true } } });
  const [ann, bob] = ["ann", "bob"].map((sub) => s.as("user", { sub }));
  await ann.say("From Ann.");
  await bob.say("From Bob.");
  provider.failure = undefined;

  await expect.poll(() => s.advance("10s").then(async () => (await ann.view()).state)).toBe("idle");

  const lastHeard = model.requests.slice(-2).map(({ messages }) => /From \w+/.exec(messages.at(-1)?.text ?? "")?.[0]);
  expect(lastHeard).toEqual(["From Ann", "From Bob"]);
});

test("a wait leaves the attention list when its run ends because the requester was removed", async () => {
  const { s, provider, user, attention } = await using(undefined);
  await user.say("Hello.");
  await user.send({ type: "addMember", data: { sub: "guest" } });
  provider.failure = outage();
  await s.as("user", { sub: "guest" }).say("Me too.");
  expect(await attention()).toHaveLength(1);

  await user.send({ type: "removeMember", data: { sub: "guest" } });

  await expect.poll(() => s.advance("1m").then(async () => (await user.view()).state)).toBe("idle");
  expect(await attention()).toEqual([]);
});

test("a bulk cancel with `before` can be repeated, and spares a run that has stalled since", async () => {
  const { s, operator, seats, states } = await using(new ModelError("rejected", "Bad key.", { reason: "key" }));
  const [early, late] = seats(2);
  await early?.ask(hello);
  const before = (await stalledRuns(s.runtime, operator))[0]?.latest;
  await s.advance("1s");
  expect((await cancelRuns(s.runtime, operator, { before })).changed).toBe(1);
  await late?.ask(hello);
  expect([(await cancelRuns(s.runtime, operator, { before })).changed, await states([late])]).toEqual([0, ["failed"]]);
});
