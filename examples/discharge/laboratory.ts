import { defineEffect, defineItem, defineSession } from "troupe-runtime";
import { assign } from "xstate";
import { z } from "zod";
import { knownPatient, lab } from "./hospital.ts";
import { REPORT_RECEIVED } from "./labs.ts";

const sample = z.object({
  patientId: knownPatient.default("42"),
  test: lab.shape.test.default("blood culture"),
});
const pdf = z.base64().max(480_000).meta({ title: "PDF report", contentMediaType: "application/pdf" });
const filing = sample
  .extend({ result: lab.shape.result.optional().describe("Such as positive or negative."), report: pdf.optional() })
  .refine(({ result, report }) => !result !== !report, "Give either a result or a report.");

const UNREADABLE = "unreadable report";

const readReport = defineEffect({
  effect: "read",
  input: z.string(),
  async run(report) {
    const { extractText } = await import("unpdf");
    const { text } = await extractText(Uint8Array.from(Buffer.from(report, "base64")));
    return /^result:\s*(.+)$/im.exec(text.join("\n"))?.[1]?.trim() || UNREADABLE;
  },
});

/** One result, as the lab's desk shows it. */
const result = defineItem({
  kind: "result",
  data: sample.extend({ ...lab.shape, report: pdf.optional() }),
  effects: { readReport },
  actions: {
    announce({ step, data: { patientId, test, result } }) {
      step.send(
        { topic: `patient:${patientId}` },
        { type: "labResult", data: { patientId, test, result, sentAt: step.now } },
      );
    },
  },
  machine: (chart) =>
    chart({
      initial: "received",
      states: {
        received: { always: [{ guard: ({ context }) => context.report !== undefined, target: "reading" }, "sent"] },
        // That a report exists already makes a proposal stale, so it is announced before anyone knows what it says.
        reading: {
          entry: "announce",
          invoke: {
            src: "readReport",
            input: ({ context }) => context.report ?? "",
            onDone: { target: "sent", actions: assign({ result: ({ event }) => event.output }) },
            onError: { target: "sent", actions: assign({ result: UNREADABLE }) },
          },
        },
        sent: { type: "final", entry: "announce" },
      },
    }),
  views: { lab: ({ data: { report, ...shown } }) => shown },
});

/** The lab's desk, which has no model. It knows patients, not sessions. */
export const laboratory = defineSession({
  name: "laboratory",
  description: "Sends lab results to whoever cares about the patient.",
  roles: { lab: { sessions: "own", start: true } },
  events: { file: { from: ["lab"], data: filing } },
  items: [result],
  on: { file: (step, { data }) => void step.add(result.create({ ...data, result: data.result ?? REPORT_RECEIVED })) },
});
