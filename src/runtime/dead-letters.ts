import { assign } from "xstate";
import { z } from "zod";
import { DEAD_LETTERS } from "../actors/inbox.ts";
import { defineEffect, EffectError, type EffectFailure } from "../machines/effect.ts";
import type { Peeked } from "../machines/gateway.ts";
import { ATTENTION } from "../machines/index-keys.ts";
import { Problem } from "../machines/problem.ts";
import type { DeadLetter } from "../machines/records.ts";
import { defineSession } from "../machines/session.ts";
import { adminService } from "./admin.ts";

const redeliver = defineEffect({
  effect: "idempotent",
  input: z.undefined(),
  async run(_, { runtime, address }) {
    const letter = await runtime.require(adminService).peek(address);
    const { caller, to, topic, event, key, source, start } = (letter as Peeked).input as DeadLetter;
    try {
      if (topic !== undefined && !to) await runtime.publish(caller, topic, event, { key, source });
      else if (to) await runtime.send(caller, to, event, { key, source, start });
      else throw new EffectError("The message names no session or topic.");
    } catch (error) {
      throw error instanceof Problem && !error.retryable ? new EffectError(error.message, { code: error.code }) : error;
    }
  },
});

/** An item's own words for a refusal may quote its data, which operators must not see. The journal keeps them. */
function withoutContent({ code, message }: EffectFailure): { code: string; reason: string } {
  return {
    code,
    reason: code === "not_possible" ? "The session or item could not take it in the state that it was in." : message,
  };
}

/** A message that could never apply. An operator replays it, under its own key and authority, or discards it. */
export const deadLetters = defineSession({
  name: DEAD_LETTERS,
  description: "Messages from integrations that were refused.",
  roles: {},
  input: z.custom<DeadLetter>(),
  state: z.object({
    about: z.record(z.string(), z.unknown()).default({}),
    code: z.string().default(""),
    reason: z.string().default(""),
  }),
  events: { received: { from: [] }, replay: { from: ["operator"] }, discard: { from: ["operator"] } },
  effects: { redeliver },
  onStart(step) {
    const { to, topic, event, label, key, caller, reason } = step.input;
    const about = { to, topic, type: label ?? event.type, key, from: caller.sub, at: step.now };
    step.setState({ about, ...withoutContent(reason) });
  },
  machine: (chart) =>
    chart({
      initial: "waiting",
      states: {
        waiting: { on: { replay: "replaying", discard: "discarded" } },
        replaying: {
          invoke: {
            src: "redeliver",
            input: undefined,
            onDone: "replayed",
            onError: {
              target: "waiting",
              actions: assign(({ event }) => withoutContent(event.error as EffectFailure)),
            },
          },
        },
        replayed: { type: "final" },
        discarded: { type: "final" },
      },
    }),
  views: { operator: ({ data }) => ({ ...data.about, code: data.code, reason: data.reason }) },
  index: ({ state, data }) =>
    state === "waiting"
      ? [
          {
            list: ATTENTION,
            audience: ["operator"],
            summary: { need: "deadLetter", ...data.about, code: data.code, reason: data.reason },
          },
        ]
      : [],
});
