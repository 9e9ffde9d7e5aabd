import type { AnyStateMachine } from "xstate";
import { z } from "zod";
import type { EffectFailure, EventDefinitions } from "../engine.ts";
import { loop } from "./run.ts";

export type AgentState = "idle" | "thinking" | "acting" | "waiting" | "paused" | "failed" | "done";

/** Raised when a run is cancelled. An item kind that should end with the run lists it under `listens`. */
export const runCancelled = { from: [], description: "The run was cancelled." } as const;

/** The events that people send to any agent. */
export function agentEvents<Role extends string>(chat: readonly Role[], controllers: readonly (Role | "operator")[]) {
  return {
    message: {
      from: chat,
      data: z.object({ text: z.string().min(1), files: z.array(z.string()).max(16).optional() }),
      description: "Say something to the agent.",
    },
    cancel: { from: controllers, description: "Stop the run, its calls and whatever it delegated." },
    pause: { from: controllers, description: "Start nothing new until resumed." },
    resume: { from: controllers, description: "Carry on a paused or failed run." },
    skip: {
      from: controllers,
      data: z.object({ item: z.string().optional() }),
      description: "Stop waiting for background work.",
    },
  } as const;
}

const internal = { from: [] };

export const loopEvents: EventDefinitions = {
  runCancelled,
  "loop.think": { from: [], data: z.unknown() },
  "loop.act": internal,
  "loop.wait": internal,
  "loop.rest": internal,
  "loop.finish": internal,
  "loop.fail": internal,
};

/** Whether an agent at rest still has something that a cancel would stop. */
export function hasWork(state: unknown): boolean {
  const { open, cancelling } = loop.read(state);
  return Boolean(open || cancelling);
}

/** The run loop. `RunLoop.advance` raises the `loop.` events; people send the others. */
export function loopChart(chart: (config: object) => AnyStateMachine): AnyStateMachine {
  const working = {
    "loop.think": "thinking",
    "loop.act": "acting",
    "loop.wait": "waiting",
    "loop.rest": "idle",
    "loop.finish": "done",
    "loop.fail": "failed",
    pause: "paused",
    cancel: "idle",
  };
  const resting = {
    on: {
      "loop.think": "thinking",
      pause: "paused",
      cancel: { guard: ({ context }: { context: unknown }) => hasWork(context), target: "idle" },
    },
  };
  const halted = { on: { resume: { target: "acting", actions: "resumed" }, cancel: "idle" } };
  return chart({
    initial: "idle",
    states: {
      idle: resting,
      thinking: {
        invoke: {
          src: "model",
          input: ({ event }: { event: { data: unknown } }) => event.data,
          onDone: { target: "acting", actions: "replied" },
          onError: [
            {
              guard: ({ event }: { event: { error: EffectFailure } }) => event.error.code === "paused",
              target: "paused",
              actions: "failed",
            },
            { target: "failed", actions: "failed" },
          ],
        },
        on: { "loop.act": "acting", pause: "paused", cancel: "idle" },
      },
      acting: { on: working },
      waiting: { on: working },
      paused: halted,
      failed: halted,
      done: resting,
    },
  });
}
