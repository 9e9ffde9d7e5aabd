/** A server's form as questions, one for each field, and their answers as the form's content. */
import type { ElicitRequestFormParams, ElicitResult } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { QuestionData } from "../../agent/questions/question.ts";

export const MAX_FIELDS = 20;
const MAX_CHOICES = 50;

/** How one field is asked for, and how its answer is read. A field with no `name` only confirms a form that has none. */
export const fieldData = z.object({
  name: z.string().optional(),
  question: z.string(),
  answer: z.enum(["text", "number", "boolean", "choice"]),
  choices: z.array(z.string()).optional(),
  /** What the server calls each choice. */
  values: z.array(z.string()).optional(),
  isList: z.boolean().optional(),
  optional: z.boolean().optional(),
  fallback: z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]).optional(),
});
export type Field = z.output<typeof fieldData>;

interface Property {
  readonly type?: string;
  readonly title?: string;
  readonly description?: string;
  readonly format?: string;
  readonly default?: Field["fallback"];
  readonly enum?: readonly string[];
  readonly enumNames?: readonly string[];
  readonly oneOf?: readonly { readonly const: string; readonly title?: string }[];
  readonly anyOf?: Property["oneOf"];
  readonly items?: Property;
}

export function fieldsOf(server: string, { message, requestedSchema }: ElicitRequestFormParams): Field[] {
  const opening = `${server} asks: ${message.slice(0, 2_000)}`;
  const properties = Object.entries(requestedSchema.properties as Record<string, Property>);
  if (properties.length === 0) return [{ question: opening, answer: "boolean" }];
  return properties.map(([name, property]): Field => {
    const { type, title = name, description, format, default: fallback } = property;
    const { choices, values } = choicesOf(property.items ?? property);
    const isList = type === "array";
    const picks =
      values && !isList && values.length <= MAX_CHOICES && choices.every(({ length }) => length > 0 && length <= 200);
    const optional = !requestedSchema.required?.includes(name);
    const notes = [
      description,
      format && `Format: ${format}.`,
      type === "integer" && "A whole number.",
      values && !picks && `${isList ? "Any of these, with commas between them" : "One of"}: ${choices.join(", ")}.`,
      optional && (fallback === undefined ? "Optional." : `If you decline, it is ${fallback}.`),
    ];
    const question = `${opening}\n\n${[`${title}:`, ...notes].filter(Boolean).join(" ").slice(0, 1_900)}`;
    const answer = picks
      ? "choice"
      : type === "boolean"
        ? type
        : type === "number" || type === "integer"
          ? "number"
          : "text";
    return { name, question, answer, choices: values && choices, values, isList, optional, fallback };
  });
}

function choicesOf({ enum: plain, enumNames, oneOf, anyOf }: Property): { choices: string[]; values?: string[] } {
  const titled = oneOf ?? anyOf;
  const values = titled?.map((choice) => choice.const) ?? (plain && [...plain]);
  return { values, choices: values?.map((value, at) => titled?.[at]?.title ?? enumNames?.[at] ?? value) ?? [] };
}

/** A field with the state that its question ended in, and the answer if there was one. */
export type Settled = Field & { readonly state: string; readonly value?: QuestionData["value"] };

/** Whether this ending of one question settles its whole form. */
export function endsForm({ state, optional }: Pick<Settled, "state" | "optional">): boolean {
  return state !== "pending" && state !== "answered" && !(state === "declined" && optional);
}

export function resultOf(fields: readonly Settled[]): ElicitResult {
  const refused = fields.filter(endsForm);
  if (refused.some(({ state }) => state === "declined")) return { action: "decline" };
  if (refused.length > 0 || fields.some(({ state }) => state === "pending")) return { action: "cancel" };
  const content: [string, NonNullable<Field["fallback"]>][] = [];
  for (const { name, value, choices, values, isList, fallback } of fields) {
    if (name === undefined) return value === true ? { action: "accept", content: {} } : { action: "decline" };
    const ownName = (choice: string): string => values?.[choices?.indexOf(choice) ?? -1] ?? choice;
    const given =
      typeof value !== "string"
        ? value
        : isList
          ? value.split(",").map((part) => ownName(part.trim()))
          : ownName(value);
    const filled = given ?? fallback;
    if (filled !== undefined) content.push([name, filled]);
  }
  return { action: "accept", content: Object.fromEntries(content) };
}
