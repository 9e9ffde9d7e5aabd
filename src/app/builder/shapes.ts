/** What the builder's routes answer with. */
import { z } from "zod";
import { agentDocument } from "./document.ts";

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

export const definitionDetails = definitionSummary.extend({
  document: agentDocument.optional(),
  draft: agentDocument.optional(),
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
