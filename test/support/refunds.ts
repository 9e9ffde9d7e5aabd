import { defineAgent, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";
import { stage } from "./stage.ts";

export const callRefund = (...orderIds: string[]) => ({
  calls: orderIds.map((orderId) => ({ name: "refund", input: { orderId } })),
});

export const summary = (view) => view.items.map(({ kind, state }) => `${kind} ${state}`);

/** Everything that the model was shown in its latest request, as one text. */
export const lastSeen = (model) =>
  model.requests
    .at(-1)
    .messages.map(({ text }) => text)
    .join("\n");

/** The refunds agent on a stage, with a ledger of what its tool did. */
export async function refunds(script, refund = {}, agent = {}, options = {}) {
  const paid: string[] = [];
  const model = scriptedModel(script);
  const definition = defineAgent({
    name: "refunds",
    model,
    instructions: "Help with refunds.",
    roles: {
      customer: { sessions: "own", chat: true },
      manager: { sessions: "all", chat: true },
      shop: { sessions: "all" },
    },
    events: { orderChanged: { from: ["shop"], data: z.object({ orderId: z.string() }) } },
    ...agent,
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        run: ({ orderId }) => {
          paid.push(orderId);
          return `refunded ${orderId}`;
        },
        ...refund,
      }),
      ...agent.tools,
    },
  });
  const s = await stage(definition, options);
  return {
    s,
    model,
    paid,
    customer: s.as("customer"),
    manager: s.as("manager"),
    shop: s.as("shop"),
    operator: s.as("operator"),
  };
}
