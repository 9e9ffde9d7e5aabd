/**
 * The parent's side of a delegation: one item per child. Each outcome is a state, in which the item stays open until
 * the child has reported and none of the actions below it is in doubt.
 */
import { assign } from "xstate";
import { z } from "zod";
import { type Assignment, type Need, type Report, relayed } from "../assignments/assignment.ts";
import type { Doubt, Footprint } from "../assignments/doubts.ts";
import { passNeedUp } from "../assignments/reporting.ts";
import {
  ATTENTION,
  type Delivered,
  defineItem,
  type EventDefinitions,
  holdsAny,
  type ItemKind,
  type ItemTypes,
  type ViewArgs,
  writeJson,
} from "../engine.ts";
import { runCancelled } from "../loop-chart.ts";
import { record } from "../transcript.ts";
import { factEvent, passDown } from "./facts.ts";

const delegationData = z.object({
  child: z.object({ agent: z.string(), session: z.string() }),
  /** The tool call, or the workflow's step, that asked for it. */
  call: z.string(),
  input: z.unknown().optional(),
  assignment: z.custom<Assignment>(),
  background: z.boolean().optional(),
  /** Whom it acts for was no member when they asked. */
  outsider: z.literal(true).optional(),
  needs: z.array(z.custom<Need>()).default([]),
  /** The child's last words, or why it did not succeed. */
  text: z.string().optional(),
  result: z.unknown().optional(),
  /** The step at which a workflow failed. */
  step: z.string().optional(),
  /** Stands for the call that asked for it, so that the same call is known again. */
  key: z.string().optional(),
  /** The child has said how it ended. Until then, one that was cancelled may still have actions under way. */
  reported: z.literal(true).optional(),
  doubts: z.custom<readonly Doubt[]>().optional(),
  acted: z.custom<Footprint["acted"]>().optional(),
  decided: z.custom<Footprint["decided"]>().optional(),
  /** A deploy has taken the child's agent out of the app, so it can neither work nor report. */
  missing: z.literal(true).optional(),
  /** The whole run was cancelled, so later news of the child must not wake the model. */
  runCancelled: z.literal(true).optional(),
});

export type DelegationData = z.output<typeof delegationData>;
export type DelegationKind = ReturnType<typeof defineDelegation>;

export interface DelegationHost {
  /** The roles that see every child, and may cancel one. */
  readonly controllers: readonly string[];
  /** The session's events that go down to its children. */
  readonly facts: EventDefinitions;
  /** Those among them that invalidate nothing today. Children only note them, in case a deploy changes that. */
  readonly noted: readonly string[];
}

const OUTCOME = {
  initial: "open",
  states: {
    open: {
      always: { guard: ({ context }: { context: DelegationData }) => isSettled(context), target: "closed" },
      on: {
        "work.doubts": { actions: "hearLate" },
        "work.ended": { actions: "hearLate" },
        "send.refused": { actions: "hearLate" },
        // Asking again finds out whether a child that is still waited for has gone.
        cancel: { actions: "withdraw" },
        close: "closed",
      },
    },
    closed: { type: "final" },
  },
} as const;

const matchesClosed = (value: unknown): boolean =>
  typeof value === "object" && Object.values(value ?? {}).includes("closed");

const isSettled = ({ reported, doubts }: Partial<DelegationData>): boolean => reported === true && !doubts;

const footprintIn = ({ doubts, acted, decided }: Footprint): Footprint => ({ doubts, acted, decided });

/** Whether the child never started, or has gone without a word, as when its agent was taken out of the app. */
const isGone = ({ event }: { event: { data: { event: { type: string }; problem: { code: string } } } }): boolean =>
  event.data.event.type === "work.assigned" || event.data.problem.code === "not_found";

const isSame = (a: Need, b: Need): boolean => a.session === b.session && a.item === b.item;

