import { readdirSync, renameSync } from "node:fs";
import {
  archiveSessions,
  defineAgent,
  defineApp,
  defineSession,
  eraseSession,
  folderBlobs,
  forkSession,
  importSessions,
  releaseSessions,
  tool,
} from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { isArchived } from "../../../src/features/checkpoints/stored.ts";
import { RELEASED } from "../../../src/machines/records.ts";
import { latch, never } from "../../support/latch.ts";
import { stage } from "../../support/stage.ts";
import { orders } from "./orders.ts";
import { as, exportOf, importer, order, shop, tempFolder } from "./shop.ts";

const address = { tenant: "default", ...order };
const operator = as("operator");
const lastText = (view) => view.items.findLast(({ kind }) => kind === "message").view.text;
const inbox = async (s) => (await s.runtime.list(as("manager"), "inbox")).entries.map(({ session }) => session);
const actsOf = async (s) => (await s.runtime.list(operator, "acts")).entries.map(({ summary }) => summary);

async function pending(options = {}, open = stage) {
  const made = shop(options);
  const s = await open(made.app);
  await s.as("customer").say("Refund 7");
  const approve = { type: "approve", item: (await s.as("manager").item("approval", "pending")).id };
  return { ...made, s, approve };
}

describe("a fork", () => {
  test("is left alone by code that is older than its closed items", async () => {
    const s = await stage(orders(2, { session: { version: 1 } }));
    await s.as("clerk").send({ type: "place" });
    await s.as("clerk").ask({ type: "accept", item: "i1" });
    const { session } = await forkSession(s.runtime, operator, { agent: "desk", session: "test" });
    await s.restart({ app: orders(1) });
    await expect(s.as("clerk", { session }).send({ type: "place" })).rejects.toMatchObject({ code: "newer_version" });
  });

  test("at any position of a refund never pays, asks nobody and leaves its source as it was", async () => {
    const { s, paid, approve } = await pending();
    const { seq, items } = await s.as("manager").ask(approve);
    for (let at = 1; at <= seq; at++) {
      const { session } = await forkSession(s.runtime, operator, order, { at });
      const manager = s.as("manager", { session });
      const asked = (await manager.settled()).items.find(({ can }) => can.includes("approve"));
      // Only from the first position does the model ask anew.
      expect(asked !== undefined).toBe(at === 1);
      expect(await inbox(s)).toEqual([]);
      if (asked) expect(lastText(await manager.ask({ type: "approve", item: asked.id }))).toMatch(/a fork never acts/);
      expect((await manager.settled()).state).toBe("idle");
    }
    expect(paid).toEqual(["7"]);
    expect((await s.as("manager").view()).items).toEqual(items);
    expect((await s.runtime.sessions(as("customer"), "refunds")).sessions).toMatchObject([{ id: "test" }]);
    expect(await s.runtime.publish(as("shop"), "order:7", { type: "orderChanged" })).toEqual({ delivered: 1 });
  });

  test("withdraws the approval that it would inherit, which stays open in its source", async () => {
    const { s, paid, approve } = await pending();
    await forkSession(s.runtime, operator, order, { session: "trial" });
    await expect(s.as("manager", { session: "trial" }).send(approve)).rejects.toThrow(/invalidated.*forked/);
    await s.as("manager").ask(approve);
    expect(paid).toEqual(["7"]);
  });

  test("thinks with the model that it was given, also after a restart", async () => {
    const other = scriptedModel(() => "A second opinion.", { name: "other" });
    const { s } = await pending({ forkModels: [other] });
    await forkSession(s.runtime, operator, order, { at: 1, session: "trial", model: "other" });
    await s.restart();
    expect(lastText(await s.as("manager", { session: "trial" }).settled())).toBe("A second opinion.");
    expect(other.requests[0].messages).toMatchObject([{ text: expect.stringContaining("Refund 7") }]);
    expect(lastText(await s.as("customer").say("Hello"))).toMatch(/^Heard/);
    await expect(forkSession(s.runtime, operator, order, { model: "none" })).rejects.toThrow(/forkModels`: other/);
  });

  test("sends nothing to other sessions, and fails the effects that its chart was waiting for", async () => {
    const working = latch();
    const refused = [];
    const job = defineSession({
      name: "job",
      roles: { user: { sessions: "all", start: true } },
      events: { tell: { from: ["user"] } },
      effects: { work: { run: () => working.pass() } },
      on: {
        tell: (step) => void step.send({ agent: "job", session: "other" }, { type: "tell" }),
        "send.refused": (_, { data }) => void refused.push(data.problem.message),
      },
      machine: (chart) =>
        chart({
          initial: "working",
          states: { working: { invoke: { src: "work", onDone: "done", onError: "stopped" } }, done: {}, stopped: {} },
        }),
    });
    const s = await stage(job);
    await s.as("user").start();
    await working.reached;
    await forkSession(s.runtime, operator, { agent: "job", session: "test" }, { session: "trial" });
    expect((await s.as("user", { session: "trial" }).ask({ type: "tell" })).state).toBe("stopped");
    await expect.poll(() => refused[0]).toMatch(/is a fork/);
    expect((await s.runtime.sessions(operator, "job")).sessions).toHaveLength(2);
  });

  test("reads for whoever made it, and not for the person in its source", async () => {
    const readers: string[] = [];
    const read = tool({
      description: "Read.",
      input: z.object({}),
      effect: "read",
      run: (_, { caller }) => readers.push(caller.sub),
    });
    const model = scriptedModel(({ messages }) =>
      messages.length === 1 ? { calls: [{ name: "read", input: {} }] } : "Done.",
    );
    const s = await stage(defineAgent({ name: "desk", instructions: "Help.", model, tools: { read } }));
    await s.as("user").say("Read my mail.");

    await forkSession(s.runtime, operator, { agent: "desk", session: "test" }, { at: 1 });

    await expect.poll(() => readers).toEqual(["user", "operator"]);
  });

  test("can be asked for twice, but replaces no session and starts only from a real position", async () => {
    const { s } = await pending();
    const fork = (options) => forkSession(s.runtime, operator, order, options);
    expect(await fork({ session: "trial", key: "k" })).toEqual(await fork({ session: "trial", key: "k" }));
    for (const options of [{ session: "test" }, { session: "trial" }, { session: "trial", key: "k", at: 1 }])
      await expect(fork(options)).rejects.toMatchObject({ status: 409 });
    for (const at of [0, 1.5, 99]) await expect(fork({ at })).rejects.toMatchObject({ status: 400 });
  });
});

describe("an import", () => {
  const embedded = async (app, options = {}) => {
    const s = await createStage(app, options);
    onTestFinished(() => s.close());
    return s;
  };

  test("carries a pending approval from the embedded store, with its keys, lists, topics and deadline", async () => {
    const { s: source, approve } = await pending({}, embedded);
    const hello = [{ type: "message", data: { text: "Hello \u2028 \u0001" } }, { key: "once" }];
    const first = await source.as("customer").send(...hello);
    await source.as("customer").settled();
    for (const session of ["stale", "late"])
      await source.as("customer", { session }).say(session === "stale" ? "Refund 8" : "Refund 9");
    const bytes = await exportOf(source.runtime);

    const { app, paid } = shop();
    const s = await stage(app);
    expect(await importSessions(s.runtime, importer, [bytes])).toEqual({
      imported: 4,
      present: 0,
      erased: 0,
      refused: [],
    });
    expect((await inbox(s)).sort()).toEqual(["late", "stale", "test"]);
    expect((await s.as("manager").view()).items).toEqual((await source.as("manager").view()).items);
    expect(await s.as("customer").send(...hello)).toEqual(first);
    expect(await releaseSessions(s.runtime, operator)).toEqual({ released: 3, setAside: 0 });
    await s.as("manager").ask(approve);
    await s.runtime.publish(as("shop"), "order:8", { type: "orderChanged" });
    expect(await inbox(s)).toEqual(["late"]);
    await s.advance("91d");
    await expect.poll(() => inbox(s)).toEqual([]);
    expect(await importSessions(s.runtime, importer, [bytes])).toMatchObject({ imported: 0, present: 4 });
    expect(paid).toEqual(["7"]);
    expect((await actsOf(s)).map(({ act, by }) => `${by} ${act}`).sort()).toEqual([
      "auditor export",
      "operator release",
      "troupe:import import",
      "troupe:import import",
    ]);
  });

  test("pays nothing until an operator releases it, and hears of facts meanwhile", async () => {
    const { s: source, approve } = await pending({}, embedded);
    await source.as("customer", { session: "stale" }).say("Refund 8");
    const { app, paid } = shop();
    const s = await stage(app);
    const attention = async () => (await s.runtime.list(operator, "attention")).entries.map(({ summary }) => summary);
    await importSessions(s.runtime, importer, [await exportOf(source.runtime)]);

    for (const session of ["test", "stale"]) await s.as("manager", { session }).ask(approve);
    await s.restart({ down: "1h" });
    await s.runtime.publish(as("shop"), "order:8", { type: "orderChanged" });
    await s.as("customer", { session: "new" }).say("Hello");
    expect(await attention()).toMatchObject([{ need: "held" }, { need: "held" }]);
    await expect(releaseSessions(s.runtime, importer)).rejects.toMatchObject({ status: 403 });
    expect(paid).toEqual([]);

    expect(await releaseSessions(s.runtime, operator, order)).toMatchObject({ released: 1 });
    await s.as("operator").item("toolCall", "succeeded");
    expect(await releaseSessions(s.runtime, operator)).toMatchObject({ released: 1 });
    await s.as("operator", { session: "stale" }).until(({ state }) => state === "idle");
    expect(paid).toEqual(["7"]);
    expect(await attention()).toEqual([]);
  });

  test("shares an idempotency key with its original only for the same action", async () => {
    const keys = [];
    const refund = { approval: undefined, run: (_, { idempotencyKey }) => void keys.push(idempotencyKey) };
    const source = await embedded(shop({ refund }).app);
    await source.as("customer").say("Hello");
    const backup = await exportOf(source.runtime);
    await source.as("customer").say("Refund 7");
    for (const text of ["Refund 7", "Refund 8"]) {
      const s = await embedded(shop({ refund }).app);
      await importSessions(s.runtime, importer, [backup]);
      await releaseSessions(s.runtime, operator);
      await s.as("customer").say(text);
    }
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2]);
  });

  test("answers a cancel at once, though its word to a sub-agent has to wait", async () => {
    const child = defineAgent({ name: "child", instructions: "Work.", model: scriptedModel(() => never()) });
    const model = scriptedModel(() => ({ calls: [{ name: "child", input: { task: "Go." } }] }));
    const app = defineApp({
      agents: [defineAgent({ name: "boss", instructions: "Lead.", model, subagents: [child] })],
    });
    const source = await embedded(app);
    await source.as("user").send({ type: "message", data: { text: "Go" } });
    await source.as("user").until(({ state }) => state === "waiting");
    const s = await stage(app);
    await importSessions(s.runtime, importer, [await exportOf(source.runtime)]);
    expect(await s.as("user").ask({ type: "cancel" })).not.toHaveProperty("settled", false);
  });

  test("sends nothing until it is released, though its deadlines pass", async () => {
    const relay = defineSession({
      name: "relay",
      roles: { user: { sessions: "all", start: true } },
      events: { tell: { from: ["user"] } },
      actions: { pass: ({ step }) => void step.send({ agent: "relay", session: "next" }, { type: "tell" }) },
      machine: (chart) =>
        chart({ initial: "set", states: { set: { after: { 86400000: "rung" } }, rung: { entry: "pass" } } }),
    });
    const source = await embedded(relay);
    await source.as("user").start();
    const s = await stage(relay);
    const sessions = async () => (await s.runtime.sessions(operator, "relay")).sessions;
    await importSessions(s.runtime, importer, [await exportOf(source.runtime)]);

    await s.advance("25h");
    await s.as("user").until(({ state }) => state === "rung");
    await s.restart({ down: "1m" });
    await s.as("user").view();
    expect(await sessions()).toHaveLength(1);

    await releaseSessions(s.runtime, operator);
    await expect.poll(sessions).toHaveLength(2);
  });

  test("does nothing on a release that is not stored", async () => {
    const { s: source, approve } = await pending({}, embedded);
    const checked = [];
    const { app } = shop({ refund: { precondition: ({ orderId }) => checked.push(orderId) > 0 } });
    const s = await stage(app, { reload: false });
    await importSessions(s.runtime, importer, [await exportOf(source.runtime, order)]);
    await s.as("manager").ask(approve);

    const { store } = s.runtime.ports;
    const commit = store.commit.bind(store);
    const earlier = latch();
    store.commit = async (writes) => {
      store.commit = async (later) => later.map(() => "unavailable");
      return earlier.pass().then(() => commit(writes));
    };
    const noted = s.runtime.admin.note(address, "audit.read", operator);
    await earlier.reached;
    const released = expect(s.runtime.admin.note(address, RELEASED, operator)).rejects.toMatchObject({ status: 503 });
    await new Promise(setImmediate);
    earlier.open();
    await Promise.all([noted, released]);
    store.commit = commit;
    await expect.poll(() => s.runtime.stats().running).toBe(0);
    expect(checked).toEqual([]);
  });

  test.each(["run", "precondition"])("gives no work to a worker that outlived its store in a %s", async (phase) => {
    const working = latch();
    const ran = [];
    const refund = {
      effect: "idempotent",
      precondition: () => phase !== "precondition" || working.pass().then(() => true),
      run: async () => (phase === "run" ? working.pass() : ran.push("refund")),
    };
    const { s, approve, model } = await pending({ refund }, (app) => embedded(app, { tuning: { leaseMs: 600_000 } }));
    await s.as("manager").send(approve);
    await working.reached;
    const backup = await exportOf(s.runtime, order);
    await s.runtime.admin.erase(address);
    await importSessions(s.runtime, importer, [backup]);

    working.open();
    await expect.poll(() => s.runtime.stats().running).toBe(0);
    expect({ ran, turns: model.requests.length }).toEqual({ ran: [], turns: 1 });
    await releaseSessions(s.runtime, operator);
    expect((await s.as("customer").settled()).state).toBe("idle");
  });

  test("is released past a session that only newer code can load", async () => {
    const source = await embedded(orders(1));
    await source.as("clerk", { session: "old" }).send({ type: "place" });
    await source.restart({ app: orders(2) });
    await source.as("clerk", { session: "new" }).send({ type: "place" });
    const s = await stage(orders(1));
    await importSessions(s.runtime, importer, [await exportOf(source.runtime)]);
    expect(await releaseSessions(s.runtime, operator)).toEqual({ released: 1, setAside: 1 });
  });

  test("treats an action that was about to start as unknown, because its source may have gone on", async () => {
    const checking = latch();
    const { s: source, approve } = await pending(
      { refund: { precondition: () => checking.pass().then(() => true) } },
      embedded,
    );
    await source.as("manager").send(approve);
    await checking.reached;
    const { app, paid } = shop();
    const s = await stage(app, { tuning: { leaseMs: 200 } });
    await importSessions(s.runtime, importer, [await exportOf(source.runtime, order)]);
    await releaseSessions(s.runtime, operator);
    await s.as("operator").item("toolCall", "unknown");
    expect(paid).toEqual([]);
  });
});

describe("the archive", () => {
  async function archived(after = "30d") {
    const folder = tempFolder();
    const made = await pending({ archive: { in: folderBlobs(folder, { shared: true }), after } });
    const files = () => readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".gz"));
    const away = () => isArchived(made.s.runtime, address);
    const putAway = async () =>
      expect(await archiveSessions(made.s.runtime, operator, order)).toEqual({ archived: 1, kept: 0 });
    return { ...made, folder, files, away, putAway };
  }

  test("takes a session only after the set time since its last event, across a restart", async () => {
    const { s, away, approve, paid } = await archived();
    await s.advance("20d");
    await s.as("customer").say("Still there?");
    await s.restart({ down: "20d" });
    await s.advance("1d");
    expect(await away()).toBe(false);
    await s.advance("10d");
    await expect.poll(away).toBe(true);
    expect(await s.runtime.admin.reader(address).cold(["j1"])).toEqual([undefined]);
    await s.as("manager").ask(approve);
    expect(paid).toEqual(["7"]);
  });

  test("keeps a session in lists and exports, and gives it back for every kind of reading", async () => {
    const { s, away, putAway, files } = await archived("never");
    const { items } = await s.as("manager").view();
    await putAway();
    expect(await inbox(s)).toEqual(["test"]);
    expect((await s.runtime.sessions(as("customer"), "refunds")).sessions).toMatchObject([
      { id: "test", state: "waiting" },
    ]);
    expect(String(await exportOf(s.runtime, order))).toContain("Refund 7");
    expect(await away()).toBe(true);

    expect((await s.as("manager").view()).items).toEqual(items);
    await putAway();
    expect((await s.as("auditor").view({ at: 1 })).items).toHaveLength(1);
    await putAway();
    const frames = [];
    await s.runtime.watch(as("manager"), order, { frame: (frame) => frames.push(frame), end() {} }, { after: 1 });
    await putAway();
    await s.runtime.publish(as("shop"), "order:7", { type: "orderChanged" });
    await expect
      .poll(() => frames.flatMap((frame) => frame.items ?? []).map(({ state }) => state))
      .toContain("invalidated");
    expect(files()).toHaveLength(1);
  });

  test.each([false, true])("lets a deadline fire (viewed in between: %s)", async (viewed) => {
    const { s, putAway } = await archived("never");
    await putAway();
    if (viewed) await s.as("manager").view();
    await s.restart({ down: "91d" });
    await expect.poll(() => inbox(s)).toEqual([]);
  });

  test("that cannot be read makes its sessions unavailable, and loses nothing", async () => {
    const { s, folder, putAway, approve, paid } = await archived();
    await putAway();
    renameSync(folder, `${folder}-away`);
    await expect(s.as("manager").send(approve)).rejects.toMatchObject({ status: 503 });
    renameSync(`${folder}-away`, folder);
    await s.as("manager").ask(approve);
    expect(paid).toEqual(["7"]);
  });

  test("is not turned back by a former owner's late copy", async () => {
    const { s, putAway } = await archived();
    const stale = await s.runtime.admin.dump(address);
    await s.as("customer").say("One more thing");
    await putAway();
    await s.runtime.use({ name: "archive" }).put(stale);
    expect(lastText(await s.as("customer").view())).toContain("One more thing");
  });

  test("is not harmed by another store that uses the same place for an import or a namesake", async () => {
    const { s, folder, putAway, approve, paid } = await archived("never");
    const backup = await exportOf(s.runtime, order);
    await putAway();
    const other = await createStage(shop({ archive: { in: folderBlobs(folder), after: "never" } }).app);
    onTestFinished(() => other.close());

    await importSessions(other.runtime, importer, [backup]);
    expect(await archiveSessions(other.runtime, operator, order)).toEqual({ archived: 1, kept: 0 });
    await eraseSession(other.runtime, operator, order);
    await other.as("customer").say("Hello");
    await eraseSession(other.runtime, operator, order);

    await s.as("manager").ask(approve);
    expect(paid).toEqual(["7"]);
  });

  test("leaves what is recent or at work", async () => {
    const running = latch();
    const { s, approve } = await pending({
      refund: { timeout: "9d", run: () => running.pass() },
      archive: { in: folderBlobs(tempFolder(), { shared: true }) },
    });
    await s.as("customer", { session: "idle" }).say("Hello");
    await s.as("manager").send(approve);
    await running.reached;
    const archive = (idleFor) => archiveSessions(s.runtime, operator, { agent: "refunds", idleFor });
    expect(await archive("1h")).toEqual({ archived: 0, kept: 2 });
    await expect.poll(() => archive("1ms")).toEqual({ archived: 1, kept: 1 });
  });
});

describe("an erasure", () => {
  test("removes the session, its forks and its archived copy, stays on record and outlasts a restore", async () => {
    const folder = tempFolder();
    const { s } = await pending({ archive: { in: folderBlobs(folder, { shared: true }) } });
    const { session } = await forkSession(s.runtime, operator, order);
    await s.as("manager", { session }).settled();
    await s.as("customer", { session: "kept" }).say("Hello");
    const backup = await exportOf(s.runtime, { agent: "refunds" });
    await archiveSessions(s.runtime, operator, order);

    const { erased } = await eraseSession(s.runtime, operator, order, { reason: "Request 12" });
    expect(erased.map((ref) => ref.session)).toEqual([session, "test"]);
    await expect(s.as("auditor").view()).rejects.toMatchObject({ status: 404 });
    expect(readdirSync(folder, { recursive: true }).filter((name) => name.includes("."))).toEqual([]);
    const keys = (await s.runtime.ports.store.scan("", undefined, 1_000)).map(([key]) => key);
    expect(keys.filter((key) => key.includes("/test"))).toEqual([]);
    expect(await actsOf(s)).toContainEqual({
      act: "erase",
      by: "operator",
      ...order,
      reason: "Request 12",
      at: expect.any(Number),
    });
    expect(await importSessions(s.runtime, importer, [backup])).toMatchObject({ imported: 0, present: 1, erased: 2 });
  });

  test("takes the sessions that it delegated to along, but a fork does not take its source's", async () => {
    const researcher = defineAgent({
      name: "researcher",
      instructions: "Research.",
      model: scriptedModel(() => "Found."),
    });
    const model = scriptedModel(({ messages }) =>
      messages.length === 1 ? { calls: [{ name: "researcher", input: { task: "Look" } }] } : "Done.",
    );
    const s = await stage(defineAgent({ name: "refunds", instructions: "Delegate.", model, subagents: [researcher] }));
    await s.as("user").say("Go");
    await s.as("user").until((view) => lastText(view) === "Done.");
    const fork = await forkSession(s.runtime, operator, order, { at: 2 });
    await s.as("operator", fork).until(({ state }) => state === "idle");
    expect((await eraseSession(s.runtime, operator, fork)).erased).toHaveLength(1);
    expect((await eraseSession(s.runtime, operator, order)).erased.map(({ agent }) => agent)).toEqual([
      "researcher",
      "refunds",
    ]);
  });

  test("keeps a result that was on its way out of a new session of the same name", async () => {
    const first = latch();
    const generate = async ({ messages: [{ text }] }) => {
      if (text.includes("secret")) await first.pass();
      else first.open();
      return { text: `About ${text}` };
    };
    const s = await stage(shop({ agent: { model: { name: "slow", generate } } }).app);
    await s.as("customer").send({ type: "message", data: { text: "my secret" } });
    await first.reached;
    await eraseSession(s.runtime, operator, order);
    expect(JSON.stringify(await s.as("customer", { sub: "another" }).say("Hello"))).not.toContain("secret");
  });
});

test("an erasure that is repeated with its key spares a new session of the same id", async () => {
  const { s } = await pending();
  const first = await eraseSession(s.runtime, operator, order, { key: "k1" });
  await s.as("customer").say("Refund 8");
  expect(await eraseSession(s.runtime, operator, order, { key: "k1" })).toEqual(first);
  expect((await s.as("customer").view()).items).not.toEqual([]);
  expect(await actsOf(s)).toHaveLength(1);
  await eraseSession(s.runtime, operator, order, { key: "k2" });
  expect(await actsOf(s)).toHaveLength(2);
});
