import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { defineAgent, defineApp, startRuntime, systemCaller, tool } from "troupe-runtime";
import { defineItem, defineSession } from "troupe-runtime/engine";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { seal } from "../../src/machines/seal.ts";
import { openEmbedded } from "../../src/runtime/embedded.ts";
import { pack, unpack } from "../../src/store/packing.ts";
import { latch } from "../support/latch.ts";

function folder(): string {
  const data = mkdtempSync(join(tmpdir(), "troupe-"));
  onTestFinished(() => rmSync(data, { recursive: true, force: true }));
  return data;
}

/** A stage whose commits pass through `onCommit`, which may hold them, watch them or answer for the store. */
async function watched(app, onCommit, options = {}) {
  const data = folder();
  const ports = async (clock) => {
    const opened = await openEmbedded({ data, clock });
    const commit = opened.store.commit.bind(opened.store);
    opened.store.commit = (writes) => onCommit(writes, commit);
    return opened;
  };
  const s = await createStage(app, { ports, ...options });
  onTestFinished(() => s.close());
  return s;
}

async function metered(app, options = {}) {
  const written: string[] = [];
  const record = (writes, commit) => {
    for (const { hot, cold, index } of writes)
      written.push(...[...hot, ...cold, ...index].map(([name, text]) => name + text));
    return commit(writes);
  };
  return { s: await watched(app, record, options), take: () => written.splice(0).join("") };
}

const entry = defineItem({
  kind: "entry",
  data: z.object({ text: z.string() }),
  machine: (chart) =>
    chart({ initial: "open", states: { open: { after: { "3d": "closed" } }, closed: { type: "final" } } }),
  views: { user: ({ data }) => data.text },
});
const diary = defineSession({
  name: "diary",
  roles: { user: { sessions: "own", start: true } },
  items: [entry],
  events: { add: { from: ["user"], data: z.object({ text: z.string() }) } },
  on: { add: (step, { data }) => void step.add(entry.create(data)) },
});
const add = (text) => ({ type: "add", data: { text } });

const awkwardText = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.string({ minLength: 600, maxLength: 900 }),
  fc.string().map((text) => `\u0001${text}`),
  fc.constant("\ud800"),
);
const json = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    awkwardText,
    fc.jsonValue({ maxDepth: 1 }),
    fc.array(tie("value")),
    fc.dictionary(fc.oneof(fc.string(), fc.constant("__proto__")), tie("value")),
  ),
})).value;

