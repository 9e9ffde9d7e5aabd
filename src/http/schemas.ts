/** The shapes that the HTTP API takes and gives. */
import { z } from "zod";
import { PROBLEM_STATUS } from "../machines/problem.ts";
import { jsonSchemaOf } from "../machines/schemas.ts";

export type JsonSchema = Readonly<Record<string, unknown>>;

const described = new WeakMap<z.ZodType, JsonSchema>();

/** What a caller may send for a schema. */
export function jsonSchema(schema: z.ZodType): JsonSchema {
  const known = described.get(schema);
  if (known) return known;
  const json = jsonSchemaOf(schema);
  described.set(schema, json);
  return json;
}

const names = z.array(z.string());
export const sessionRef = z.object({ agent: z.string(), session: z.string() });
export const next = z.string().optional().describe("Present when there is more.");

export const eventBody = z.strictObject({
  type: z.string(),
  data: z.unknown().optional(),
  item: z.string().optional().describe("The id of the item that the event is for."),
});

export const receipt = z.object({ seq: z.int(), reply: z.unknown().optional() });

const part = {
  state: z.string(),
  value: z.unknown().optional().describe("The whole state value of a nested or parallel chart."),
  view: z.unknown().optional(),
  can: names.describe("The events that the caller may send to it now."),
};

export const sessionView = z.object({
  seq: z.int(),
  ...part,
  roles: names,
  items: z.array(z.object({ id: z.string(), kind: z.string(), ...part, at: z.number() })),
  next,
  settled: z.boolean().optional().describe("False when the wait ran out of time."),
});

export const sessionList = z.object({
  sessions: z.array(z.object({ id: z.string(), state: z.string(), seq: z.int(), createdAt: z.number() })),
  next,
});

export const entryList = z.object({
  entries: z.array(z.object({ agent: z.string(), session: z.string(), item: z.string(), summary: z.unknown() })),
  next,
});

export const journalPage = z.object({
  entries: z.array(z.looseObject({ seq: z.int(), at: z.number(), event: z.looseObject({ type: z.string() }) })),
});

export const callerView = z.object({
  sub: z.string(),
  tenant: z.string(),
  roles: names,
  claims: z.record(z.string(), z.unknown()).optional(),
});

const schemaOfData = z.record(z.string(), z.unknown()).optional().describe("A JSON Schema.");
const events = z.record(z.string(), z.object({ description: z.string().optional(), data: schemaOfData }));

export const agentDescription = z.object({
  name: z.string(),
  description: z.string().optional(),
  roles: names.describe("The caller's roles that this agent knows."),
  canStart: z.boolean(),
  input: schemaOfData,
  events: events.describe("The events that the caller may send to a session."),
  items: z.record(z.string(), z.object({ events })).describe("The kinds of item that the caller may see."),
});

export type AgentDescription = z.output<typeof agentDescription>;

export const problem = z.object({
  title: z.string(),
  status: z.int(),
  code: z.enum(Object.keys(PROBLEM_STATUS)),
  detail: z.string(),
  details: z.record(z.string(), z.unknown()).optional(),
});

export const rpcAnswer = z
  .object({
    jsonrpc: z.literal("2.0"),
    id: z.union([z.string(), z.number(), z.null()]),
    result: z.unknown().optional(),
    error: z.looseObject({ code: z.int(), message: z.string() }).optional(),
  })
  .describe("The streaming methods answer with server-sent events, each of which holds one of these.");
