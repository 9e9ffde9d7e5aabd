import { exportSessions, importSessions } from "troupe-runtime";
import { defineItem, defineSession, systemCaller } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

const address = { tenant: "default", agent: "vault", session: "test" };
const person = (sub, ...roles) => ({ sub, roles, tenant: "default" });
const roles = { user: { sessions: "own", start: true } };

const parcel = z.object({
  due: z.date(),
  cents: z.bigint(),
  tags: z.set(z.string()),
  prices: z.map(z.string(), z.bigint()),
  label: z.instanceof(Uint8Array),
});
const PARCEL = {
  due: new Date("2031-05-04T10:00:00Z"),
  cents: 2n ** 70n,
  tags: new Set(["a"]),
  prices: new Map([["tea", 5n]]),
  label: new Uint8Array([1, 2, 255]),
};
const PARCEL_JSON = {
  due: "2031-05-04T10:00:00.000Z",
  cents: "1180591620717411303424",
  tags: ["a"],
  prices: [["tea", "5"]],
  label: "AQL/",
};

function vault(seen = []) {
  const kept = defineItem({ kind: "kept", data: parcel, views: { user: ({ data }) => data } });
  return defineSession({
    name: "vault",
    roles,
    state: z.object({ last: parcel.optional(), echoed: parcel.optional() }),
    items: [kept],
    events: { keep: { from: ["user"], data: parcel }, look: { from: ["user"] } },
    effects: { echo: { effect: "read", run: (input) => input } },
    on: {
      keep(step, { data }) {
        step.setState({ last: data });
        step.add(kept.create(data));
        step.run("echo", data);
        step.reply(data);
      },
      "effect.settled": (step, { data }) => step.setState({ echoed: data.output }),
      look: (step) => void seen.push(step.state.last, step.state.echoed, step.item(kept, "i1").data),
    },
    index: ({ data }) => (data.last ? [{ list: "parcels", audience: ["user"], summary: data.last }] : []),
  });
}

test.each([
  ["as they are", PARCEL],
  ["in their JSON form", PARCEL_JSON],
])("values that are sent %s keep their types through effects, restarts and exports", async (_, data) => {
  const seen = [];
  const source = await stage(vault(seen));
  const { reply } = await source.as("user").send({ type: "keep", data });
  await source.as("user").settled();
  await source.restart();
  await source.as("user").send({ type: "look" });
  expect([reply, ...seen]).toStrictEqual([PARCEL, PARCEL, PARCEL, PARCEL]);
  expect((await source.as("user").item("kept")).view).toEqual(PARCEL_JSON);
  expect((await source.runtime.list(person("user", "user"), "parcels")).entries[0].summary).toEqual(PARCEL_JSON);

  const target = await stage(vault());
  const bytes = await exportSessions(source.runtime, person("amy", "auditor"), { agent: "vault" });
  expect(await importSessions(target.runtime, person("ian", "troupe:import"), bytes)).toMatchObject({ imported: 1 });
  expect((await target.runtime.admin.peek(address)).state).toStrictEqual({ last: PARCEL, echoed: PARCEL });
});

test("a schema runs once, and a repeat is recognised by what was written", async () => {
  let batches = 0;
  const priced = z.object({ euros: z.number().transform((n) => n * 100), batch: z.number().default(() => ++batches) });
  const events = [];
  const till = defineSession({
    name: "vault",
    roles,
    input: priced,
    events: { pay: { from: ["user"], data: priced }, branch: { from: ["user"] }, hello: { from: ["user"] } },
    on: {
      pay: (_, event) => void events.push(event),
      branch: (step) =>
        void step.send(
          { agent: "vault", session: "branch" },
          { type: "hello" },
          { start: { input: step.input, parsed: true }, awaited: true },
        ),
    },
  });
  const staged = await stage(till);
  const user = staged.as("user");
  await user.start({ euros: 5 });
  const pay = (euros) => user.send({ type: "pay", data: { euros } }, { key: "once" });
  const first = await pay(7);
  await staged.restart();
  expect([await user.start({ euros: 5 }), await pay(7)]).toEqual([{ seq: 1 }, first]);
  expect(events).toMatchObject([{ data: { euros: 700, batch: 2 }, written: { euros: 7 } }]);
  await expect(pay(8)).rejects.toMatchObject({ code: "key_conflict" });

  await user.ask({ type: "branch" });
  expect((await staged.runtime.admin.peek({ ...address, session: "branch" })).input).toEqual({ euros: 500, batch: 1 });
  const unchecked = { start: { input: "anything", parsed: true } };
  await expect(staged.as("user", { session: "other" }).send({ type: "hello" }, unchecked)).rejects.toMatchObject({
    code: "invalid_event",
  });
});

