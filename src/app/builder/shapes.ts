/** What the builder's routes answer with. */

import { z } from "zod";
import { agentDocument } from "./document.ts";
import { editBase } from "./drafts.ts";

/** One thing that is wrong with a document. It has a place when the document came as text. */
export interface Fault {
  readonly path: readonly (string | number)[];
  readonly message: string;
  readonly line?: number;
  readonly column?: number;
}

const names = z.array(z.string());
const described = z.object({ name: z.string(), description: z.string().optional() });
const act = { by: z.string(), at: z.number() };

export const catalogueView = z.object({
  models: names,
  roles: z.array(z.object({ name: z.string(), chat: z.boolean() })),
  events: z.array(described),
  tools: z.array(described.extend({ effect: z.string(), approvers: names })),
  skills: z.array(described),
  subagents: z.array(described),
  workflows: z.array(described),
  secrets: names,
  canEdit: z.boolean(),
});

export const definitionSummary = described.extend({
  live: z.int().optional().describe("The version that new sessions get."),
  latest: z.int(),
  hasDraft: z.boolean(),
  ...act,
});

const triggerStatus = z.object({
  name: z.string(),
  type: z.enum(["schedule", "webhook"]),
  path: z.string().optional().describe("Where a webhook is delivered, below the API's address."),
  state: z.string().optional(),
  timeZone: z.string().optional(),
  nextAt: z.string().optional(),
  runs: z.array(z.object({ scheduledFor: z.string(), outcome: z.string() })).optional(),
});

export const definitionDetails = definitionSummary.extend({
  document: agentDocument.optional(),
  draft: z.record(z.string(), z.unknown()).optional().describe("The caller's own draft, which may be unfinished."),
  draftSaved: editBase.extend({ at: z.number() }).optional(),
  otherDrafts: z.array(z.object(act)).describe("The colleagues who have a draft."),
  triggers: z.array(triggerStatus).describe("Those of the live version."),
  versions: z.array(z.object({ version: z.int(), note: z.string().optional(), ...act })).describe("The last 100."),
  history: z
    .array(
      z.object({
        action: z.enum(["saved", "published", "rolledBack", "exported"]),
        version: z.int().optional(),
        ...act,
      }),
    )
    .describe("The last 100 acts. The journal has all of them."),
});

export type CatalogueView = z.output<typeof catalogueView>;
export type DefinitionSummary = z.output<typeof definitionSummary>;
export type DefinitionDetails = z.output<typeof definitionDetails>;
export type TriggerStatus = z.output<typeof triggerStatus>;
