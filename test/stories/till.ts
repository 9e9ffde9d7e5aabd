/** Two sessions without a model, for events that are refused after their handler has asked for work. */
import { z } from "zod";
import { defineSession, systemCaller } from "../../src/index.ts";
import { current } from "./world.ts";

/** What a sale's handler puts in the till's state. */
export const SALE_NOTES = {
  "plain text": () => "thanks",
  "a frozen BigInt": () => Object.freeze({ cents: 500n }),
  "a frozen function": () => Object.freeze({ run() {} }),
  "a frozen cycle": () => {
    const cycle: { self?: object } = {};
    cycle.self = cycle;
    return Object.freeze(cycle);
  },
  "a refusal": () => "refused",
};

const sale = z.object({ id: z.string(), note: z.enum(Object.keys(SALE_NOTES)) });

export const books = defineSession({
  name: "books",
  roles: {},
  events: { sold: { from: [], data: z.string() } },
  effects: { book: { run: (id: string) => void current.world.bookings.push(id) } },
  on: { sold: (step, { data }) => void step.run("book", data) },
});

export const till = defineSession({
  name: "till",
  roles: { shop: { sessions: "all", start: true } },
  state: z.object({ note: z.unknown().optional() }),
  events: { sale: { from: ["shop"], data: sale } },
  effects: { charge: { run: (id: string) => void current.world.charges.push(id) } },
  on: {
    sale(step, { data: { id, note } }) {
      step.run("charge", id);
      step.send(
        { agent: "books", session: "all" },
        { type: "sold", data: id },
        { as: systemCaller("default"), start: {} },
      );
      step.setState({ note: SALE_NOTES[note]() });
      if (note === "a refusal") step.refuse("The till is closed.");
    },
  },
});
