/** People and a schedule start three-level delegations on one budget each, while cancels race them. */
import assert from "node:assert/strict";
import { z } from "zod";
import { defineAgent, defineApp, Problem, schedule, tool } from "../../../src/index.ts";
import { scriptedModel } from "../../../src/testing/scripted-model.ts";
import type { Scenario } from "../world.ts";

const as = (role: string) => ({ sub: role, tenant: "default", roles: [role] });
const EVERY_MS = 2_000;
const TURNS = 14;

const work: Scenario = (world) => {
  const { random } = world;
  /** The keys under which each worker really dug. */
  const dug = new Map<string, Set<string>>();
  const slow = { name: "slow", aroundTurn: (turn, next) => world.work(turn.context, 300).then(() => next(turn)) };
  const agentOf = (name: string, calls, more) => {
    const script = ({ messages }) => (messages.some(({ role }) => role === "tool") ? "Done." : { calls });
    return defineAgent({
      name,
      instructions: name,
      model: scriptedModel(script, { record: false }),
      features: [slow],
      ...more,
    });
  };
  const dig = tool({
    description: "Dig.",
    input: z.object({}),
    effect: "idempotent",
    async run(_, context) {
      await world.work(context, 500);
      dug.set(context.address.session, (dug.get(context.address.session) ?? new Set()).add(context.idempotencyKey));
    },
  });
  const hand = (name: string) => ({ name, input: { task: "Go." } });
  const worker = agentOf("worker", [{ name: "dig" }], { tools: { dig } });
  const lead = agentOf("lead", [hand("worker"), hand("worker")], { subagents: [worker] });
  const boss = agentOf("boss", [hand("lead")], { subagents: [lead], budget: { perRun: { turns: TURNS } } });
  const tick = schedule({ every: EVERY_MS, instruction: "Go.", missed: "all", overlap: "allow" });
  const clerk = agentOf("clerk", [hand("worker")], { subagents: [worker], triggers: { tick } });
  const timetable = { agent: "_schedule", session: "clerk.tick" };

  const person = (session: string) => async () => {
    const to = { agent: "boss", session };
    await world.idle(6_000);
    await world.send(as("user"), to, { type: "message", data: { text: "Go." } });
    await world.idle(2_000);
    if (random.chance(0.4)) await world.send(as("user"), to, { type: "cancel" });
  };
  const operator = async () => {
    await new Promise<void>((resolve) => world.timeline.after(12_000, resolve));
    while ((await world.send(as("operator"), timetable, { type: "pause" })) instanceof Problem) await world.idle(1_000);
  };

  async function read(agent: string) {
    const sessions = world.addresses(agent).map(async (address) => {
      const journal = await world.journal(address);
      const items = [...new Map(journal.flatMap((entry) => entry.items ?? []).map((item) => [item.id, item])).values()];
      const ofKind = (kind: string) => items.filter((item) => item.kind === kind);
      const assigned = journal.filter(({ event }) => event.type === "work.assigned").map(({ event }) => event.data);
      return { ...address, root: ofKind("session")[0], runs: ofKind("run"), children: ofKind("delegation"), assigned };
    });
    return (await Promise.all(sessions)).filter(({ root }) => root);
  }

  return {
    app: defineApp({ agents: [boss, clerk] }),
    callers: [person("a"), person("b"), operator],
    async check() {
      const all = (await Promise.all(["boss", "lead", "worker", "clerk"].map(read))).flat();
      const delegations = all.flatMap(({ children }) => children);
      for (const { agent, session, root, runs, assigned } of all) {
        world.count(`${agent} sessions that came to rest ${root.value}`);
        // Calls that faults cut off count against the budget, so a tree may have run out.
        assert.match(
          String(root.value),
          agent === "clerk" ? /idle/ : /idle|paused|waiting/,
          `${agent}/${session} is ${root.value}.`,
        );
        assert.ok(runs.length <= 1 || agent === "boss", `${agent}/${session} ran twice.`);
        assert.equal(assigned.length, agent === "boss" ? 0 : 1, `${agent}/${session} was not assigned once.`);
        if (agent === "worker" || agent === "lead")
          assert.equal(
            delegations.filter(({ data }) => data.child.session === session).length,
            1,
            `${session} has no parent.`,
          );
      }
      for (const { value, data } of delegations) {
        const child = all.find(({ session }) => session === data.child.session);
        world.count(`delegations that ended ${value}`);
        assert.ok(child, `The child ${data.child.session} never started.`);
        assert.equal(
          child.root.value === "idle",
          value !== "running",
          `A delegation is ${value}, and its child ${child.root.value}.`,
        );
        const times = dug.get(child.session)?.size ?? 0;
        assert.ok(times <= 1, `${child.session} dug under two keys.`);
        if (value === "succeeded") assert.equal(child.runs[0]?.data.outcome, "completed");
      }
      for (const { root } of await read("_budget"))
        assert.ok(root.data.spent.turns <= TURNS, "A budget was overspent.");

      const clerks = all.filter(({ agent }) => agent === "clerk");
      const times = clerks.map(({ assigned }) => Date.parse(assigned[0].trigger.scheduledFor)).sort();
      const [{ root }] = await read("_schedule");
      const { anchor, firedUpTo, running } = root.data;
      const expected = Array.from(
        { length: Math.max(0, Math.floor((firedUpTo - anchor) / EVERY_MS)) },
        (_, n) => anchor + (n + 1) * EVERY_MS,
      );
      assert.deepEqual(times, expected, "An occurrence did not fire exactly once.");
      assert.deepEqual(running, [], "The schedule still waits for a run.");
    },
  };
};

export default work;
