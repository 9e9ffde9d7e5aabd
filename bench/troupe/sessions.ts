import { defineItem, defineSession } from "troupe-runtime/engine";
import { z } from "zod";

const roles = { user: { sessions: "own", start: true }, staff: { sessions: "all" } } as const;
const text = z.object({ text: z.string() });

const note = defineItem({ kind: "note", data: text, views: { "*": ({ data }) => data.text } });

/** An event raises a counter and appends an item. */
export const counter = defineSession({
  name: "counter",
  roles,
  state: z.object({ count: z.number().default(0) }),
  events: { append: { from: ["user"], data: text } },
  items: [note],
  on: {
    append: (step, event) => {
      step.setState({ count: step.state.count + 1 });
      step.add(note.create(event.data));
    },
  },
  views: { "*": ({ data }) => data },
});

const approval = defineItem({
  kind: "approval",
  data: text,
  events: { approve: { from: ["staff"] } },
  machine: (chart) =>
    chart({
      initial: "pending",
      states: {
        pending: { on: { approve: "approved" }, after: { "3d": "expired" } },
        approved: { type: "final" },
        expired: { type: "final" },
      },
    }),
  index: ({ state }) => (state === "pending" ? [{ list: "requests", audience: ["staff"] }] : []),
  views: { "*": ({ data }) => data.text },
});

/** Waits on an approval with a deadline, listed in an inbox. One event creates it, so a million take minutes. */
export const request = defineSession({
  name: "request",
  roles,
  events: { message: { from: ["user"], data: text } },
  items: [approval],
  on: { message: (step, event) => void step.add(approval.create(event.data)) },
});

/** Sleeps until a given time, and records how late it woke. */
export const reminder = defineSession({
  name: "reminder",
  roles,
  state: z.object({ dueAt: z.number().default(0), waitMs: z.number().default(0), lateMs: z.number().optional() }),
  events: { remind: { from: ["user"], data: z.object({ at: z.number() }) } },
  on: { remind: (step, { data }) => step.setState({ dueAt: data.at, waitMs: data.at - step.now }) },
  actions: { ring: ({ step, data }) => step.setState({ lateMs: step.now - data.dueAt }) },
  machine: (chart) =>
    chart(
      {
        initial: "idle",
        states: { idle: { on: { remind: "waiting" } }, waiting: { after: { due: "rung" } }, rung: { entry: "ring" } },
      },
      { delays: { due: ({ context }) => context.waitMs } },
    ),
  index: ({ state }) => (state === "waiting" ? [{ list: "reminders", audience: ["staff"] }] : []),
  views: { "*": ({ data }) => data },
});
