/** Turns the description of an item kind into a kind, and into the tool by which the model makes one. */

import { assign } from "xstate";
import { z } from "zod";
import { INBOX } from "../../agent/approval.ts";
import { type AnyItemKind, type Delivered, defineItem, type Subject } from "../../agent/engine.ts";
import { type Tool, tool } from "../../agent/tool.ts";
import type { ItemDocument } from "./document.ts";

export const PLACEHOLDER = /\{\{([^{}]*)\}\}/g;

const FIELD_CHARS = 16_000;

type Field = NonNullable<ItemDocument["fields"]>[string];

/** `stands` gives the roles that stand for those that the document names. */
export function compileItem(
  name: string,
  item: ItemDocument,
  stands: (roles: readonly string[]) => readonly string[],
): { kind: AnyItemKind; create: Tool } {
  const { fields = {}, events = {}, views, waitsIn } = item;
  const shapeOf = (names: readonly string[]): z.ZodObject =>
    z.strictObject(Object.fromEntries(names.map((field) => [field, schemaOf(fields[field] as Field)])));
  const data = shapeOf(Object.keys(fields));
  const templates = new Map<string, string[]>();
  for (const [viewer, template] of Object.entries(views))
    for (const role of viewer === "model" ? [viewer] : stands([viewer])) {
      // In a trial the builder plays every role, and must be able to tell their views apart.
      const text = role === viewer ? template : `${viewer} sees: ${template}`;
      templates.set(role, [...(templates.get(role) ?? []), text]);
    }
  const waitingFor = (state: string): string[] => [
    ...new Set(Object.values(events).flatMap((event) => (event.in.includes(state) ? stands(event.from) : []))),
  ];
  const kind: AnyItemKind = defineItem({
    kind: name,
    data,
    events: Object.fromEntries(
      Object.entries(events).map(([type, { from, sets, description }]) => [
        type,
        { from: stands(from), description, data: sets?.length ? shapeOf(sets) : undefined },
      ]),
    ),
    machine: (chart: (config: object) => unknown) => chart(chartOf(item)),
    holdsModel: waitsIn && (({ state }: Subject) => waitsIn.includes(state)),
    index({ state }: Subject) {
      const audience = waitingFor(state);
      return audience.length > 0 ? [{ list: INBOX, audience, summary: { kind: name } }] : [];
    },
    views: Object.fromEntries(
      [...templates].map(([role, texts]) => [role, (subject: Subject) => fill(texts.join("\n"), subject)]),
    ),
  } as never);
  const description = item.description || `Create a ${name}.`;
  return { kind, create: tool({ description, input: data, apply: (input) => kind.create(input) }) };
}

function schemaOf({ type, oneOf, optional, description }: Field): z.ZodType {
  const text = oneOf ? z.enum(oneOf) : z.string().max(FIELD_CHARS);
  const value = { text, number: z.number(), boolean: z.boolean() }[type];
  const described = description ? value.describe(description) : value;
  return optional ? described.optional() : described;
}

function chartOf({ states, events = {}, timeouts = {} }: ItemDocument): object {
  const setFields = assign(({ event }) => (event as Delivered).data as object);
  const nodes = states.map((state) => {
    const on = Object.entries(events)
      .filter(([, event]) => event.in.includes(state))
      .map(([type, { to, sets }]) => [
        type,
        { target: to, reenter: to === state, actions: sets?.length ? [setFields] : [] },
      ]);
    const timeout = timeouts[state];
    if (on.length === 0 && !timeout) return [state, { type: "final" }];
    const after = timeout && { [timeout.after]: { target: timeout.to, reenter: true } };
    return [state, { on: Object.fromEntries(on), after }];
  });
  return { initial: states[0], states: Object.fromEntries(nodes) };
}

/** One pass of plain substitution, so nothing in a field's value is ever read as a placeholder. */
function fill(template: string, { id, state, data }: Subject): string {
  const values = new Map(Object.entries({ ...(data as object), id, state }));
  return template.replace(PLACEHOLDER, (_, name: string) => String(values.get(name.trim()) ?? ""));
}
