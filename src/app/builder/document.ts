/** The shape of an agent's definition as data. It holds names and text, and nothing that runs. */
import { z } from "zod";

/** Bytes in a definition's file, and in its JSON once aliases are expanded. */
export const DOCUMENT_BYTES = 128 * 1024;
export const AGENT_NAME = /^[A-Za-z][\w-]{0,47}$/;

const name = z
  .string()
  .regex(AGENT_NAME, "Use a letter, then up to 47 letters, digits, _ and -.")
  .refine((text) => !(text in Object.prototype), "This name is reserved.");
const registered = z.string().min(1).max(128);
const names = z.array(registered).max(128);
const line = z.string().max(1_000);
const prose = z.string().max(16_000).regex(/\S/, "It must not be empty.");
const duration = z.string().min(1).max(32).describe('Such as "30m" or "3d".');

function named<Value extends z.ZodType>(key: z.ZodString, value: Value, most: number): z.ZodRecord<z.ZodString, Value> {
  return z.record(key, value).refine((entries) => Object.keys(entries).length <= most, `Give at most ${most}.`);
}

const approval = z.strictObject({
  from: names.min(1).describe("The roles that may decide it."),
  quorum: z.int().min(1).max(100).optional().describe("How many different people must approve."),
  expiresAfter: duration.optional(),
  notRequester: z.boolean().optional().describe("Bars whoever asked from voting."),
  invalidatedBy: names.optional().describe("Registered events that invalidate it."),
});

const trigger = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("schedule"),
    cron: z.string().max(200).optional().describe('Such as "0 9 * * 1-5".'),
    timeZone: z.string().max(64).optional().describe("For cron. The default is UTC."),
    every: duration.optional(),
    instruction: prose,
  }),
  z.strictObject({
    type: z.literal("webhook"),
    secret: registered.describe("The name of a registered secret."),
    instruction: prose,
  }),
]);

const field = z.strictObject({
  type: z.enum(["text", "number", "boolean"]),
  description: line.optional(),
  optional: z.boolean().optional(),
  oneOf: z.array(line).min(1).max(100).optional().describe("For text: the only values that it may have."),
});

const itemEvent = z.strictObject({
  description: line.optional(),
  from: names.min(1).describe("The roles that may send it."),
  in: names.min(1).describe("The states in which it can be sent."),
  to: registered.optional().describe("The state that it leads to."),
  sets: names.optional().describe("The fields that its sender fills in."),
});

const item = z.strictObject({
  description: line.optional().describe("Tells the model when to create one."),
  fields: named(name, field, 32).optional(),
  states: z.array(name).min(1).max(32).describe("It starts in the first, and closes in one that has no way on."),
  events: named(name, itemEvent, 32).optional(),
  timeouts: named(name, z.strictObject({ after: duration, to: registered }), 32)
    .optional()
    .describe("By state."),
  waitsIn: names.optional().describe("The states in which the model waits for it."),
  views: named(registered, prose, 64).describe("By role, or `model`. {{state}}, {{id}} and {{field}} are filled in."),
});

export const agentDocument = z
  .strictObject({
    $schema: line.optional(),
    format: z.literal(1).optional().describe("The version of this format."),
    name,
    description: line.optional(),
    model: registered.describe("The name of a registered model."),
    instructions: z.string().max(64_000).regex(/\S/, "It must not be empty."),
    maxTurns: z.int().min(1).max(100).optional().describe("Model calls per run. The default is 25."),
    chat: names.optional().describe("The roles that chat with it. The default is all that the app lets chat."),
    tools: names.optional(),
    skills: names.optional(),
    subagents: names.optional(),
    workflows: names.optional(),
    approvals: named(registered, approval, 128)
      .optional()
      .describe("By tool, sub-agent or workflow. Each is needed on top of that one's own approval."),
    samples: named(registered, prose, 128).optional().describe("What each of them answers in a draft session."),
    triggers: named(name, trigger, 16).optional(),
    items: named(name, item, 16).optional().describe("Kinds of item. The model gets a tool `create_KIND` for each."),
  })
  .meta({ title: "Troupe agent" });

export type AgentDocument = z.output<typeof agentDocument>;
export type ItemDocument = z.output<typeof item>;

export function documentSchema(): object {
  return z.toJSONSchema(agentDocument, { io: "input" });
}
