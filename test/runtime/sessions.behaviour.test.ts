import { defineApp } from "troupe-runtime";
import { defineEffect, defineItem, defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { assign } from "xstate";
import { z } from "zod";
import { latch } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

const note = defineItem({
  kind: "note",
  data: z.object({ text: z.string(), secret: z.boolean().default(false) }),
  views: {
    writer: ({ data }) => data.text,
    reader: ({ data }) => (data.secret ? undefined : data.text),
    model: () => "for the model",
  },
});

const board = defineSession({
  name: "board",
  input: z.object({ ward: z.string() }).optional(),
  state: z.object({ count: z.number().default(0), log: z.array(z.string()).default([]) }),
  roles: {
    writer: { sessions: "own", start: true },
    reader: { sessions: "all" },
    nurse: { sessions: (claims, input) => claims.ward === input.ward },
  },
  items: [note],
  events: {
    write: { from: ["writer"], data: z.object({ text: z.string(), secret: z.boolean().optional() }) },
    hide: { from: ["writer"], data: z.object({ id: z.string() }) },
    follow: { from: ["writer"], data: z.object({ topic: z.string(), on: z.boolean().default(true) }) },
    news: { from: ["reader"], data: z.object({ text: z.string() }) },
    forward: { from: ["writer"], data: z.object({ to: z.string(), texts: z.array(z.string()) }) },
    crash: { from: ["writer"] },
    loop: { from: ["writer"] },
    tamper: { from: ["writer"] },
  },
  on: {
    write(step, { data }) {
      step.setState({ count: step.state.count + 1 });
      step.reply(step.add(note.create(data)));
    },
    hide: (step, { data }) => step.update(note, data.id, { secret: true }),
    follow: (step, { data }) => (data.on ? step.subscribe(data.topic) : step.unsubscribe(data.topic)),
    news: (step, { data }) => void step.add(note.create(data)),
    forward(step, { data }) {
      for (const text of data.texts) step.send({ agent: "board", session: data.to }, { type: "write", data: { text } });
    },
    "send.refused": (step, { data }) => step.setState({ log: [...step.state.log, data.problem.code] }),
    crash(step) {
      step.add(note.create({ text: "half done" }));
      throw new Error("the secret is 42");
    },
    loop: (step) => step.raise({ type: "loop" }),
    tamper: (step) => void step.state.log.push("in place"),
  },
  views: { writer: ({ data }) => data },
});

const write = (text, secret?) => ({ type: "write", data: { text, secret } });
const ref = { agent: "board", session: "test" };
const shown = (view) => view.items.map((item) => item.view);

test("events from many callers apply one at a time, in one order", async () => {
  const s = await stage(board);
  const receipts = await Promise.all(Array.from({ length: 200 }, (_, n) => s.as("writer").send(write(`n${n}`))));
  expect(new Set(receipts.map(({ seq }) => seq)).size).toBe(200);
  await s.restart();
  const view = await s.as("writer").view({ limit: 200 });
  expect(view.view.count).toBe(200);
  expect(shown(view)).toEqual(
    receipts
      .map(({ seq }, n) => [seq, `n${n}`])
      .sort((a, b) => a[0] - b[0])
      .map(([, text]) => text),
  );
});

test("a retry with the same key gets the first answer, at once or after a restart, and another body conflicts", async () => {
  const s = await stage(board);
  const writer = s.as("writer");
  const answers = await Promise.all([1, 2, 3].map(() => writer.send(write("a"), { key: "k" })));
  await s.restart();
  answers.push(await writer.send(write("a"), { key: "k" }));
  expect(answers).toEqual(Array(4).fill({ seq: 1, reply: "i1" }));
  await expect(writer.send(write("b"), { key: "k" })).rejects.toMatchObject({ code: "key_conflict" });
  expect((await writer.view()).view.count).toBe(1);
});

test("a key counts only for its sender and source", async () => {
  const s = await stage(board);
  await s.as("writer").send({ type: "addMember", data: { sub: "other" } });
  await s.as("writer").send(write("a"), { key: "k" });
  await s.as("writer").send(write("a"), { key: "k", source: "elsewhere" });
  await s.as("writer", { sub: "other" }).send(write("a"), { key: "k" });
  expect((await s.as("writer").view()).view.count).toBe(3);
});

test("a session is missing for other people, other tenants and undeclared roles, until someone is added", async () => {
  const s = await stage(board);
  await s.as("writer").start({ ward: "4B" });
  const other = s.as("writer", { sub: "other" });
  const strangers = [
    other,
    s.as("reader", { tenant: "rival" }),
    s.as("model"),
    s.as("nurse", { claims: { ward: "2A" } }),
    s.as("nurse"),
  ];
  for (const seat of strangers) {
    await expect(seat.view()).rejects.toMatchObject({ status: 404 });
    await expect(seat.send({ type: "news", data: { text: "x" } })).rejects.toMatchObject({
      status: expect.toBeOneOf([403, 404]),
    });
    expect((await s.runtime.sessions(seat.caller, "board")).sessions).toEqual([]);
  }
  expect((await s.as("nurse", { claims: { ward: "4B" } }).view()).roles).toEqual(["nurse"]);
  await s.as("writer").send({ type: "addMember", data: { sub: "other" } });
  expect((await s.runtime.sessions(other.caller, "board")).sessions).toMatchObject([{ id: "test", state: "active" }]);
  await s.as("writer").send({ type: "removeMember", data: { sub: "other" } });
  await expect(other.view()).rejects.toMatchObject({ status: 404 });
});

test("starting twice with the same input changes nothing, and only starters can start", async () => {
  const s = await stage(board);
  await expect(s.as("reader").start()).rejects.toMatchObject({ status: 403 });
  await expect(s.as("writer").start({ ward: 4 })).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("ward"),
  });
  expect([await s.as("writer").start({ ward: "4B" }), await s.as("writer").start({ ward: "4B" })]).toEqual([
    { seq: 1 },
    { seq: 1 },
  ]);
  await expect(s.as("writer").start({ ward: "2A" })).rejects.toMatchObject({ status: 409 });
});

