import { z } from "zod";
import { Problem } from "../../agent/engine.ts";
import { type Route, route } from "../../http/route.ts";
import { BUILDER } from "./catalogue.ts";
import { DefinitionEditor } from "./definition-editor.ts";
import { AGENT_NAME, agentDocument, documentSchema } from "./document.ts";
import { catalogueView, definitionDetails, definitionSummary } from "./shapes.ts";
import { writeDocument } from "./source.ts";

const AT = "/v1/builder/agents/{name}";
const READERS = [BUILDER, "operator", "auditor"];

const submission = z.strictObject({
  document: z.unknown().optional().describe("The definition, as /schemas/agent.json describes it."),
  source: z.string().optional().describe("In place of `document`: its text, in YAML or JSON."),
  file: z.string().max(512).optional().describe("The name that errors give to the text."),
});
const base = {
  basedOn: z.int().min(0).optional().describe("Publish only while this is still the latest version."),
  basedOnLive: z.int().min(0).optional().describe("Publish only while this is still the live version."),
};
const version = z.object({ version: z.int().min(1) });

function nameIn({ name }: { readonly name: string }): string {
  if (AGENT_NAME.test(name)) return name;
  throw new Problem("invalid_request", "An agent's name is a letter and then up to 47 letters, digits, _ and -.");
}

function versionIn({ version }: { readonly version: string }): number {
  if (/^[1-9]\d{0,8}$/.test(version)) return Number(version);
  throw new Problem("invalid_request", "A version is a number from 1, or `live`.");
}

export const definitionRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/schemas/agent.json",
    summary: "Download the JSON Schema of an agent's definition.",
    access: "public",
    response: z.looseObject({ type: z.string().optional() }).describe("A JSON Schema."),
    handle: documentSchema,
  }),
  route({
    method: "GET",
    path: "/v1/builder/catalogue",
    summary: "List what a definition may use.",
    access: READERS,
    response: catalogueView,
    handle: ({ runtime, caller }) => new DefinitionEditor(runtime, caller).catalogue(),
  }),
  route({
    method: "GET",
    path: "/v1/builder/agents",
    summary: "List the definitions.",
    access: READERS,
    response: z.object({ agents: z.array(definitionSummary) }),
    handle: async ({ runtime, caller }) => ({ agents: await new DefinitionEditor(runtime, caller).list() }),
  }),
  route({
    method: "GET",
    path: AT,
    summary: "Read a definition with its draft, its versions and who changed it.",
    access: READERS,
    response: definitionDetails,
    handle: ({ runtime, caller, params }) => new DefinitionEditor(runtime, caller).details(nameIn(params)),
  }),
  route({
    method: "POST",
    path: "/v1/builder/check",
    summary: "Check a definition, and store nothing.",
    access: [BUILDER],
    body: submission,
    response: z.object({ document: agentDocument }),
    handle: ({ runtime, caller, body }) => ({ document: new DefinitionEditor(runtime, caller).check(body) }),
  }),
  route({
    method: "PUT",
    path: `${AT}/draft`,
    summary: "Save the caller's draft. New sessions of the agent in the answer try it, with every tool stubbed.",
    access: [BUILDER],
    body: submission.extend({
      ...base,
      unfinished: z.boolean().optional().describe("Store `document` unchecked. It cannot be tried."),
    }),
    response: z.object({
      agent: z.string().optional(),
      sessionPrefix: z.string().optional().describe("A session whose id begins with this tries this very draft."),
    }),
    handle: ({ runtime, caller, params, body, sending }) =>
      new DefinitionEditor(runtime, caller).saveDraft(nameIn(params), body, sending.key),
  }),
  route({
    method: "DELETE",
    path: `${AT}/draft`,
    summary: "Discard the caller's draft.",
    access: [BUILDER],
    status: 204,
    handle: ({ runtime, caller, params, sending }) =>
      new DefinitionEditor(runtime, caller).discardDraft(nameIn(params), sending.key),
  }),
  route({
    method: "GET",
    path: `${AT}/versions/{version}/document`,
    summary: "Read a version, to compare it with another.",
    access: READERS,
    response: z.object({ document: agentDocument }),
    handle: async ({ runtime, caller, params }) => ({
      document: await new DefinitionEditor(runtime, caller).version(nameIn(params), versionIn(params)),
    }),
  }),
  route({
    method: "POST",
    path: `${AT}/versions`,
    summary: "Publish a version. New sessions get it, on every node.",
    access: [BUILDER],
    body: submission.extend({
      note: z.string().max(1_000).optional(),
      ...base,
    }),
    response: version.extend({ changed: z.boolean() }),
    handle: ({ runtime, caller, params, body, sending }) =>
      new DefinitionEditor(runtime, caller).publish(nameIn(params), body, sending.key),
  }),
  route({
    method: "POST",
    path: `${AT}/rollback`,
    summary: "Make another published version the live one.",
    access: [BUILDER, "operator"],
    body: version,
    response: version,
    handle: ({ runtime, caller, params, body, sending }) =>
      new DefinitionEditor(runtime, caller).rollBack(nameIn(params), body.version, sending.key),
  }),
  route({
    method: "GET",
    path: `${AT}/versions/{version}`,
    summary: "Export a version, by its number or as `live`. The export is put on record.",
    access: READERS,
    query: z.object({ format: z.enum(["yaml", "json"]).default("yaml") }),
    response: version.extend({ document: agentDocument, source: z.string() }),
    async handle({ runtime, caller, params, query }) {
      const wanted = params.version === "live" ? "live" : versionIn(params);
      const found = await new DefinitionEditor(runtime, caller).export(nameIn(params), wanted);
      return { ...found, source: writeDocument(found.document, query.format) };
    },
  }),
];
