/** The engine drives charts through XState's private parts. This holds it to what a real XState actor does. */
import fc from "fast-check";
import { defineSession, systemCaller } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { assign, createActor, createMachine, enqueueActions, fromPromise } from "xstate";
import { z } from "zod";
import { PureSession } from "./pure-session.ts";

const EVENTS = ["a", "b", "c"];
const SETTINGS = { seed: Number(process.env.SEED ?? 14), numRuns: Number(process.env.RUNS ?? 300) };

/** Gives the same numbers for the same seed, so a chart is built twice alike. */
function randomFrom(seed) {
  const numbers = fc.sample(fc.noBias(fc.nat(9_999)), { seed, numRuns: 1_500 });
  let at = 0;
  const below = (limit) => numbers[at++ % numbers.length] % limit;
  return { below, chance: (percent) => below(100) < percent, pick: (list) => list[below(list.length)] };
}

/** A chart of nested, parallel, final and history states, with guards, timers, invokes and raised events. */
function randomChart(seed) {
  const { below, chance, pick } = randomFrom(seed);
  const nodes = [];
  function grow(id, depth, type) {
    const node = { id, type };
    nodes.push(node);
    if (type !== "compound" && type !== "parallel") return node;
    const kinds =
      type === "parallel" ? ["compound"] : depth > 1 ? ["atomic"] : ["atomic", "atomic", "compound", "parallel"];
    const children = Array.from({ length: 2 + below(2) }, (_, at) => [
      `s${at}`,
      grow(`${id}_${at}`, depth + 1, pick(kinds)),
    ]);
    node.states = Object.fromEntries(children);
    if (type === "parallel") return node;
    node.initial = "s0";
    if (chance(30)) node.states.end = grow(`${id}_end`, depth + 1, "final");
    if (depth > 0 && chance(40))
      node.states.back = Object.assign(grow(`${id}_back`, depth + 1, "history"), {
        history: pick(["deep", "shallow"]),
      });
    return node;
  }
  const root = grow("n", 0, "compound");

  let notes = 0;
  const note = () => ({ type: "note", params: { label: notes++ } });
  const count = assign({ n: ({ context }) => context.n + 1 });
  // A raised or eventless transition spends fuel, so that no chart goes round for ever.
  const spend = assign({ fuel: ({ context }) => context.fuel - 1 });
  const hasFuel = ({ context }) => context.fuel > 0;
  const action = () => {
    const [type, label, delay] = [pick(EVENTS), notes++, chance(50) ? 1 + below(40) : undefined];
    return pick([
      note(),
      note(),
      count,
      { type: "note", params: ({ context }) => ({ label, n: context.n }) },
      enqueueActions(({ context, enqueue }) => {
        if (context.fuel <= 0) return;
        enqueue(spend);
        enqueue.raise({ type, data: 0 }, { delay });
      }),
    ]);
  };
  const guards = [
    undefined,
    undefined,
    ({ context }) => context.n % 2 === 0,
    ({ event }) => event.data === 1,
    "isSmall",
  ];
  // XState can reach an illegal set of states by entering a history state from within its parent, so no chart does.
  const targetsFrom = ({ id }) =>
    nodes.slice(1).filter((node) => node.type !== "history" || (id !== "n" && !id.startsWith(node.id.slice(0, 3))));
  const move = (from) => ({
    target: chance(85) ? `#${pick(targetsFrom(from)).id}` : undefined,
    guard: pick(guards),
    reenter: chance(20),
    actions: Array.from({ length: below(3) }, action),
  });
  const fuelled = (from) => ({ ...move(from), guard: hasFuel, actions: [spend, note()] });
  for (const node of nodes.filter(({ type }) => type !== "history")) {
    if (chance(40)) node.entry = [action()];
    if (chance(30) && node !== root) node.exit = [note()];
    if (node.type === "final") continue;
    node.on = Object.fromEntries(
      EVENTS.filter(() => chance(45)).map((type) => [type, chance(30) ? [move(node), move(node)] : move(node)]),
    );
    if (node === root) continue;
    if (chance(25)) node.after = { [1 + below(40)]: move(node) };
    if (chance(8)) node.always = fuelled(node);
    if (chance(50) && node.states) node.onDone = fuelled(node);
    // An error that no transition takes ends a real actor, so `onError` has no guard.
    if (chance(15))
      node.invoke = { src: "job", input: node.id, onDone: move(node), onError: { ...move(node), guard: undefined } };
  }
  return root;
}

const isSmall = ({ context }) => context.n < 3;
const CONTEXT = { n: 0, fuel: 12 };

