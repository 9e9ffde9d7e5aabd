/** The states of an agent's run loop, and the events by which people control it. `loop/chart.ts` has the chart. */
import { z } from "zod";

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
