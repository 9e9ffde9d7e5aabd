/** The hospital's own record system, which Troupe knows nothing about: a folder of files. All patients are fictional. */
import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

export const lab = z.object({ test: z.string().trim().min(1), result: z.string().trim().min(1) });
export type Lab = z.output<typeof lab>;

type Entry = { patientId: string } & ({ lab: Lab; sentAt: number } | { dischargedBy: string; key: string });

const PATIENTS = new Map([
  ["42", { name: "Pat Example", ward: "4B", admittedFor: "pneumonia" }],
  ["43", { name: "Sam Sample", ward: "4B", admittedFor: "a kidney infection" }],
  ["44", { name: "Alex Placeholder", ward: "2A", admittedFor: "an appendectomy" }],
]);

export const PATIENT_IDS = [...PATIENTS.keys()];
export const knownPatient = z
  .string()
  .refine((id) => PATIENTS.has(id), `The ward has only patients ${PATIENT_IDS.join(", ")}.`);

const FIRST_LABS: Lab[] = [
  { test: "white cell count", result: "normal" },
  { test: "C-reactive protein", result: "normal" },
];

function folder(): string {
  return process.env.HOSPITAL_DATA ?? join(process.env.TROUPE_DATA || ".troupe", "hospital");
}

function entriesOf(patientId: string): Entry[] {
  const file = join(folder(), "records.jsonl");
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  return lines.map((line) => JSON.parse(line) as Entry).filter((entry) => entry.patientId === patientId);
}

/** In the order in which the lab sent them, which need not be the order in which they were filed. */
function filedLabs(patientId: string): { lab: Lab; sentAt: number }[] {
  return entriesOf(patientId)
    .filter((entry) => "lab" in entry)
    .sort((a, b) => a.sentAt - b.sentAt);
}

function append(entry: Entry): void {
  mkdirSync(folder(), { recursive: true });
  appendFileSync(join(folder(), "records.jsonl"), `${JSON.stringify(entry)}\n`, { flush: true });
}

export const hospital = {
  patient(patientId: string): { name: string; ward: string; admittedFor: string; status: string } | undefined {
    const patient = PATIENTS.get(patientId);
    return patient && { ...patient, status: hospital.discharges(patientId).length > 0 ? "discharged" : "admitted" };
  },
  labs: (patientId: string): Lab[] => [...FIRST_LABS, ...filedLabs(patientId).map((filed) => filed.lab)],
  /** Filing a result again changes nothing. One without `sentAt` is known again only while it is the test's latest. */
  fileLab(patientId: string, { test, result, sentAt }: Lab & { sentAt?: number }): void {
    const ofTest = filedLabs(patientId).filter((filed) => filed.lab.test === test);
    const same = sentAt === undefined ? ofTest.slice(-1) : ofTest.filter((filed) => filed.sentAt === sentAt);
    if (same.some((filed) => filed.lab.result === result)) return;
    append({ patientId, lab: { test, result }, sentAt: sentAt ?? Math.max(Date.now(), ofTest.at(-1)?.sentAt ?? 0) });
  },
  /** The keys that the patient was discharged under. Like many real systems, it would happily do it twice. */
  discharges: (patientId: string): string[] =>
    entriesOf(patientId).flatMap((entry) => ("dischargedBy" in entry ? entry.key : [])),
  discharge: (patientId: string, dischargedBy: string, key: string): void => append({ key, patientId, dischargedBy }),
};
