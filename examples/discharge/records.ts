import { defineSession, systemCaller } from "troupe-runtime";
import type { Extension } from "troupe-runtime/engine";
import { PATIENT_IDS } from "./hospital.ts";
import { labResult, newLab } from "./labs.ts";

/** Hears of every patient's results, so that each is filed even when no nurse has asked about that patient yet. */
const records = defineSession({
  name: "records",
  roles: { lab: { sessions: "all" }, nurse: { sessions: "all" } },
  events: { labResult },
  items: [newLab],
  onStart(step) {
    for (const id of PATIENT_IDS) step.subscribe(`patient:${id}`);
  },
  on: { labResult: (step, { data }) => void step.add(newLab.create(data)) },
});

/** Starts that session with the node. Starting it again changes nothing. */
export const recordKeeping: Extension = {
  name: "records",
  sessions: [records],
  async start(runtime) {
    await runtime.start(systemCaller("default"), { agent: "records", session: "ward" });
  },
};
