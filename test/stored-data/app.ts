/** The app that wrote the stored data. Its names and shapes are in that data, so they must not change. */
import { defineAgent, defineApp, defineWorkflow, schedule, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

/** Where the virtual clock stood when the data was written. */
export const WRITTEN_AT = new Date("2026-03-02T12:00:00Z");
export const LESSON = "Ann wants refunds as vouchers.";
export const LONG_TEXT = "Long enough to be stored by its hash: café, 東京, 🎭. ".repeat(12);
export const FIRST_MESSAGE = [{ type: "message", data: { text: LONG_TEXT } }, { key: "first" }] as const;

export function shop() {
  /** What the tools did to the outside world. */
  const acts: string[] = [];
  const input = z.object({ order: z.string() });
  const acting = (name: string) => ({
    description: `${name} an order.`,
    input,
    run({ order }: { order: string }) {
      acts.push(`${name} ${order}`);
      if (name === "charge") throw new Error("The line went dead.");
      return "Done.";
    },
  });
  const model = scriptedModel(({ messages }) => {
    const last = messages.at(-1);
    const [, name, order] = (last?.role === "user" && /Please (\w+) (\w+)/.exec(last.text)) || [];
    return name ? { calls: [{ name, input: { order } }] } : "Noted.";
  });
  const desk = defineAgent({
    name: "desk",
    model,
    instructions: "Help with orders.",
    roles: { customer: { sessions: "own", chat: true }, manager: { sessions: "all" }, shop: { sessions: "all" } },
    events: { orderChanged: { from: ["shop"] } },
    tools: {
      refund: tool({
        ...acting("refund"),
        topics: ({ order }) => [`order:${order}`],
        approval: { from: ["manager"], quorum: 2, expiresAfter: "3d", invalidatedBy: ["orderChanged"] },
      }),
      charge: tool(acting("charge")),
      count: tool(acting("count")),
    },
    lessons: true,
    budget: { perRun: { turns: 20 } },
    triggers: { morning: schedule({ cron: "0 9 * * *", instruction: "Please count stock" }) },
  });
  const delivery = defineWorkflow({
    name: "delivery",
    input,
    roles: { customer: { sessions: "own", start: true } },
    steps: (flow) =>
      flow
        .tool("pack", tool(acting("pack")), { input: (scope) => scope.input })
        .wait("cool", "2d")
        .tool("ship", tool(acting("ship")), { input: (scope) => scope.input }),
  });
  return { app: defineApp({ agents: [desk, delivery] }), acts, model };
}
