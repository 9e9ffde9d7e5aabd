import { defineAgent, defineApp, defineItem, defineSession, type Model, openaiModel, tool } from "troupe-runtime";
import { z } from "zod";

const text = z.object({ text: z.string() });

const note = defineItem({
  kind: "note",
  data: z.object({ text: z.string(), price: z.string().optional() }),
  events: { hide: { from: ["clerk"] } },
  machine: (chart) =>
    chart({ initial: "shown", states: { shown: { on: { hide: "hidden" } }, hidden: { type: "final" } } }),
  index: ({ state }) => (state === "shown" ? [{ list: "notes", audience: ["clerk"] }] : []),
  views: {
    clerk: ({ data }) => data,
    guest: ({ state, data }) => (state === "shown" ? { text: data.text } : undefined),
  },
});

/** No model: a clerk sees each note whole, and a guest only the text of those that are shown. */
export const board = defineSession({
  name: "board",
  description: "A board of notes.",
  roles: {
    guest: { sessions: "own", start: true },
    clerk: { sessions: "all", start: true },
    regional: { sessions: (claims) => claims.region === "north" },
  },
  events: {
    pin: { from: ["guest", "clerk"], data: text.extend({ price: z.string().optional() }) },
    store: { from: ["guest"], data: z.unknown() },
    explode: { from: ["guest"] },
  },
  items: [note],
  on: {
    pin: (step, { data }) => void step.add(note.create(data)),
    store: () => {},
    explode: () => {
      throw new Error("a private detail");
    },
  },
});

export function shopApp(model: Model) {
  const roles = {
    customer: { sessions: "own", chat: true },
    manager: { sessions: "all", chat: true },
    shop: { sessions: "all" },
  } as const;
  const refunds = defineAgent({
    name: "refunds",
    model,
    instructions: "Help with refunds.",
    roles,
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        approval: { from: ["manager"] },
        run: async () => "refunded",
      }),
    },
  });
  const orders = defineAgent({
    name: "orders",
    model,
    instructions: "Follow an order.",
    roles,
    input: z.object({ orderId: z.string() }),
    topics: ({ orderId }) => [`order:${orderId}`],
    events: { shipped: { from: ["shop"], data: z.object({ by: z.string() }), model: false } },
  });
  return defineApp({ agents: [refunds, orders, board] });
}

/** For real processes. The test points it at its own provider, and without one at a closed port. */
export default shopApp(
  openaiModel("test", { api: "chat", baseUrl: process.env.TEST_PROVIDER ?? "http://127.0.0.1:1/v1", apiKey: "test" }),
);