test.each([
  ["a function inside a frozen object", () => Object.freeze({ call() {} })],
  ["a promise", () => Promise.resolve()],
  ["a frozen cycle", () => ((cycle) => Object.freeze(Object.assign(cycle, { cycle })))({})],
])("a step that stores %s starts no effect and sends nothing, also after a restart", async (_, make) => {
  let charges = 0;
  const till = defineSession({
    name: "vault",
    roles,
    state: z.object({ last: z.unknown().optional() }),
    events: { pay: { from: ["user"] }, ping: { from: ["user"] } },
    effects: { charge: { effect: "read", run: () => void charges++ } },
    on: {
      pay(step) {
        step.run("charge");
        step.send({ agent: "vault", session: "ledger" }, { type: "ping" }, { awaited: true });
        step.setState({ last: make() });
      },
    },
  });
  const staged = await stage(till);
  await staged.as("user").start();
  await expect(staged.as("user").send({ type: "pay" })).rejects.toThrow();
  await staged.as("user").ask({ type: "ping" });
  await staged.restart();
  await staged.as("user").settled();
  expect([charges, await staged.runtime.admin.peek({ ...address, session: "ledger" })]).toEqual([0, undefined]);
});

test("an index that throws when a timer fires leaves a failed event, which an operator retries", async () => {
  const reminder = (index) =>
    defineSession({
      name: "vault",
      roles,
      machine: (chart) => chart({ initial: "waiting", states: { waiting: { after: { "1h": "due" } }, due: {} } }),
      index,
    });
  const staged = await stage(reminder(() => []));
  await staged.as("user").start();
  await staged.restart({ app: reminder(({ data }) => data.missing.entries), down: "2h" });
  expect((await staged.as("user").view()).state).toBe("waiting");
  const { entries } = await staged.runtime.list(person("olga", "operator"), "attention");
  expect(entries).toMatchObject([{ summary: { need: "failedEvent", type: "timer.fired" } }]);
  await staged.restart({ app: reminder(() => []) });
  const retried = await staged.as("operator").ask({ type: "retryEvent", data: { seq: entries[0].summary.seq } });
  expect(retried.state).toBe("due");
});

test("a handler that only returns a promise or a generator has not handled its event", async () => {
  const late = defineSession({
    name: "vault",
    roles,
    events: { later: { from: [] }, never: { from: [] } },
    on: { later: () => Promise.reject(new Error("Too late.")), never: () => (function* () {})() },
  });
  const { runtime } = await stage(late);
  await runtime.start(systemCaller("default"), address);
  for (const type of ["later", "never"])
    await expect(runtime.send(systemCaller("default"), address, { type })).rejects.toMatchObject({
      code: "handler_failed",
    });
});

test("a new version does not transform stored data again, and makes a Date of one that was kept as text", async () => {
  const cents = z.number().transform((euros) => euros * 100);
  const app = (version, due) => {
    const bill = defineItem({
      kind: "bill",
      version,
      data: z.object({ cents, due }),
      views: { user: ({ data }) => [data.cents, typeof data.due] },
    });
    const onStart = (step) => void step.add(bill.create({ cents: 5, due: "2031-05-04" }));
    return defineSession({ name: "vault", roles, items: [bill], onStart });
  };
  const staged = await stage(app(1, z.string()));
  await staged.as("user").start();
  await staged.restart({ app: app(2, z.date()) });
  expect((await staged.as("user").item("bill")).view).toEqual([500, "object"]);
});