export function defineDelegation({ controllers, facts, noted }: DelegationHost) {
  const show = ({ state, data, viewer }: ViewArgs<DelegationData>) => {
    const sees = holdsAny(viewer, [...controllers, "operator"]);
    const waitsFor = state === "running" ? data.needs.filter(({ from }) => sees || holdsAny(viewer, from)) : [];
    const inDoubt = data.doubts?.flatMap(({ keys, ...call }) => (sees && call.item ? call : []));
    const shown = { ...data.child, waitsFor, inDoubt: inDoubt?.length ? inDoubt : undefined };
    return sees || waitsFor.length > 0 ? shown : undefined;
  };
  const made = defineItem({
    kind: "delegation",
    data: delegationData,
    events: {
      cancel: { from: [...controllers, "operator"], description: "Stop this child and all below it." },
      "work.ended": { from: [], data: z.custom<Report & Footprint>() },
      close: { from: [] },
      "work.doubts": { from: [], data: z.custom<Footprint>() },
      "work.needs": { from: [], data: z.object({ need: z.custom<Need>(), open: z.boolean() }) },
    },
    listens: { ...(facts as Record<never, never>), runCancelled, "work.fact": factEvent },
    actions: {
      assign({ step, id, data: { child, input, assignment } }) {
        const { agent, session } = step.address;
        const event = { type: "work.assigned", data: { ...assignment, replyTo: { agent, session, item: id } } };
        step.send(child, event, { as: relayed(assignment.as), start: { input, parsed: true }, awaited: true });
      },
      withdraw({ step, id, data: { child, assignment, missing } }): void {
        if (missing) {
          step.update(kind, id, { reported: true, doubts: undefined, acted: true });
          step.tell(kind, id, { type: "close" });
          return;
        }
        const as = relayed(step.caller ?? assignment.as);
        step.send(child, { type: "work.withdrawn", data: { id: assignment.id } }, { as, awaited: true });
      },
      passDown: ({ step, data, event }) => passDown(step, data.child, event as Delivered, noted),
      passUp({ step, event }) {
        if (event.type === "work.needs") passNeedUp(step, event.data.need, event.data.open);
      },
      release({ step, data }) {
        for (const need of data.needs) passNeedUp(step, need, false);
      },
      hearLate({ step, id, data, event }): void {
        let news: Partial<DelegationData> = {};
        if (event.type === "work.doubts") news = footprintIn(event.data);
        if (event.type === "work.ended") news = { ...footprintIn(event.data), reported: true };
        if (event.type === "send.refused" && isGone({ event })) news = { doubts: undefined, reported: true };
        step.update(kind, id, news);
        if (isSettled({ ...data, ...news })) step.tell(kind, id, { type: "close" });
        const text =
          data.runCancelled && describeFootprint(news) !== describeFootprint(data) && describeFootprint(news);
        const about = { item: id, kind: "delegation" };
        if (text) record(step, { is: "update", about, text: `${data.child.agent} was cancelled. ${text}` });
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
              runCancelled: { target: "cancelled", actions: [assign({ runCancelled: true }), "withdraw"] },
              "work.ended": (["completed", "failed", "declined", "cancelled"] as const).map((outcome) => ({
                guard: ({ event }) => event.data.outcome === outcome,
                target: outcome === "completed" ? "succeeded" : outcome,
                actions: assign(({ event: { data } }) => {
                  const { text, result, step } = data;
                  return { text, result, step, ...footprintIn(data), reported: true };
                }),
              })),
              "work.doubts": { actions: assign(({ event }) => footprintIn(event.data)) },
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
                guard: isGone,
                target: "failed",
                actions: assign(({ event: { data } }) => {
                  // What a child did before it vanished cannot be known.
                  const acted = data.event.type !== "work.assigned" || undefined;
                  return { text: data.problem.message, reported: true, doubts: undefined, acted };
                }),
              },
              "*": {
                guard: ({ event }) => event.type === "work.fact" || Object.hasOwn(facts, event.type),
                actions: "passDown",
              },
            },
          },
          succeeded: OUTCOME,
          failed: OUTCOME,
          declined: OUTCOME,
          cancelled: OUTCOME,
        },
      }),
    index: ({ id, data: { missing, child }, value }) =>
      missing && !matchesClosed(value)
        ? [{ list: ATTENTION, audience: ["operator"], summary: { need: "missingAgent", item: id, name: child.agent } }]
        : [],
    holdsModel: ({ state, data }) => state === "running" && !data.background,
    views: { "*": show, operator: show, model: ({ state, data }) => describeDelegation(state, data) },
  });
  const kind: ItemKind<ItemTypes & { data: DelegationData; events: { close: { from: readonly [] } } }> = made;
  return made;
}

export function describeDelegation(state: string, data: DelegationData): string {
  const { child, text, result } = data;
  if (state === "running") return `${child.agent} is working on it. You will be told the result.`;
  const outcome = {
    succeeded: result === undefined ? text || "Done." : writeJson(result),
    declined: `${child.agent} declined to act: ${text}`,
    failed: `Error: ${child.agent} failed. ${text ?? ""}`.trim(),
  }[state];
  const footprint = data.runCancelled
    ? ""
    : describeFootprint(state === "succeeded" ? { ...data, acted: undefined } : data);
  return `${outcome ?? `Not done. ${child.agent} was cancelled.`}${footprint && `\n${footprint}`}`;
}

function describeFootprint({ doubts = [], acted, decided = [] }: Footprint): string {
  const tools = [...new Set(doubts.flatMap(({ tool }) => tool ?? []))].join(" and ");
  return [
    ...decided.map(
      ({ tool, happened }) => `Its call of ${tool} is now known ${happened ? "" : "not "}to have happened.`,
    ),
    ...(acted ? ["It had already taken some actions. Check what was done before you ask for the same again."] : []),
    ...(tools
      ? [`The outcome of its call of ${tools} is unknown. Do not repeat it; you will be told once it is known.`]
      : []),
  ].join(" ");
}

/** What the session must count as in doubt because of this delegation. */
export function footprintOfDelegation(
  state: string,
  { child, key, doubts = [], acted, decided, reported }: DelegationData,
): Footprint {
  // Handing the same work over again could repeat any of them, even with another input.
  const below = doubts.map((doubt) => (key && doubt.item ? { ...doubt, keys: [...doubt.keys, key] } : doubt));
  return { doubts: state === "running" || reported ? below : [...below, { ...child, keys: [] }], acted, decided };
}
