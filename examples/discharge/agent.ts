import { defineAgent, type Model, ToolError, tool } from "troupe-runtime";
import { z } from "zod";
import { hospital } from "./hospital.ts";
import { labResult, labs, newLab } from "./labs.ts";
import { defineProposal } from "./proposal.ts";

const patient = z.object({ patientId: z.string() });

// Subscribing before the first read means that no lab result can fall between the read and the proposal.
const topics = ({ patientId }: { patientId: string }): string[] => [`patient:${patientId}`];

function recordOf(patientId: string): NonNullable<ReturnType<typeof hospital.patient>> {
  const record = hospital.patient(patientId);
  if (!record) throw new ToolError(`There is no patient ${patientId}. The ward has patients 42, 43 and 44.`);
  return record;
}

export function dischargeAgent(model: Model, reviewer: Model) {
  const proposal = defineProposal(reviewer);
  return defineAgent({
    name: "discharge",
    description: "Prepares hospital discharges for a nurse to approve.",
    model,
    instructions: `You prepare hospital discharges. Read the patient and the labs. If every result is normal or negative,
propose a discharge; otherwise advise against it. Only a nurse can approve. When a result comes in, read the labs again.`,
    roles: {
      nurse: { sessions: "all", chat: true },
      administrator: { sessions: "all" },
      reviewer: { sessions: "all" },
      lab: { sessions: "all" },
    },
    items: [labs, newLab, proposal],
    events: { labResult },
    on: { labResult: (step, { data }) => void step.add(newLab.create(data)) },
    tools: {
      readPatient: tool({
        description: "Read a patient's record.",
        input: patient,
        effect: "read",
        topics,
        run: ({ patientId }) => recordOf(patientId),
      }),
      readLabs: tool({
        description: "Read a patient's lab results.",
        input: patient,
        effect: "read",
        topics,
        run: ({ patientId }) => recordOf(patientId) && labs.create({ patientId, results: hospital.labs(patientId) }),
      }),
      proposeDischarge: tool({
        description:
          "Propose a discharge for a nurse to approve. `labsSeen` is the number of lab results that you read.",
        input: patient.extend({ rationale: z.string(), labsSeen: z.number() }),
        effect: "read",
        topics,
        run(input) {
          const { name, ward, status } = recordOf(input.patientId);
          if (status !== "admitted") throw new ToolError("The patient is already discharged.");
          return proposal.create({ ...input, name, ward });
        },
      }),
    },
  });
}
