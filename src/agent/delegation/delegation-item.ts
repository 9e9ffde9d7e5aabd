/** The parent's side of a delegation: one item per child. */
import { assign } from "xstate";
import { z } from "zod";
import { type Delivered, defineItem, type EventDefinitions, holdsAny, type ViewArgs } from "../../engine.ts";
import { type Assignment, type Need, relayed, reportEvent } from "../assignments/assignment.ts";
import { passNeedUp } from "../assignments/intake.ts";
import { runCancelled } from "../loop-chart.ts";
import { factEvent, passDown } from "./facts.ts";

const delegationData = z.object({
  child: z.object({ agent: z.string(), session: z.string() }),
  /** The tool call, or the workflow's step, that asked for it. */
  call: z.string(),
  input: z.unknown().optional(),
  assignment: z.custom<Assignment>(),
  background: z.boolean().optional(),
  needs: z.array(z.custom<Need>()).default([]),
  /** The child's last words, or why it did not succeed. */
  text: z.string().optional(),
  result: z.unknown().optional(),
  /** The step at which a workflow failed. */
  step: z.string().optional(),
});

export type DelegationData = z.output<typeof delegationData>;
export type DelegationKind = ReturnType<typeof defineDelegation>;

export interface DelegationHost {
  /** The roles that see every child, and may cancel one. */
  readonly controllers: readonly string[];
  /** The session's events that an approval somewhere below is invalidated by. */
  readonly facts: EventDefinitions;
}

const isSame = (a: Need, b: Need): boolean => a.session === b.session && a.item === b.item;

export function defineDelegation({ controllers, facts }: DelegationHost) {
  const show = ({ state, data, viewer }: ViewArgs<DelegationData>) => {
    const sees = holdsAny(viewer, [...controllers, "operator"]);
    const waitsFor = state === "running" ? data.needs.filter(({ from }) => sees || holdsAny(viewer, from)) : [];
    return sees || waitsFor.length > 0 ? { ...data.child, waitsFor } : undefined;
  };
  const ends =
    <Outcome extends string>(outcome: Outcome) =>
    ({ event }: { event: { data: { outcome: string } } }) =>
      event.data.outcome === outcome;
  return defineItem({
    kind: "delegation",
    data: delegationData,
    events: {
      cancel: { from: [...controllers, "operator"], description: "Stop this child and all below it." },
      "work.ended": reportEvent,
      "work.needs": { from: [], data: z.object({ need: z.custom<Need>(), open: z.boolean() }) },
    },
    listens: { ...(facts as Record<never, never>), runCancelled, "work.fact": factEvent },
    actions: {
      assign({ step, id, data: { child, input, assignment } }) {
        const { agent, session } = step.address;
        const event = { type: "work.assigned", data: { ...assignment, replyTo: { agent, session, item: id } } };
        step.send(child, event, { as: relayed(assignment.as), start: { input } });
      },
      withdraw({ step, data: { child, assignment } }) {
        const as = relayed(step.caller ?? assignment.as);
        step.send(child, { type: "work.withdrawn", data: { id: assignment.id } }, { as });
      },
      passDown: ({ step, data, event }) => passDown(step, data.child, event as Delivered),
      passUp({ step, event }) {
        if (event.type === "work.needs") passNeedUp(step, event.data.need, event.data.open);
      },
      release({ step, data }) {
        for (const need of data.needs) passNeedUp(step, need, false);
      },
    },
    machine: (chart) =>
      chart({
        initial: "running",
        states: {
          running: {
            entry: "assign",
            exit: "release",
            on: {
              cancel: { target: "cancelled", actions: "withdraw" },
              runCancelled: { target: "cancelled", actions: "withdraw" },
              "work.ended": (["completed", "failed", "declined", "cancelled"] as const).map((outcome) => ({
                guard: ends(outcome),
                target: outcome === "completed" ? "succeeded" : outcome,
                actions: assign(({ event: { data } }) => ({ text: data.text, result: data.result, step: data.step })),
              })),
              "work.needs": {
                actions: [
                  assign({
                    needs: ({ context, event: { data } }) => [
                      ...context.needs.filter((need) => !isSame(need, data.need)),
                      ...(data.open ? [data.need] : []),
                    ],
                  }),
                  "passUp",
                ],
              },
              "send.refused": {
                guard: ({ event }) => event.data.event.type === "work.assigned",
                target: "failed",
                actions: assign({ text: ({ event }) => event.data.problem.message }),
              },
              "*": {
                guard: ({ event }) => event.type === "work.fact" || Object.hasOwn(facts, event.type),
                actions: "passDown",
              },
            },
          },
          succeeded: { type: "final" },
          failed: { type: "final" },
          declined: { type: "final" },
          cancelled: { type: "final" },
        },
      }),
    holdsModel: ({ data }) => !data.background,
    views: { "*": show, operator: show, model: ({ state, data }) => describeDelegation(state, data) },
  });
}

export function describeDelegation(state: string, { child: { agent }, text, result }: DelegationData): string {
  if (state === "running") return `${agent} is working on it. You will be told the result.`;
  if (state === "succeeded") return result === undefined ? text || "Done." : JSON.stringify(result);
  if (state === "declined") return `${agent} declined to act: ${text}`;
  return state === "failed" ? `Error: ${agent} failed. ${text ?? ""}`.trim() : `Not done. ${agent} was cancelled.`;
}