function ours(seed) {
  const session = new PureSession(
    defineSession({
      name: "chart",
      roles: {},
      state: z.object({ n: z.number().default(CONTEXT.n), fuel: z.number().default(CONTEXT.fuel) }),
      events: Object.fromEntries(EVENTS.map((type) => [type, { from: [], data: z.number() }])),
      effects: { job: { effect: "read", run() {} } },
      actions: { note: ({ step, params }) => step.log(params) },
      machine: (chart) => chart(randomChart(seed), { guards: { isSmall } }),
    }),
  );
  const notes = [];
  const take = ({ entry, thrown }) => {
    if (thrown) throw thrown;
    notes.push(...(entry.log ?? []));
  };
  const caller = systemCaller("default");
  take(session.step({ kind: "event", caller }));
  const jobs = () => (session.state.head.root.open ? [...session.state.effects.values()] : []);
  return {
    send(event) {
      try {
        take(session.step({ kind: "event", caller, event }));
      } catch (error) {
        if (error.code !== "not_possible") throw error;
      }
    },
    wait: (ms) => session.advance(ms).forEach(take),
    finish(job, succeeds) {
      const outcome = succeeds ? { type: "succeeded" } : { type: "failed", error: { code: "failed", message: "" } };
      take(session.step({ kind: "outcome", effect: jobs().find(({ input }) => input === job).id, outcome }));
    },
    look: () => ({
      value: session.state.head.root.value,
      context: session.state.head.root.data,
      jobs: jobs()
        .map(({ input }) => input)
        .sort(),
      notes,
    }),
  };
}

function theirs(seed) {
  const notes = [];
  const jobs = new Map();
  const timers = new Set();
  let now = 0;
  const clock = {
    setTimeout(task, ms) {
      const timer = { at: now + ms, task };
      timers.add(timer);
      return timer;
    },
    clearTimeout: (timer) => timers.delete(timer),
  };
  const job = fromPromise(
    ({ input, signal }) => new Promise((resolve, reject) => jobs.set(input, { resolve, reject, signal })),
  );
  const machine = createMachine(
    { ...randomChart(seed), context: CONTEXT },
    { guards: { isSmall }, actors: { job }, actions: { note: (_, params) => void notes.push(params) } },
  );
  const actor = createActor(machine, { clock }).start();
  return {
    send: (event) => actor.getSnapshot().status === "active" && actor.send(event),
    wait(ms) {
      for (const until = now + ms; ; ) {
        const [due] = [...timers].filter(({ at }) => at <= until).sort((a, b) => a.at - b.at);
        now = due?.at ?? until;
        if (!due) return;
        timers.delete(due);
        due.task();
      }
    },
    async finish(input, succeeds) {
      const { resolve, reject } = jobs.get(input);
      jobs.delete(input);
      (succeeds ? resolve : reject)({});
      await new Promise(setImmediate);
    },
    look() {
      const { value, context, status } = actor.getSnapshot();
      const running = status === "active" ? [...jobs].filter(([, { signal }]) => !signal.aborted) : [];
      return { value, context, jobs: running.map(([input]) => input).sort(), notes };
    },
  };
}

const moves = fc.array(
  fc.oneof(
    { weight: 4, arbitrary: fc.record({ event: fc.record({ type: fc.constantFrom(...EVENTS), data: fc.nat(1) }) }) },
    { weight: 1, arbitrary: fc.record({ waitMs: fc.integer({ min: 1, max: 30 }) }) },
    { weight: 1, arbitrary: fc.record({ succeeds: fc.boolean() }) },
  ),
  { minLength: 1, maxLength: 25, size: "max" },
);

test("a random chart goes through the same states, data, actions, timers and invokes as under a real actor", async () => {
  const visited = new Set();
  const property = fc.asyncProperty(fc.noShrink(fc.nat()), moves, async (seed, script) => {
    const [engine, xstate] = [ours(seed), theirs(seed)];
    expect(engine.look()).toEqual(xstate.look());
    for (const { event, waitMs, succeeds } of script) {
      const [job] = xstate.look().jobs;
      for (const side of [engine, xstate]) {
        if (event) side.send(event);
        else if (waitMs) side.wait(waitMs);
        else if (job) await side.finish(job, succeeds);
      }
      expect(engine.look()).toEqual(xstate.look());
      visited.add(`${seed} ${JSON.stringify(engine.look().value)}`);
    }
  });
  await fc.assert(property, SETTINGS);
  expect(visited.size).toBeGreaterThan(2 * SETTINGS.numRuns);
});

test("entering a history state from within its parent starts no second copy of a running effect", () => {
  const inner = { invoke: { src: "pay", onError: {} }, on: { a: "#back" }, initial: "one", states: { one: {} } };
  const states = {
    outer: { initial: "inner", states: { inner, back: { id: "back", type: "history", history: "deep" } } },
  };
  const session = new PureSession(
    defineSession({
      name: "chart",
      roles: {},
      events: { a: { from: [] } },
      effects: { pay: { run() {} } },
      machine: (chart) => chart({ initial: "outer", states }),
    }),
  );
  for (const _ of [1, 2, 3]) session.step({ kind: "event", caller: systemCaller("default"), event: { type: "a" } });
  expect(session.state.effects.size).toBe(1);
});