test("a refused first event starts no session", async () => {
  const s = await stage(board);
  const refusals = [
    [{ type: "nope" }, 400],
    [{ type: "xstate.after.1" }, 400],
    [{ type: "effect.settled" }, 400],
    [{ type: "write", data: {} }, 400],
    [{ type: "news", data: { text: "" } }, 403],
    [write("x".repeat(600_000)), 413],
  ];
  for (const [event, status] of refusals) await expect(s.as("writer").send(event)).rejects.toMatchObject({ status });
  await expect(s.as("operator").view()).rejects.toMatchObject({ status: 404 });
});

test("each role gets its own view; operators get no content, and an auditor's reads go on record", async () => {
  const s = await stage(board);
  await s.as("writer").send(write("open"));
  await s.as("writer").send(write("hidden", true));
  expect(shown(await s.as("reader").view())).toEqual(["open"]);
  const operator = s.as("operator");
  expect((await operator.view()).items).toMatchObject([{ view: null, by: "writer" }, { view: null }]);
  await expect(operator.view({ as: "writer" })).rejects.toMatchObject({ status: 403 });
  expect(shown(await s.as("auditor").view({ as: "model" }))).toEqual(["for the model", "for the model"]);
  expect(shown(await s.as("auditor").view({ as: "writer", at: 1 }))).toEqual(["open"]);
  const journal = await s.runtime.journal(operator.caller, ref);
  expect(journal.map(({ event }) => event.type)).toEqual(["write", "write", "audit.read", "audit.read"]);
  expect(JSON.stringify(journal)).not.toContain("hidden");
  await expect(s.runtime.journal(s.as("writer").caller, ref)).rejects.toMatchObject({ status: 403 });
});

test("long sessions and long lists come in pages, with nothing missed or repeated", async () => {
  const s = await stage(board);
  await Promise.all(Array.from({ length: 25 }, (_, n) => s.as("writer").send(write(`${n}`, n % 3 === 0))));
  await Promise.all(Array.from({ length: 11 }, (_, n) => s.as("writer", { session: `s/${n}.é` }).start()));
  const seen = [];
  for (let before: string | undefined, more = true; more; more = before !== undefined) {
    const page = await s.as("reader").view({ before, limit: 4 });
    seen.unshift(...shown(page));
    before = page.next;
  }
  expect(seen).toEqual(Array.from({ length: 25 }, (_, n) => `${n}`).filter((n) => n % 3 !== 0));
  const ids = [];
  for (let cursor: string | undefined, more = true; more; more = cursor !== undefined) {
    const page = await s.runtime.sessions(s.as("reader").caller, "board", { cursor, limit: 3, prefix: "s/" });
    ids.push(...page.sessions.map(({ id }) => id));
    cursor = page.next;
  }
  expect(ids.toSorted()).toEqual(Array.from({ length: 11 }, (_, n) => `s/${n}.é`).toSorted());
});

