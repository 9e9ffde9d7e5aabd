/** Gives each agent paths of its own in the API's description, so that a generated client knows its input and events. */
import { type Route, SESSION_PATH } from "../http/route.ts";
import { type JsonSchema, jsonSchema } from "../http/schemas.ts";
import type { EventDefinition } from "../machines/events.ts";
import { ROOT } from "../machines/records.ts";
import type { SessionDefinition } from "../machines/session.ts";

export interface DescribedRoute extends Route {
  /** Stands in for `body` in the description. */
  readonly bodySchema?: JsonSchema;
}

/** `named` puts a schema among the document's components, and returns a reference to it. */
export function typedRoutesOf(
  { name, input, events, kinds }: SessionDefinition,
  routes: readonly Route[],
  named: (name: string, schema: JsonSchema) => JsonSchema,
): DescribedRoute[] {
  if (name.startsWith("_")) return [];
  const eventsOf = (owner: string, declared: ReadonlyMap<string, EventDefinition>, toItem: boolean): JsonSchema[] =>
    [...declared]
      // An event with no sender belongs to the app's own code.
      .filter(([, { from }]) => from.length > 0)
      .map(([type, { data, description }]) => {
        const dataSchema = data && jsonSchema(data);
        const needsData = dataSchema && (dataSchema.type !== "object" || "required" in dataSchema);
        return named(`${owner}.${type}`, {
          type: "object",
          description,
          properties: {
            type: { type: "string", const: type },
            data: dataSchema && named(`${owner}.${type}.data`, dataSchema),
            item: toItem || type === "resolve" ? { type: "string" } : undefined,
          },
          required: ["type", ...(needsData ? ["data"] : []), ...(toItem ? ["item"] : [])],
          additionalProperties: false,
        });
      });
  const toItems = [...kinds.values()].filter(({ kind }) => kind !== ROOT);
  const anyOf = [
    ...eventsOf(name, events, false),
    ...toItems.flatMap(({ kind, events: own }) => eventsOf(`${name}.${kind}`, own, true)),
  ];
  const start = input && {
    type: "object",
    properties: { input: named(`${name}.input`, jsonSchema(input)) },
    required: ["input"],
  };
  const bodies = new Map([
    [`POST ${SESSION_PATH}/events`, named(`${name}.event`, { anyOf })],
    [`PUT ${SESSION_PATH}`, start],
  ]);
  return routes.flatMap((route) => {
    const bodySchema = bodies.get(`${route.method} ${route.path}`);
    return bodySchema ? [{ ...route, path: route.path.replace("{agent}", name), bodySchema }] : [];
  });
}
