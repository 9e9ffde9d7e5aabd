import { defineAgent, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";

test("an approved call runs once, across a restart, and the model answers with its result", async () => {
  const refunded: string[] = [];
  const model = scriptedModel([{ calls: [{ name: "refund", input: { orderId: "7" } }] }, "Refunded."]);
  const refund = tool({
    description: "Refund an order.",
    input: z.object({ orderId: z.string() }),
    approval: { from: ["manager"], expiresAfter: "3d", invalidatedBy: ["orderChanged"] },
    run: async ({ orderId }) => `refund ${refunded.push(orderId)}`,
  });
  const s = await stage(
    defineAgent({
      name: "refunds",
      model,
      instructions: "Help with refunds.",
      roles: {
        customer: { sessions: "own", chat: true },
        manager: { sessions: "all", chat: true },
        shop: { sessions: "all" },
      },
      events: { orderChanged: { from: ["shop"], data: z.object({ note: z.string() }) } },
      tools: { refund },
    }),
  );

  expect((await s.as("customer").say("Refund order 7")).state).toBe("waiting");
  await s.restart();
  const approval = await s.as("manager").item("approval", "pending");
  expect(approval.can).toEqual(["approve", "reject", "edit"]);
  const view = await s.as("manager").ask({ type: "approve", item: approval.id });

  expect(view.items.map(({ kind, state }) => `${kind} ${state}`)).toEqual([
    "message sent",
    "toolCall succeeded",
    "approval approved",
    "message sent",
  ]);
  expect(view.state).toBe("idle");
  expect(refunded).toEqual(["7"]);
  expect(model.requests[1]?.messages.at(-1)).toMatchObject({ role: "tool", text: "refund 1" });
});