test.each(["crash", "loop", "tamper"])(
  "the handler bug `%s` changes nothing, leaks nothing and stays in its session",
  async (type) => {
    const s = await stage(board);
    await s.as("writer").send(write("a"));
    const failure = await s
      .as("writer")
      .send({ type }, { key: "k" })
      .catch((problem) => problem);
    expect(failure).toMatchObject({ code: "handler_failed", message: expect.not.stringContaining("42") });
    await expect(s.as("writer").send({ type }, { key: "k" })).rejects.toMatchObject({ details: failure.details });
    expect(await s.as("writer").view()).toMatchObject({ view: { count: 1, log: [] }, items: [{ view: "a" }] });
    const operator = s.as("operator");
    expect((await s.runtime.list(operator.caller, "attention")).entries).toMatchObject([
      { summary: { need: "failedEvent", type } },
    ]);
    await operator.send({ type: "dismissEvent", data: failure.details });
    expect((await s.runtime.list(operator.caller, "attention")).entries).toEqual([]);
  },
);

test("sends arrive in order, once, with the sender's authority, and a refusal comes back", async () => {
  const s = await stage(board);
  const texts = Array.from({ length: 20 }, (_, n) => `${n}`);
  await s.as("writer", { sub: "someone", session: "theirs" }).start();
  await s.as("writer").send({ type: "forward", data: { to: "theirs", texts: ["x"] } });
  await s.as("writer").send({ type: "forward", data: { to: "mine", texts } });
  await s.restart();
  expect(shown(await s.as("writer", { session: "mine" }).until(({ items }) => items.length >= 20))).toEqual(texts);
  expect((await s.as("writer").until(({ view }) => view.log.length)).view.log).toEqual(["not_found"]);
});

test("a topic reaches each live subscriber of the tenant once", async () => {
  const s = await stage(board);
  const follow = (session, more = {}, tenant = "default") =>
    s.as("writer", { session, tenant }).send({ type: "follow", data: { topic: "patient:4/2", ...more } });
  await Promise.all([
    follow("a"),
    follow("b"),
    follow("left"),
    follow("near", { topic: "patient:4" }),
    follow("a", {}, "rival"),
  ]);
  await follow("left", { on: false });
  const publish = (role = "reader") =>
    s.runtime.publish(s.as(role).caller, "patient:4/2", { type: "news", data: { text: "hi" } }, { key: "k" });
  expect([await publish(), await publish()]).toEqual([{ delivered: 2 }, { delivered: 2 }]);
  await expect(publish("writer")).rejects.toMatchObject({ status: 403 });
  const counts = ["a", "b", "left", "near"].map(
    async (session) => (await s.as("reader", { session }).view()).items.length,
  );
  expect(await Promise.all(counts)).toEqual([1, 1, 0, 0]);
});

test("a message that an inbox refuses becomes a dead letter, which an operator can replay", async () => {
  const s = await stage(board);
  const operator = s.as("operator").caller;
  for (const _ of [1, 2])
    await s.runtime.enqueue(s.as("reader").caller, ref, { type: "news", data: { text: "early" } }, { key: "m1" });
  await expect
    .poll(async () => (await s.runtime.list(operator, "attention")).entries)
    .toMatchObject([{ summary: { need: "deadLetter", code: "not_found" } }]);
  await s.as("writer").start();
  const [letter] = (await s.runtime.list(operator, "attention")).entries;
  expect((await s.runtime.ask(operator, letter, { type: "replay" })).state).toBe("replayed");
  await s.runtime.enqueue(s.as("reader").caller, ref, { type: "news", data: { text: "early" } }, { key: "m1" });
  expect(shown(await s.as("reader").view())).toEqual(["early"]);
});

test("a watcher is told of items that leave its view, resumes under its current rights, and ends when removed", async () => {
  const s = await stage(board);
  const watch = async (seat, after?) => {
    const frames = [];
    const stop = await s.runtime.watch(
      seat.caller,
      ref,
      { frame: (frame) => frames.push(frame), end: ({ code }) => frames.push({ ended: code }) },
      { after },
    );
    return { frames, stop };
  };
  const writer = s.as("writer");
  await writer.send(write("first"));
  const live = await watch(s.as("reader"));
  await writer.send(write("unseen", true));
  await writer.send({ type: "hide", data: { id: "i1" } });
  await expect.poll(() => live.frames.at(-1)).toMatchObject({ seq: 3, removed: ["i1"] });
  expect(JSON.stringify(live.frames)).not.toMatch(/unseen|i2/);
  live.stop();

  await writer.send(write("third"));
  const resumed = await watch(s.as("reader"), 1);
  expect(resumed.frames).toMatchObject([
    { type: "reset" },
    { type: "change", seq: 4, keep: ["i3"], items: [{ view: "third" }] },
  ]);
  const own = await watch(writer);
  await writer.send({ type: "removeMember", data: { sub: "writer" } });
  await expect.poll(() => own.frames.at(-1)).toEqual({ ended: "not_found" });
});

