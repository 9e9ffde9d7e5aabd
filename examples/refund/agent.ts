import { defineAgent, type Model, type ToolContext, ToolError, tool } from "troupe-runtime";
import { z } from "zod";
import type { Refund } from "./payments.ts";

const APPROVAL_ABOVE_CENTS = 5_000;

export function refundAgent(model: Model, paymentsUrl: string) {
  async function payments<T>({ credentials, signal }: ToolContext, path: string, body?: object): Promise<T> {
    const headers = { authorization: `Bearer ${credentials.get("payments")}` };
    const method = body ? "POST" : "GET";
    const response = await fetch(paymentsUrl + path, { method, headers, body: JSON.stringify(body), signal });
    if (response.ok) return (await response.json()) as T;
    // Only a refusal proves that nothing happened. Any other failure leaves the outcome unknown.
    throw new (response.status < 500 ? ToolError : Error)(await response.text());
  }

  return defineAgent({
    name: "refunds",
    model,
    instructions:
      "You refund orders that arrived damaged or were lost. Look the order up first, and record your judgement " +
      "with each refund. Tell the customer that the money has arrived only once that is confirmed.",
    roles: {
      customer: { sessions: "own", chat: true },
      manager: { sessions: "all", chat: true },
      payments: { sessions: "all" },
    },
    events: {
      settlement: {
        from: ["payments"],
        data: z.object({ refundId: z.string(), status: z.enum(["settled", "returned"]) }),
      },
    },
    judgements: { visibleTo: ["manager"] },
    policy: ({ capability, input }) =>
      capability === "refund" && Number(input.cents) > APPROVAL_ABOVE_CENTS
        ? { approval: { from: ["manager"], expiresAfter: "3d" }, rule: "large refunds" }
        : "allow",
    tools: {
      lookUpOrder: tool({
        description: "Read what was bought and paid, and how the delivery went.",
        input: z.object({ orderId: z.string() }),
        effect: "read",
        credentials: { payments: "orders:read" },
        run: ({ orderId }, context) => payments(context, `/orders?${new URLSearchParams({ id: orderId })}`),
      }),
      refund: tool({
        description: "Pay money back for an order.",
        input: z.object({ orderId: z.string(), cents: z.number().int().positive() }),
        credentials: { payments: "refunds:write" },
        topics: ({ orderId }) => [`order:${orderId}`],
        run: (input, context) => payments<Refund>(context, "/refunds", { ...input, reference: context.idempotencyKey }),
        async reconcile(_, context) {
          const [found] = await payments<Refund[]>(context, `/refunds?reference=${context.idempotencyKey}`);
          return found ? { outcome: "succeeded", output: found } : { outcome: "absent" };
        },
        confirmedBy: {
          events: ["settlement"],
          within: "5d",
          escalateTo: ["manager"],
          verdict({ data }, { output }) {
            if (data.refundId !== (output as Refund).id) return undefined;
            return data.status === "settled" ? "confirmed" : "contradicted";
          },
        },
      }),
    },
  });
}
