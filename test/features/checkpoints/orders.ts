import { defineApp, defineItem, defineSession } from "troupe-runtime";
import { z } from "zod";

/**
 * An order waits for a clerk and is then shipped. Version 2 renames the states `waiting` and `shipping`, and
 * counts in cents. `item` and `session` replace parts of either definition.
 */
export function orders(
  version: 1 | 2,
  { lapse = "3d", ship = (_: unknown): unknown => "shipped", item = {}, session = {}, app = {} } = {},
) {
  const [waiting, shipping] = version === 1 ? ["waiting", "shipping"] : ["inReview", "dispatching"];
  const renamed = { waiting: "inReview", shipping: "dispatching" };
  const order = defineItem({
    kind: "order",
    version,
    data: version === 1 ? z.object({ euros: z.number() }) : z.object({ cents: z.number() }),
    migrations: { 2: ({ state, data }) => ({ state: renamed[state], data: { cents: data.euros * 100 } }) },
    events: { accept: { from: ["clerk"] } },
    effects: { ship: { run: (_, context) => ship(context) } },
    machine: (chart) =>
      chart({
        initial: waiting,
        states: {
          [waiting]: { after: { [lapse]: "lapsed" }, on: { accept: shipping } },
          [shipping]: { invoke: { src: "ship", onDone: "shipped", onError: "lapsed" } },
          shipped: { type: "final" },
          lapsed: { type: "final" },
        },
      }),
    views: { clerk: ({ data }) => data },
    ...item,
  });
  const count = version === 1 ? "count" : "placed";
  const desk = defineSession({
    name: "desk",
    version,
    state: z.object({ [count]: z.number().default(0) }),
    migrations: { 2: ({ data }) => ({ data: { placed: data.count } }) },
    roles: { clerk: { sessions: "all", start: true } },
    events: { place: { from: ["clerk"] } },
    items: [order],
    on: {
      place(step) {
        step.setState({ [count]: step.state[count] + 1 });
        step.reply(step.add(order.create({ euros: 5, cents: 500 })));
      },
    },
    views: { clerk: ({ data }) => data },
    ...session,
  });
  return defineApp({ agents: [desk], ...app });
}
