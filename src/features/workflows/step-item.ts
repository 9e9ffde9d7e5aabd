import { z } from "zod";
import { defineItem, type Step, type ViewArgs } from "../../agent/engine.ts";
import { flowEvents } from "./chart.ts";
import type { Failure } from "./flow.ts";

const stepData = z.object({
  name: z.string(),
  type: z.string(),
  attempt: z.number(),
  /** The round of a `forEach` or a `loop`, from 0. */
  index: z.number().optional(),
  /** The pause before this try, and how long the try may last. */
  delayMs: z.number(),
  limitMs: z.number().optional(),
  /** The tool call or the delegation that does its work. */
  item: z.string().optional(),
  /** Its time ran out while its child was at work. The step ends once the child has stopped. */
  timedOut: z.boolean().optional(),
  /** Its time ran out during a pause, and begins anew afterwards. */
  overdue: z.boolean().optional(),
  output: z.unknown().optional(),
  failure: z.custom<Failure>().optional(),
});

export type StepData = z.output<typeof stepData>;
export type StepKind = ReturnType<typeof defineStep>;

export interface StepHost {
  perform(step: Step, id: string, data: StepData): void;
  timeUp(step: Step, id: string, data: StepData): void;
}

/** Moves the chart on in a commit of its own. */
export const deferredMove = defineItem({
  kind: "move",
  data: flowEvents["flow.next"].data,
  actions: { move: ({ step, data }) => step.raise({ type: "flow.next", data }) },
  machine: (chart) =>
    chart({ initial: "due", states: { due: { after: { "0ms": "made" } }, made: { type: "final", entry: "move" } } }),
});

/** The record of one try at one step. It also holds that try's timers. */
export function defineStep(host: StepHost) {
  const show = ({ data: { name, type, attempt, index, item, failure } }: ViewArgs<StepData>) => ({
    name,
    type,
    attempt,
    index,
    item,
    code: failure?.code,
  });
  const internal = { from: [] };
  return defineItem({
    kind: "step",
    data: stepData,
    events: { succeed: internal, fail: internal, stop: internal, extend: internal },
    actions: {
      perform: ({ step, id, data }) => host.perform(step, id, data),
      timeUp: ({ step, id, data }) => host.timeUp(step, id, data),
    },
    machine: (chart) =>
      chart(
        {
          initial: "retrying",
          on: { succeed: ".succeeded", fail: ".failed", stop: ".cancelled" },
          states: {
            retrying: {
              always: { guard: ({ context }) => context.delayMs === 0, target: "running" },
              after: { delay: "running" },
            },
            running: {
              entry: "perform",
              after: { limit: { actions: "timeUp" } },
              on: { extend: { target: "running", reenter: true } },
            },
            succeeded: { type: "final" },
            failed: { type: "final" },
            cancelled: { type: "final" },
          },
        },
        {
          delays: {
            delay: ({ context }) => context.delayMs,
            limit: ({ context }) => context.limitMs ?? Number.POSITIVE_INFINITY,
          },
        },
      ),
    views: { "*": show, operator: show },
  });
}