test("nested, parallel and history states, with their timers, survive a restart after every event", async () => {
  const from = { from: ["user"] };
  const player = defineSession({
    name: "player",
    roles: { user: { sessions: "own", start: true } },
    state: z.object({ naps: z.number().default(0) }),
    events: { next: from, bold: from, off: from, on: from },
    machine: (chart) =>
      chart({
        initial: "live",
        states: {
          live: {
            type: "parallel",
            on: { off: "asleep" },
            states: {
              track: { initial: "a", states: { a: { on: { next: "b" } }, b: { on: { next: "a" } } } },
              style: { initial: "plain", states: { plain: { on: { bold: "bold" } }, bold: {} } },
              before: { type: "history", history: "deep" },
            },
          },
          asleep: {
            on: { on: "live.before" },
            after: { "1h": { target: "live.before", actions: assign({ naps: ({ context }) => context.naps + 1 }) } },
          },
        },
      }),
    views: { user: ({ data }) => data },
  });
  const s = await stage(player);
  const user = s.as("user");
  for (const type of ["next", "bold", "off", "on"]) {
    await user.send({ type });
    await s.restart({ down: "40m" });
  }
  await user.send({ type: "off" });
  await s.advance("50m");
  expect(await user.view()).toMatchObject({ state: "asleep", view: { naps: 0 }, can: expect.arrayContaining(["on"]) });
  await expect(user.send({ type: "next" })).rejects.toMatchObject({ status: 409 });
  await s.restart({ down: "9d" });
  await expect
    .poll(async () => (await s.runtime.admin.peek({ tenant: "default", agent: "player", session: "test" })).state)
    .toEqual({ naps: 1 });
  expect((await user.view()).value).toEqual({ live: { track: "b", style: "bold" } });
});

test("a result from an earlier visit to a state moves nothing", async () => {
  const visits = [latch(), latch()];
  let calls = 0;
  const ask = defineEffect({
    effect: "read",
    input: z.undefined(),
    run: (_, __, at = calls++) => visits[at].pass().then(() => at),
  });
  const asker = defineSession({
    name: "asker",
    roles: { user: { sessions: "own", start: true } },
    state: z.object({ answer: z.number().optional() }),
    events: { again: { from: ["user"] } },
    effects: { ask },
    machine: (chart) =>
      chart({
        initial: "asking",
        states: {
          asking: {
            on: { again: { target: "asking", reenter: true } },
            invoke: {
              src: "ask",
              onDone: { target: "answered", actions: assign({ answer: ({ event }) => event.output }) },
              onError: {},
            },
          },
          answered: {},
        },
      }),
    views: { user: ({ data }) => data },
  });
  const user = (await stage(defineApp({ agents: [asker] }))).as("user");
  await user.start();
  await visits[0].reached;
  await user.send({ type: "again" });
  visits[0].open();
  await visits[1].reached;
  expect((await user.view()).state).toBe("asking");
  visits[1].open();
  expect(await user.settled()).toMatchObject({ state: "answered", view: { answer: 1 } });
});

test("a page that passes over other people's sessions names none of them in its cursor", async () => {
  const s = await stage(board);
  const start = (session, ward) => s.as("writer", { session }).start({ ward });
  await start("p-a-mine", "east");
  await start("p-z-mine", "east");
  for (let round = 0; round < 21; round++)
    await Promise.all(Array.from({ length: 100 }, (_, n) => start(`p-m${round}.${n}-hidden`, "west")));
  const nurse = { ...s.as("nurse").caller, claims: { ward: "east" } };
  for (const prefix of [undefined, "p-"]) {
    const [ids, cursors] = [[], []];
    do {
      const page = await s.runtime.sessions(nurse, "board", { cursor: cursors.at(-1), limit: 1000, prefix });
      ids.push(...page.sessions.map(({ id }) => id));
      cursors.push(page.next);
    } while (cursors.at(-1) !== undefined);
    expect(ids.toSorted()).toEqual(["p-a-mine", "p-z-mine"]);
    expect(cursors).toHaveLength(2);
    expect(Buffer.from(cursors[0], "base64url").toString()).not.toContain("hidden");
  }
});

test("a key is known however many others came after it", async () => {
  const writer = (await stage(board)).as("writer");
  for (let round = 0; round < 40; round++) {
    await writer.send(write("a"), { key: `k${round}` });
    expect(await writer.send(write("a"), { key: "k0" })).toMatchObject({ seq: 1 });
  }
});
