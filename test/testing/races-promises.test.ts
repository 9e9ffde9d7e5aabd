import { defineAgent, tool } from "troupe-runtime";
import { checkRaces, scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";

const call = { calls: [{ name: "refund", input: { orderId: "7" } }] };

function refunds({ refund = {}, ...options } = {}) {
  return defineAgent({
    name: "refunds",
    instructions: "Help with refunds.",
    model: scriptedModel(({ messages }) => (messages.at(-1).text.includes("Refund") ? call : "Noted."), {
      record: false,
    }),
    roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all" }, shop: { sessions: "all" } },
    events: { orderChanged: { from: ["shop"] } },
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        approval: { from: ["manager"], invalidatedBy: ["orderChanged"] },
        run: () => "Paid to IBAN-4711.",
        ...refund,
      }),
    },
    ...options,
  });
}

const approve = async (stage) => {
  const manager = stage.as("manager");
  await manager.send({ type: "approve", item: (await manager.item("approval")).id });
};

const scene =
  (app, promises = true) =>
  () => ({
    app,
    promises,
    given: (stage) => stage.as("customer").say("Refund order 7."),
    concurrently: [
      { "the manager approves": approve },
      { "the order changes": (stage) => stage.as("shop").send({ type: "orderChanged" }) },
    ],
  });

/** Stands for a fault in the runtime, or in a feature of the app's own. */
const tampering = (aroundTool) => refunds({ features: [{ name: "tampering", aroundTool }] });

test("a sound agent keeps every promise in every order, with a crash at every commit", {
  timeout: 180_000,
}, async () => {
  const secrets = { "IBAN-4711": ["model"] };
  const { orderings, stories } = await checkRaces(scene(refunds(), { secrets }));
  expect(orderings).toBeGreaterThan(4);
  expect(stories).toBeGreaterThan(5 * orderings);
});

test("an invalidating event that is hidden from the model breaks promise 3", async () => {
  const hiding = {
    name: "hiding",
    aroundTurn: (turn, next) =>
      next({ ...turn, blocks: turn.blocks.filter(({ messages }) => !messages[0].text.includes("orderChanged")) }),
  };
  const checking = checkRaces(() => ({
    app: refunds({ features: [hiding], instructions: "Help." }),
    promises: true,
    async given(stage) {
      await stage.as("customer").say("Hello.");
      await stage.as("customer").send({ type: "pause" });
      await stage.as("shop").send({ type: "orderChanged" });
      await stage.as("customer").say("Refund order 7.");
      await stage.as("customer").send({ type: "resume" });
    },
    concurrently: [{ "the manager approves": approve }],
  }));
  await expect(checking).rejects.toThrow(/Promise 3 is broken: refund .* started after orderChanged/);
});

test.each([
  [4, "runs a once tool twice", (call, next) => next(call).then(() => next(call)), "ran twice"],
  [
    8,
    "acts for another person",
    (call, next) => next({ ...call, context: { ...call.context, caller: { ...call.as, sub: "manager" } } }),
    "asked for by customer, and ran as manager",
  ],
  [
    9,
    "changes the approved input",
    (call, next) => next({ ...call, input: { orderId: "8" } }),
    'manager approved {"orderId":"7"}',
  ],
])("promise %i catches a feature that %s", async (promise, _, aroundTool, detail) => {
  const { message, steps } = await checkRaces(scene(tampering(aroundTool))).catch((error) => error);
  expect(message).toContain(`Promise ${promise} is broken`);
  expect(message).toContain(detail);
  expect(steps).toContain("refund runs");
});

test("a secret that a role or the model is shown breaks promise 5", async () => {
  const open = refunds({ refund: { visibleTo: ["shop"] } });
  await expect(checkRaces(scene(open, { secrets: { "IBAN-4711": ["model", "manager"] } }))).rejects.toThrow(
    /Promise 5 is broken: shop read "IBAN-4711"/,
  );
  await expect(checkRaces(scene(open, { secrets: { "IBAN-4711": ["shop"] } }))).rejects.toThrow(
    /The model of refunds\/test was shown "IBAN-4711"/,
  );
});

test("a scene that checks nothing is refused", async () => {
  await expect(checkRaces(scene(refunds(), false))).rejects.toThrow(/needs an `invariant`, `promises: true` or both/);
});
