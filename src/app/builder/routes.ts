import { z } from "zod";
import { Problem } from "../../engine.ts";
import { type Route, route } from "../../http/route.ts";
import { BUILDER } from "./catalogue.ts";
import { Desk } from "./desk.ts";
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
const version = z.object({ version: z.int().min(1) });

function nameIn({ name }: { readonly name: string }): string {
  if (AGENT_NAME.test(name)) return name;
  throw new Problem("invalid_request", "An agent's name is a letter and then up to 47 letters, digits, _ and -.");
}

export const definitionRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/schemas/agent.json",
    summary: "Download the JSON Schema of an agent's definition.",
    access: "public",
    response: "application/json",
    handle: documentSchema,
  }),
  route({
    method: "GET",
    path: "/v1/builder/catalogue",
    summary: "List what a definition may use.",
    access: READERS,
    response: catalogueView,
    handle: ({ runtime, caller }) => new Desk(runtime, caller).catalogue(),
  }),
  route({
    method: "GET",
    path: "/v1/builder/agents",
    summary: "List the definitions.",
    access: READERS,
    response: z.object({ agents: z.array(definitionSummary) }),
    handle: async ({ runtime, caller }) => ({ agents: await new Desk(runtime, caller).list() }),
  }),
  route({
    method: "GET",
    path: AT,
    summary: "Read a definition with its draft, its versions and who changed it.",
    access: READERS,
    response: definitionDetails,
    handle: ({ runtime, caller, params }) => new Desk(runtime, caller).details(nameIn(params)),
  }),
  route({
    method: "POST",
    path: "/v1/builder/check",
    summary: "Check a definition, and store nothing.",
    access: [BUILDER],
    body: submission,
    response: z.object({ document: agentDocument }),
    handle: ({ runtime, caller, body }) => ({ document: new Desk(runtime, caller).check(body) }),
  }),
  route({
    method: "PUT",
    path: `${AT}/draft`,
    summary: "Save a draft. New sessions of the agent in the answer try it, with every tool stubbed.",
    access: [BUILDER],
    body: submission,
    response: z.object({ agent: z.string() }),
    handle: ({ runtime, caller, params, body, sending }) =>
      new Desk(runtime, caller).saveDraft(nameIn(params), body, sending.key),
  }),
  route({
    method: "POST",
    path: `${AT}/versions`,
    summary: "Publish a version. New sessions get it, on every node.",
    access: [BUILDER],
    body: submission.extend({
      note: z.string().max(1_000).optional(),
      basedOn: z.int().min(0).optional().describe("Refuse unless this is still the latest version."),
    }),
    response: version.extend({ changed: z.boolean() }),
    handle: ({ runtime, caller, params, body, sending }) =>
      new Desk(runtime, caller).publish(nameIn(params), body, sending.key),
  }),
  route({
    method: "POST",
    path: `${AT}/rollback`,
    summary: "Make another published version the live one.",
    access: [BUILDER, "operator"],
    body: version,
    response: version,
    handle: ({ runtime, caller, params, body, sending }) =>
      new Desk(runtime, caller).rollBack(nameIn(params), body.version, sending.key),
  }),
  route({
    method: "GET",
    path: `${AT}/versions/{version}`,
    summary: "Export a version, by its number or as `live`. The export is put on record.",
    access: READERS,
    query: z.object({ format: z.enum(["yaml", "json"]).default("yaml") }),
    response: version.extend({ document: agentDocument, source: z.string() }),
    async handle({ runtime, caller, params, query }) {
      if (!/^(live|[1-9]\d{0,8})$/.test(params.version))
        throw new Problem("invalid_request", "A version is a number from 1, or `live`.");
      const found = await new Desk(runtime, caller).export(nameIn(params), Number(params.version) || "live");
      return { ...found, source: writeDocument(found.document, query.format) };
    },
  }),
];
