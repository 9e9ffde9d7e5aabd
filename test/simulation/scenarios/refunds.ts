/** An agent proposes refunds, managers approve them, and the shop's news races each one to its start. */
import assert from "node:assert/strict";
import { z } from "zod";
import { defineAgent, defineApp, Problem, tool } from "../../../src/index.ts";
import { scriptedModel } from "../../../src/testing/scripted-model.ts";
import type { Scenario } from "../world.ts";

const tenant = "default";
const as = (role: string, sub = role) => ({ sub, tenant, roles: [role] });

const refunds: Scenario = (world) => {
  const { random } = world;
  /** What really happened outside, by the key of each call. */
  const done = new Map<string, { session: string; item: string; tool: string }>();
  const action = (name: string, options) =>
    tool({
      description: name,
      input: z.object({}),
      timeout: "4s",
      approval: { from: ["manager"], expiresAfter: "8s", invalidatedBy: ["orderChanged"] },
      precondition: (_, context) => world.work(context, 200).then(() => true),
      async run(_, context) {
        await world.work(context, random.pick([10, 500, 5_000]));
        done.set(context.idempotencyKey, { session: context.address.session, item: context.item, tool: name });
        await world.work(context, random.pick([10, 1_000]));
        if (world.stormy && random.chance(0.15)) throw new Error("The connection was reset.");
        return "done";
      },
      ...options,
    });
  const tools = {
    refund: action("refund", {}),
    traceableRefund: action("traceableRefund", {
      reconcile: (_, { idempotencyKey }) =>
        done.has(idempotencyKey) ? { outcome: "succeeded", output: "found" } : { outcome: "absent" },
    }),
    credit: action("credit", { effect: "idempotent" }),
  };
  const model = scriptedModel(
    ({ messages }) =>
      /Refund me/.test(messages.at(-1)?.text ?? "") ? { calls: [{ name: random.pick(Object.keys(tools)) }] } : "Noted.",
    { record: false },
  );
  const agent = defineAgent({
    name: "refunds",
    model,
    instructions: "Help with refunds.",
    roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all" }, shop: { sessions: "all" } },
    events: { orderChanged: { from: ["shop"] } },
    tools,
    features: [{ name: "slow", aroundTurn: (turn, next) => world.work(turn.context, 300).then(() => next(turn)) }],
  });

  const order = (session: string) => async () => {
    const to = { agent: "refunds", session };
    const approve = async (manager: string): Promise<void> => {
      await world.idle(1_000);
      const view = await world.call((runtime) => runtime.view(as("manager", manager), to));
      const item = view instanceof Problem ? undefined : view.items.find(({ can }) => can.includes("approve"))?.id;
      if (item) await world.send(as("manager", manager), to, { type: "approve", item });
    };
    const interfere = async (): Promise<void> => {
      await world.idle(1_500);
      const key = random.token();
      const how = random.pick(["not", "not", "send", "enqueue", "cancel"]);
      if (how === "send") await world.send(as("shop"), to, { type: "orderChanged" });
      if (how === "enqueue")
        await world.call((runtime) => runtime.enqueue(as("shop"), to, { type: "orderChanged" }, { key }));
      if (how === "cancel") await world.send(as("customer"), to, { type: "cancel" });
    };
    for (let round = 0; round < 3; round++) {
      await world.send(as("customer"), to, { type: "message", data: { text: "Refund me." } });
      await Promise.all([approve("mia"), approve("max"), interfere(), world.watch(as("customer"), to, 2_500)]);
    }
  };

  return {
    app: defineApp({ agents: [agent] }),
    callers: ["a", "b", "c"].map(order),
    async check() {
      for (const address of world.addresses("refunds")) {
        const journal = await world.journal(address);
        const items = new Map(journal.flatMap((entry) => entry.items ?? []).map((item) => [item.id, item]));
        assert.match(String(items.get("session")?.value), /idle|waiting/, "A run did not come to rest.");
        for (const call of [...items.values()].filter(({ kind }) => kind === "toolCall")) {
          const keys = [...done.values()].filter(
            ({ session, item }) => session === address.session && item === call.id,
          );
          const where = `${call.id} of ${address.session}, which is ${call.value},`;
          world.count(`calls that ended ${call.value}`);
          assert.ok(keys.length <= 1, `Promise 4: ${where} acted under two keys.`);
          if (keys.length === 0) {
            assert.notEqual(call.value, "succeeded", `${where} never acted.`);
            continue;
          }
          assert.match(String(call.value), /succeeded|unknown|running|stopping/, `Promise 4: ${where} did act.`);
          const start = journal.findIndex(({ event }) => event.type === "effect.started" && event.item === call.id);
          const between = journal.slice(call.data.since, start).map(({ event }) => event.type);
          assert.ok(start > 0 && between.includes("approve"), `${where} acted with no approval.`);
          assert.ok(!between.includes("orderChanged"), `Promise 3: ${where} started after a fact had invalidated it.`);
        }
      }
    },
  };
};

export default refunds;