test("any JSON comes back from storage as it went in, and as `seal` keeps it in memory", async () => {
  await fc.assert(
    fc.asyncProperty(json, async (value) => {
      const kept = new Map();
      const text = pack(seal({ value }), (name, large) => kept.set(name, large));
      const [back] = await unpack([text], async (names) => names.map((name) => kept.get(name)));
      const mended = JSON.stringify({ value }).replace(/\\(?:\\|ud[89a-f]..)/g, (escaped) =>
        escaped.length > 2 ? "\ufffd" : escaped,
      );
      expect(JSON.stringify(back)).toBe(mended);
      expect(JSON.stringify(seal({ value }))).toBe(mended);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("values that storage would lose are refused", () => {
  for (const value of [
    new ArrayBuffer(1),
    new Float32Array(1),
    new Set([1]).values(),
    { *[Symbol.iterator]() {} },
    () => 1,
    Promise.resolve(),
  ])
    expect(() => seal({ value })).toThrow(/cannot be stored/);
  expect(seal({ at: new Date(0), gone: undefined })).toStrictEqual({ at: new Date(0) });
});

test("an event writes as much in a session of 2,000 open items as in one of 10", async () => {
  const { s, take } = await metered(diary);
  const costAfter = async (count) => {
    await Promise.all(Array.from({ length: count }, () => s.as("user").send(add("filler"))));
    take();
    await s.as("user").send(add("measured"));
    return take().length;
  };
  const small = await costAfter(10);
  expect((await costAfter(2_000)) / small).toBeLessThan(1.1);
});

test("a turn writes as much late in a conversation as early, and a large result is stored once", async () => {
  const large = "0123456789".repeat(2_000);
  const script = ({ messages }) =>
    messages.at(-1).role === "user" ? { calls: [{ name: "read", input: {} }] } : "Read.";
  const read = tool({ description: "Read.", input: z.object({}), effect: "read", run: () => large });
  const { s, take } = await metered(
    defineAgent({
      name: "reader",
      model: scriptedModel(script, { contextWindow: 1e9 }),
      instructions: "Read.",
      tools: { read },
    }),
  );
  const turns = [];
  for (let turn = 0; turn < 60; turn++) {
    await s.as("user").say("Again");
    turns.push(take());
  }
  expect(turns.join("").split(large)).toHaveLength(2);
  expect(turns[59].length / turns[4].length).toBeLessThan(1.1);
});

test("nothing is answered, shown or run before its commit is on disk", async () => {
  const disk = latch();
  const model = scriptedModel(["Hello."]);
  const s = await watched(defineAgent({ name: "a", model, instructions: "" }), (writes, commit) =>
    disk.pass().then(() => commit(writes)),
  );
  const released = [];
  const sending = s
    .as("user")
    .send({ type: "message", data: { text: "Hi" } })
    .then(() => released.push("reply"));
  await disk.reached;
  const viewing = s
    .as("user")
    .view()
    .then(() => released.push("view"));
  await s.advance("1s");
  expect([released, model.requests]).toEqual([[], []]);
  disk.open();
  await Promise.all([sending, viewing]);
});

test.each([
  ["unknown", true],
  ["unknown", false],
  ["unavailable", false],
])("after a commit that is %s (written: %s), a retry with the key applies the event once", async (verdict, written) => {
  let failing = true;
  const s = await watched(diary, async (writes, commit) => {
    if (!failing) return commit(writes);
    failing = false;
    if (written) await commit(writes);
    return writes.map(() => verdict);
  });
  await expect(s.as("user").send(add("a"), { key: "k" })).rejects.toMatchObject({ status: 503 });
  expect(await s.as("user").send(add("a"), { key: "k" })).toEqual({ seq: 1 });
  expect((await s.as("user").view()).items).toHaveLength(1);
});

test("sessions share commits, and a full mailbox refuses at once", async () => {
  const disk = latch();
  const sizes = [];
  const s = await watched(diary, (writes, commit) =>
    disk.pass().then(() => sizes.push(writes.length) && commit(writes)),
  );
  const others = Array.from({ length: 50 }, (_, n) => s.as("user", { session: `s${n}` }).send(add("a")));
  const accepted = Array.from({ length: 4_096 }, () =>
    s.runtime.send(systemCaller("default"), { agent: "diary", session: "test" }, add("a")),
  );
  await expect(s.as("user").send(add("one too many"))).rejects.toMatchObject({ status: 429 });
  disk.open();
  await Promise.all([...others, ...accepted]);
  expect(sizes.length).toBeLessThan(5);
});

test("a waiting session leaves memory, and its timer still fires", async () => {
  const { s } = await metered(diary);
  await s.as("user").send(add("a"));
  await s.advance("2m");
  expect(s.runtime.stats().awake).toBe(0);
  await s.advance("3d");
  expect(
    (await s.runtime.journal(s.as("operator").caller, { agent: "diary", session: "test" })).at(-1).event.type,
  ).toBe("timer.fired");
});

test("a session with a broken snapshot is set aside, and no other is touched", async () => {
  const s = await watched(diary, (writes, commit) =>
    commit(
      writes.map((write) =>
        write.key.endsWith("/broken") && write.hot.has("head")
          ? { ...write, hot: new Map([...write.hot, ["head", "{oops"]]) }
          : write,
      ),
    ),
  );
  for (const session of ["broken", "fine"]) await s.as("user", { session }).send(add("a"));
  await s.restart();
  await expect(s.as("user", { session: "broken" }).send(add("b"))).rejects.toMatchObject({ code: "set_aside" });
  expect(await s.as("user", { session: "fine" }).send(add("b"))).toEqual({ seq: 2 });
  expect((await s.runtime.list(s.as("operator").caller, "attention")).entries).toMatchObject([
    { session: "broken", summary: { need: "setAside" } },
  ]);
  expect((await s.runtime.sessions(s.as("user").caller, "diary")).sessions).toMatchObject([{ id: "fine" }]);
});

test("a second runtime on the same folder is refused until the first has stopped", async () => {
  const options = { data: folder() };
  const app = defineApp({ agents: [diary] });
  const first = await startRuntime(app, options);
  await expect(startRuntime(app, options)).rejects.toThrow(/Another Troupe runtime is using the data folder/);
  await first.close();
  await (await startRuntime(app, options)).close();
});

test("a crowded node refuses new events only while its processor is saturated, and takes them again after", async () => {
  const disk = latch();
  const s = await watched(diary, (writes, commit) => disk.pass().then(() => commit(writes)));
  const sent = Array.from({ length: 2_100 }, (_, n) =>
    s
      .as("user", { session: `s${n % 10}` })
      .send(add("a"))
      .catch(({ status }) => status),
  );
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  await expect(s.as("user").send(add("refused"))).rejects.toMatchObject({ status: 429 });
  disk.open();
  await Promise.all(sent);
  expect(await s.as("user").send(add("taken"))).toHaveProperty("seq");
});
