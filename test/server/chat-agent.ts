import { defineAgent, defineApp, serve, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";
import { callerAt, secret, tokenFor } from "./api.ts";

export const REFUND = { name: "refund", input: { orderId: "order-7" } };
export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

/** An agent for the protocols' tests: a manager approves and sees its refunds, and a customer does neither. */
export function refundsAgent(script, { approval = {}, tools = {}, ...more } = {}) {
  const refunded = [];
  const model = scriptedModel(script);
  const agent = defineAgent({
    name: "refunds",
    description: "Refunds orders.",
    model,
    instructions: "Help.",
    roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } },
    events: { orderChanged: { from: ["manager"], model: false } },
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        visibleTo: ["manager"],
        approval: { from: ["manager"], invalidatedBy: ["orderChanged"], ...approval },
        run: ({ orderId }) => `receipt-${refunded.push(orderId)}`,
      }),
      ...tools,
    },
    ...more,
  });
  return { agent, model, refunded };
}

export async function serveRefunds(script, more = {}) {
  const { agent, model, refunded } = refundsAgent(script, more);
  const s = await stage(defineApp({ agents: [agent] }));
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const http = (role, who?) => callerAt(server.url, tokenFor(role, who));
  return { s, model, refunded, server, url: server.url, http };
}

/** The options of an agent whose model thinks aloud for managers, and answers once it is released. */
export function thinker() {
  const { reply, release } = slowReply("Yes.", "");
  async function generate(request, call) {
    call.onReasoning?.("Hm.");
    return { text: await reply(request, call) };
  }
  return { options: { model: { name: "thinker", generate }, reasoningVisibleTo: ["manager"] }, release };
}

/** A reply that streams its first words and then waits. */
export function slowReply(first, rest) {
  let release: () => void;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  async function reply(_, { onToken }) {
    onToken(first);
    await released;
    return first + rest;
  }
  return { reply, release: () => release() };
}
