import { defineEffect, defineItem, INBOX, type Model, runCancelled } from "troupe-runtime";
import type { EffectFailure } from "troupe-runtime/engine";
import { assign } from "xstate";
import { z } from "zod";
import { hospital } from "./hospital.ts";
import { labResult } from "./labs.ts";

const data = z.object({
  patientId: z.string(),
  name: z.string(),
  ward: z.string(),
  rationale: z.string(),
  /** How many lab results the proposal rests on. */
  labsSeen: z.number(),
  secondOpinion: z.string().optional(),
  decidedBy: z.string().optional(),
  /** Why it was rejected or invalidated, or what came too late to stop it. */
  reason: z.string().optional(),
});

const discharge = defineEffect({
  effect: "once",
  input: data,
  // One at a time, on all nodes together, so that the precondition of a second proposal finds the first one's discharge.
  limit: { name: "discharge", concurrency: 1 },
  // A result may be on the record while its event is still on the way here.
  precondition({ patientId, labsSeen }) {
    if (hospital.patient(patientId)?.status !== "admitted") return "the patient is no longer admitted";
    return (
      hospital.labs(patientId).length === labsSeen || "the record has a lab result that the proposal did not consider"
    );
  },
  run: ({ patientId, decidedBy = "" }, { idempotencyKey }) => hospital.discharge(patientId, decidedBy, idempotencyKey),
  reconcile: ({ patientId }, { idempotencyKey }) =>
    hospital.discharges(patientId).includes(idempotencyKey)
      ? { outcome: "succeeded", output: undefined }
      : { outcome: "absent" },
});

/** A proposal to discharge a patient. `reviewer` is the second model, which gives the nurse its own opinion. */
export function defineProposal(reviewer: Model) {
  const review = defineEffect({
    effect: "read",
    input: z.undefined(),
    async run(_, { runtime, address, signal }) {
      const { items } = await runtime.view({ sub: "reviewer", roles: ["reviewer"], tenant: address.tenant }, address);
      const text = JSON.stringify(items.map(({ kind, view }) => ({ [kind]: view })));
      const instructions = "Give a second opinion, in one sentence, on whether the latest labs allow a discharge.";
      return (
        await reviewer.generate(
          { instructions, messages: [{ role: "user", text }], tools: [] },
          { signal, onToken() {} },
        )
      ).text;
    },
  });

  return defineItem({
    kind: "proposal",
    data,
    events: {
      approve: { from: ["nurse"] },
      reject: { from: ["nurse"], data: z.object({ reason: z.string().optional() }) },
    },
    listens: { labResult, runCancelled },
    topics: ({ data }) => [`patient:${data.patientId}`],
    effects: { review, discharge },
    machine: (chart) =>
      chart(
        {
          initial: "pending",
          states: {
            pending: {
              invoke: {
                src: "review",
                input: undefined,
                onDone: { actions: assign({ secondOpinion: ({ event }) => event.output }) },
                onError: { actions: assign({ secondOpinion: "The reviewer could not be reached." }) },
              },
              on: {
                approve: { target: "approved", actions: assign({ decidedBy: ({ event }) => event.sender.sub }) },
                reject: {
                  target: "rejected",
                  actions: assign(({ event }) => ({ decidedBy: event.sender.sub, reason: event.data.reason })),
                },
                labResult: {
                  guard: "samePatient",
                  target: "invalidated",
                  actions: assign({ reason: ({ event }) => newResult(event.data) }),
                },
                runCancelled: { target: "invalidated", actions: assign({ reason: "the run was cancelled" }) },
              },
            },
            approved: {
              invoke: {
                src: "discharge",
                input: ({ context }) => context,
                onDone: "discharged",
                onError: {
                  target: "invalidated",
                  actions: assign({ reason: ({ event }) => (event.error as EffectFailure).message }),
                },
              },
              initial: "stoppable",
              states: {
                // Leaving `approved` before the effect's start is committed means that it never starts.
                stoppable: {
                  on: {
                    labResult: {
                      guard: "samePatient",
                      target: "#proposal.invalidated",
                      actions: assign({ reason: ({ event }) => newResult(event.data) }),
                    },
                    runCancelled: {
                      target: "#proposal.invalidated",
                      actions: assign({ reason: "the run was cancelled" }),
                    },
                    "effect.started": "started",
                  },
                },
                started: {
                  on: {
                    labResult: {
                      guard: "samePatient",
                      actions: assign({ reason: ({ event }) => `too late, ${newResult(event.data)}` }),
                    },
                  },
                },
              },
            },
            discharged: { type: "final" },
            rejected: { type: "final" },
            invalidated: { type: "final" },
          },
        },
        {
          guards: {
            samePatient: ({ context, event }) =>
              event.type === "labResult" && event.data.patientId === context.patientId,
          },
        },
      ),
    refuse: ({ state, data }) =>
      state === "pending" ? undefined : `This proposal is ${state}${data.reason ? `: ${data.reason}` : ""}.`,
    holdsModel: ({ state }) => state === "approved",
    index: ({ state, data }) =>
      state === "pending"
        ? [{ list: INBOX, audience: ["nurse"], summary: { kind: "proposal", title: `Discharge ${data.name}` } }]
        : [],
    views: {
      model: ({ state, data }) =>
        `The proposal for patient ${data.patientId} is ${state}${data.reason ? `: ${data.reason}` : ""}.`,
      nurse: ({ data: { labsSeen, ...shown } }) => shown,
      // Beds, not medicine.
      administrator: ({ data: { patientId, name, ward, decidedBy } }) => ({ patientId, name, ward, decidedBy }),
      // No name and none of the first model's reasoning, so that its opinion is its own.
      reviewer: ({ data }) => ({ action: "discharge", labsSeen: data.labsSeen }),
    },
  });
}

function newResult({ test, result }: { test: string; result: string }): string {
  return `a new lab result came in (${test}: ${result})`;
}
