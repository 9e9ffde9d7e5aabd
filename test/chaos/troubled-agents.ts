/** Agents for the faults that come from inside: tools that hang, throw or take long, and a model with a limit. */
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, type Model, tool } from "troupe-runtime";
import { z } from "zod";
import { model } from "./agents.ts";

export const REPLY_MS = 500;
const input = z.object({ id: z.string() });
const never = (): Promise<never> => new Promise(() => {});

export const troubled = defineAgent({
  name: "troubled",
  model,
  instructions: "Do as you are told.",
  tools: {
    hang: tool({
      description: "Ignores its timeout.",
      input,
      effect: "read",
      timeout: "300ms",
      attempts: 2,
      run: never,
    }),
    drop: tool({
      description: "Has a connection that emits an error with no listener.",
      input,
      effect: "read",
      timeout: "2s",
      attempts: 2,
      run() {
        setTimeout(() => new EventEmitter().emit("error", new Error("The connection dropped.")), 10);
        return never();
      },
    }),
    last: tool({
      description: "Takes as many milliseconds as its id says, and honours its signal.",
      input,
      run: ({ id }, { signal }) => sleep(Number(id), "Done.", { signal }),
    }),
  },
});

const limitedModel: Model = {
  name: "limited",
  scripted: true,
  limit: { concurrency: 20 },
  generate: () => sleep(REPLY_MS, { text: "Done." }),
};

export const limited = defineAgent({ name: "limited", model: limitedModel, instructions: "Answer." });
