import { defineEffect, defineItem, defineSession, type Step } from "troupe-runtime";
import { z } from "zod";
import { lab } from "./hospital.ts";

const sample = z.object({
  patientId: z.string().min(1).default("42"),
  test: lab.shape.test.default("blood culture"),
});
const pdf = z.base64().max(480_000).meta({ title: "PDF report", contentMediaType: "application/pdf" });
const filing = sample
  .extend({ result: lab.shape.result.optional().describe("Such as positive or negative."), report: pdf.optional() })
  .refine(({ result, report }) => !result !== !report, "Give either a result or a report.");

const UNREAD = "report not read yet";

const readReport = defineEffect({
  effect: "read",
  input: sample.extend({ report: pdf }),
  async run({ report }) {
    const { extractText } = await import("unpdf");
    const { text } = await extractText(Uint8Array.from(Buffer.from(report, "base64")));
    return /^result:\s*(.+)$/im.exec(text.join("\n"))?.[1]?.trim();
  },
});

const sent = defineItem({ kind: "result", data: sample.extend(lab.shape), views: { lab: ({ data }) => data } });

function announce(
  step: Pick<Step, "add" | "send">,
  { patientId, test }: z.output<typeof sample>,
  result: string,
): void {
  const data = { patientId, test, result };
  step.add(sent.create(data));
  step.send({ topic: `patient:${patientId}` }, { type: "labResult", data });
}

/** The lab's desk, which has no model. It knows patients, not sessions. */
export const laboratory = defineSession({
  name: "laboratory",
  description: "Sends lab results to whoever cares about the patient.",
  roles: { lab: { sessions: "own", start: true } },
  events: { file: { from: ["lab"], data: filing } },
  items: [sent],
  effects: { readReport },
  on: {
    file(step, { data }) {
      // That a report exists already makes a proposal stale, so it is announced before anyone knows what it says.
      announce(step, data, data.result ?? UNREAD);
      if (data.report) step.run("readReport", data);
    },
    "effect.settled": (step, { data: { input, output } }) =>
      announce(step, sample.parse(input), typeof output === "string" ? output : "unreadable report"),
  },
});
