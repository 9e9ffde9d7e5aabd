/** The builder's form, as schemas. Every choice comes from what the app registered or the document itself defines. */
import type { AgentDocument, ItemDocument } from "../../../src/app/builder/document.ts";
import type { CatalogueView } from "../../../src/app/builder/shapes.ts";
import type { Schema } from "../forms/schema.ts";
import { fieldsOf } from "../words.ts";

type Properties = Readonly<Record<string, Schema>>;

export const NAME: Schema = {
  type: "string",
  wholePattern: "[A-Za-z][\\w\\-]{0,47}",
  description: "Use a letter and then letters, digits, _ and -, such as ward-helper.",
};

const text = (title: string, description?: string): Schema => ({ type: "string", title, description });
const group = (properties: Properties, required: readonly string[] = []): Schema => ({
  type: "object",
  properties,
  required,
});
const oneOf = (title: string, choices: readonly string[]): Schema => ({ title, enum: choices });
const someOf = (title: string, choices: readonly string[]): Schema => ({
  type: "array",
  title,
  items: { enum: choices },
});
const lines = (title: string, description: string): Schema => ({ type: "array", format: "lines", title, description });
const named = (title: string, each: Schema, description?: string, names?: readonly string[]): Schema => ({
  type: "object",
  title,
  description,
  additionalProperties: each,
  propertyNames: names ? { enum: names } : NAME,
});
const namesOf = (entries: readonly { name: string }[]): string[] => entries.map(({ name }) => name);

function offered(
  title: string,
  entries: readonly { name: string; description?: string; approvers?: readonly string[] }[],
): Schema {
  const notes = entries.map(({ name, description = "", approvers = [] }): [string, string] => [
    name,
    approvers.length > 0 ? `${description} It always needs approval from ${approvers.join(" or ")}.` : description,
  ]);
  return { ...someOf(title, namesOf(entries)), notes: new Map(notes) };
}

function trigger({ secrets }: CatalogueView, value: unknown): Schema {
  const type = { ...oneOf("Kind", ["schedule", "webhook"]), default: "schedule" };
  const instruction = text("Instruction", "What the agent is to do each time.");
  if (fieldsOf(value).type === "webhook")
    return group({ type, secret: oneOf("Signed with", secrets), instruction }, ["type", "secret", "instruction"]);
  const timing = {
    every: text("Every", "Such as 30m or 2h. Or leave it empty and give times."),
    cron: text("Times", "Minute, hour, day, month and weekday: 0 9 * * 1-5 is 9:00 on weekdays."),
    timeZone: text("Time zone", "For the times, such as Europe/Paris."),
  };
  return group({ type, ...timing, instruction }, ["type", "instruction"]);
}

function item(roles: readonly string[], value: unknown): Schema {
  const { states = [], fields = {} } = fieldsOf(value) as Partial<ItemDocument>;
  const field = group(
    {
      type: { ...oneOf("Type", ["text", "number", "boolean"]), default: "text" },
      description: text("Meaning"),
      oneOf: lines("Allowed values", "For text, one per line."),
      optional: { type: "boolean", title: "It may be left empty" },
    },
    ["type"],
  );
  const event = group(
    {
      description: text("Meaning"),
      from: someOf("Who may press it", roles),
      in: someOf("In these states", states),
      to: oneOf("It leads to", states),
      sets: someOf("Fields to fill in", Object.keys(fields)),
    },
    ["from", "in"],
  );
  const timeout = group({ after: text("After", "Such as 2d."), to: oneOf("It moves to", states) }, ["after", "to"]);
  return group(
    {
      description: text("When to create one"),
      states: lines("States", "One per line. It starts in the first."),
      fields: named("Fields", field),
      events: named("Buttons", event),
      timeouts: named("Timeouts", timeout, undefined, states),
      waitsIn: someOf("The agent waits while it is", states),
      views: named(
        "Views",
        { type: "string" },
        "What each sees of it. {{state}} and {{field}} are filled in. Others see nothing.",
        ["model", ...roles],
      ),
    },
    ["states", "views"],
  );
}

const CAPABILITIES = [
  ["tools", "Tools"],
  ["skills", "Skills"],
  ["subagents", "Sub-agents"],
  ["workflows", "Workflows"],
] as const;

export interface Part {
  readonly title: string;
  readonly schema: Schema;
}

export function partsOf(catalogue: CatalogueView, document: Partial<AgentDocument>): Part[] {
  const roles = namesOf(catalogue.roles);
  const chatting = namesOf(catalogue.roles.filter(({ chat }) => chat));
  const { tools = [], subagents = [], workflows = [] } = document;
  const callable = [...tools, ...subagents, ...workflows];
  const approval = group(
    {
      from: someOf("Who may decide", roles),
      quorum: { type: "integer", minimum: 1, title: "How many people must approve" },
      expiresAfter: text("Expires after", "Such as 3d."),
      notRequester: { type: "boolean", title: "Whoever asked cannot approve" },
      invalidatedBy: someOf("Invalidated by", namesOf(catalogue.events)),
    },
    ["from"],
  );
  const capabilities = CAPABILITIES.filter(
    ([key]) => key === "tools" || catalogue[key].length > 0 || document[key] !== undefined,
  ).map(([key, title]) => [key, offered(title, catalogue[key])]);
  const basics = {
    description: text("Summary", "One line, for the list of agents."),
    instructions: text("Instructions", "Tell the agent what to do, as you would a new colleague."),
    model: oneOf("Model", catalogue.models),
    chat: { ...someOf("Who can chat with it", chatting), default: chatting },
    maxTurns: {
      type: "integer",
      minimum: 1,
      maximum: 100,
      title: "Most model calls in a run",
      description: "The default is 25.",
    },
  };
  return [
    { title: "Basics", schema: group(basics, ["instructions", "model"]) },
    {
      title: "What it can do",
      schema: group({
        ...Object.fromEntries(capabilities),
        approvals: named(
          "Approval rules",
          approval,
          "A rule comes on top of any approval that a tool already needs.",
          callable,
        ),
        samples: named(
          "Sample answers",
          { type: "string" },
          "What each answers while you try a draft, in place of running.",
          callable,
        ),
      }),
    },
    {
      title: "When it starts by itself",
      schema: group({
        triggers: named("Triggers", { ...trigger(catalogue, undefined), given: (value) => trigger(catalogue, value) }),
      }),
    },
    {
      title: "What it keeps track of",
      schema: group({
        items: named(
          "Kinds of item",
          { ...item(roles, undefined), given: (value) => item(roles, value) },
          "Such as a ticket: a card with states and buttons, which the agent can create.",
        ),
      }),
    },
  ];
}
