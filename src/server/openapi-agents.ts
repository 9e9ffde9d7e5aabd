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

/** Only what these roles may send, or for an operator all that anybody may. `named` puts a schema among the document's components, and returns a reference to it. */
export function typedRoutesOf(
  { name, input, events, kinds, roles: known }: SessionDefinition,
  roles: readonly string[],
  routes: readonly Route[],
  named: (name: string, schema: JsonSchema) => JsonSchema,
): DescribedRoute[] {
  const seesAll = roles.includes("operator");
  if (name.startsWith("_") || !(seesAll || roles.some((role) => known.has(role)))) return [];
  const eventsOf = (owner: string, declared: ReadonlyMap<string, EventDefinition>, toItem: boolean): JsonSchema[] =>
    [...declared]
      // An event with no sender belongs to the app's own code.
      .filter(([, { from }]) => from.some((role) => seesAll || roles.includes(role)))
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
  const mayStart = seesAll || roles.some((role) => known.get(role)?.start);
  const start = mayStart &&
    input && {
      type: "object",
      properties: { input: named(`${name}.input`, jsonSchema(input)) },
      required: ["input"],
    };
  const bodies = new Map<string, JsonSchema | false | undefined>([
    [`POST ${SESSION_PATH}/events`, anyOf.length > 0 && named(`${name}.event`, { anyOf })],
    [`PUT ${SESSION_PATH}`, start],
  ]);
  return routes.flatMap((route) => {
    const bodySchema = bodies.get(`${route.method} ${route.path}`);
    return bodySchema ? [{ ...route, path: route.path.replace("{agent}", name), bodySchema }] : [];
  });
}
