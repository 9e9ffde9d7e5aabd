import { defineEffect, defineItem } from "troupe-runtime";
import { z } from "zod";
import { hospital, knownPatient, type Lab, lab } from "./hospital.ts";

const patientLab = lab.extend({ patientId: knownPatient, sentAt: z.number().optional() });

/** Stands for a result from the moment that its PDF comes in. What the PDF says follows as another result. */
export const REPORT_RECEIVED = "report received";

/** The lab knows the patient, not the session, so it sends this to the topic `patient:ID`. */
export const labResult = { from: ["lab"], data: patientLab, description: "A new lab result." } as const;

const describe = ({ test, result }: Lab): string => `${test}: ${result}`;

/** The labs on record when the model read them. The administrator has no view, and so does not see it. */
export const labs = defineItem({
  kind: "labs",
  data: z.object({ patientId: z.string(), results: z.array(lab) }),
  views: {
    model: ({ data }) =>
      `Patient ${data.patientId} has ${data.results.length} lab results. ${data.results.map(describe).join("; ")}.`,
    nurse: ({ data }) => data,
    reviewer: ({ data }) => ({ results: data.results }),
  },
});

/** A result that has just come in. It files itself, and a model waits until it is on the patient's record. */
export const newLab = defineItem({
  kind: "newLab",
  data: patientLab,
  effects: {
    file: defineEffect({
      effect: "idempotent",
      input: patientLab,
      run: (result) => hospital.fileLab(result.patientId, result),
    }),
  },
  machine: (chart) =>
    chart({
      initial: "filing",
      states: {
        filing: { invoke: { src: "file", input: ({ context }) => context, onDone: "filed", onError: "unfiled" } },
        filed: { type: "final" },
        unfiled: { type: "final" },
      },
    }),
  holdsModel: () => true,
  views: {
    model: ({ data }) => `New lab result for patient ${data.patientId}. ${describe(data)}.`,
    nurse: ({ data: { sentAt, ...shown } }) => shown,
    lab: ({ data: { sentAt, ...shown } }) => shown,
  },
});
