/** The app under chaos. Every effect writes to a ledger that Troupe knows nothing about. */
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineApp } from "troupe-runtime";
import { defineEffect, defineItem, defineSession } from "troupe-runtime/engine";
import { z } from "zod";
import { desk, purchase } from "./agents.ts";
import { limited, troubled } from "./troubled-agents.ts";

const CLOCK_STEP_MS = 3_500;

// On a node, SIGUSR2 steps the time of day forward, and the next steps it back, as a time service would.
if (process.env.CHAOS_NODE !== undefined) {
  const { now } = Date;
  let offsetMs = 0;
  Date.now = () => now() + offsetMs;
  process.on("SIGUSR2", () => {
    offsetMs = CLOCK_STEP_MS - offsetMs;
  });
}

const entry = z.object({ id: z.string(), work: z.enum(["once", "idempotent", "timer", "relay"]).optional() });

const act = (effect: "once" | "idempotent") =>
  defineEffect({
    effect,
    input: z.string(),
    async run(id, { idempotencyKey }) {
      appendFileSync(
        process.env.CHAOS_LEDGER as string,
        `${id} ${idempotencyKey} ${process.pid} ${process.env.CHAOS_NODE}\n`,
      );
      // Faults must be able to fall between the action and its report.
      await sleep(Math.random() * 100);
    },
  });

const invoking = (src: "once" | "idempotent") => ({
  invoke: { src, input: ({ context }) => context.id, onDone: "done", onError: "failed" },
  on: { "effect.unknown": "unknown" },
});

const job = defineItem({
  kind: "job",
  data: entry,
  effects: { once: act("once"), idempotent: act("idempotent") },
  machine: (chart) =>
    chart({
      initial: "new",
      states: {
        new: {
          always: [
            { guard: ({ context }) => context.work === "timer", target: "sleeping" },
            { guard: ({ context }) => context.work === "once", target: "acting" },
            { target: "repeating" },
          ],
        },
        sleeping: { after: { 2000: "acting" } },
        acting: invoking("once"),
        repeating: invoking("idempotent"),
        done: { type: "final" },
        failed: { type: "final" },
        unknown: { type: "final" },
      },
    }),
});

const tally = defineSession({
  name: "tally",
  roles: { user: { sessions: "all", start: true }, feed: { sessions: "all", start: true } },
  state: z.object({ count: z.number().default(0) }),
  items: [job],
  events: { add: { from: ["user", "feed"], data: entry } },
  on: {
    add(step, { data }) {
      step.setState({ count: step.state.count + 1 });
      if (data.work === "relay") {
        const to = { agent: "tally", session: `copy-of-${step.address.session}` };
        step.send(to, { type: "add", data: { id: `copy-of-${data.id}` } });
      } else if (data.work) step.add(job.create(data));
    },
  },
});

export default defineApp({ agents: [tally, desk, purchase, troubled, limited], natsRoles: ["feed"] });
