import { appendFile } from "node:fs/promises";
import { defineAgent, type Model, tool } from "troupe-runtime";
import { z } from "zod";

/** `ledger` is a file that stands for the payment system. */
export function claimsAgent(model: Model, ledger: string) {
  return defineAgent({
    name: "claims",
    model,
    instructions: "Settle insurance claims. Ask for a photo of the damage and the cost of repair, then pay that cost.",
    roles: {
      customer: { sessions: "own", chat: true },
      // They see the conversation and its photos, and cannot write in it.
      adjuster: { sessions: "all", read: true },
      supervisor: { sessions: "all", read: true },
    },
    tools: {
      payOut: tool({
        description: "Pay a claim.",
        input: z.object({ amount: z.int().positive().describe("In whole euros.") }),
        visibleTo: ["customer", "adjuster", "supervisor"],
        approval: {
          when: ({ amount }) => amount > 1_000,
          from: ["adjuster"],
          escalate: { after: "1d", to: ["supervisor"] },
        },
        async run({ amount }, { caller }) {
          await appendFile(ledger, `${amount} to ${caller.sub}\n`);
          return `Paid ${amount} euros.`;
        },
      }),
    },
  });
}
