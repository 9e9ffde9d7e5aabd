import { LRUCache } from "lru-cache";
import { z } from "zod";
import { PARAMETER, type Route, route } from "../http/route.ts";
import { type JsonSchema, jsonSchema, problem } from "../http/schemas.ts";
import type { SessionDefinition } from "../machines/session.ts";
import { type DescribedRoute, typedRoutesOf } from "./openapi-agents.ts";
import { packageVersion } from "./package.ts";

const TEXT = { type: "string" };
const OWN_PART = /"\$ref":"#(?!\/components\/)/g;
const BYTES = { type: "string", format: "binary" };

/** Adds the route that describes them all. A caller who is signed in also gets the agents that their roles may use. */
export function withDescription(routes: readonly Route[]): Route[] {
  const documents = new LRUCache<string, object>({ max: 16 });
  const describing: Route = route({
    method: "GET",
    path: "/openapi.json",
    summary: "Describe this API. With a token, it types the inputs and events that the caller's roles may send.",
    access: "anyone",
    response: z.looseObject({ openapi: z.string().optional() }).describe("An OpenAPI 3.1 document."),
    handle({ runtime, caller, mountedAt }) {
      const roles = caller?.roles ?? [];
      const key = JSON.stringify(roles.toSorted());
      const document = documents.get(key) ?? describeApi([...routes, describing], runtime.app.agents, roles, mountedAt);
      documents.set(key, document);
      return document;
    },
  });
  return [...routes, describing];
}

/** The OpenAPI 3.1 description of these routes, with the inputs and events that these roles may send. */
export function describeApi(
  routes: readonly Route[],
  agents: readonly SessionDefinition[],
  roles: readonly string[],
  basePath?: string,
): object {
  const schemas: Record<string, JsonSchema> = {};
  /** Moves a schema into the components. Its references to its own parts must then start there. */
  const named = (name: string, schema: JsonSchema): JsonSchema => {
    let key = name.replace(/[^\w.-]/g, "_");
    while (Object.hasOwn(schemas, key)) key += "_";
    const $ref = `#/components/schemas/${key}`;
    schemas[key] = JSON.parse(JSON.stringify(schema).replace(OWN_PART, `"$ref":"${$ref}`));
    return { $ref };
  };
  const paths: Record<string, Record<string, object>> = {};
  for (const described of [...routes, ...agents.flatMap((agent) => typedRoutesOf(agent, roles, routes, named))])
    paths[described.path] = { ...paths[described.path], [described.method.toLowerCase()]: operation(described, named) };
  const refusal = {
    description: "A refusal. With 429 and 503, try again after `Retry-After` seconds.",
    content: { "application/problem+json": { schema: jsonSchema(problem) } },
  };
  return {
    openapi: "3.1.0",
    info: { title: "Troupe", version: packageVersion() },
    servers: [{ url: basePath || "/" }],
    paths,
    components: {
      schemas,
      securitySchemes: { token: { type: "http", scheme: "bearer", bearerFormat: "JWT" } },
      responses: { problem: refusal },
    },
  };
}

function operation(described: DescribedRoute, named: (name: string, schema: JsonSchema) => JsonSchema): object {
  const { method, path, summary, access, query, body, bodySchema, headers = {}, response, status = 200 } = described;
  const words = path
    .replace("/v1/", "")
    .replace(PARAMETER, "by/$1")
    .match(/[\w-]+/g) ?? ["index"];
  // An agent's name keeps its hyphens, so that `a-b` and `a_b` get different ids.
  const operationId = [
    method.toLowerCase(),
    ...words.map((word) => (bodySchema ? word : word.replaceAll("-", "_"))),
  ].join("_");
  const content = (shape: z.ZodType | string, role: string): object => {
    if (typeof shape === "string") return { [shape]: { schema: shape.startsWith("text/") ? TEXT : BYTES } };
    const schema = jsonSchema(shape);
    const refersToItself = JSON.stringify(schema).includes('"$ref":"#');
    return { "application/json": { schema: refersToItself ? named(`${operationId}.${role}`, schema) : schema } };
  };
  const { properties = {}, required = [] } = (query ? jsonSchema(query) : {}) as {
    properties?: Record<string, JsonSchema>;
    required?: string[];
  };
  const request = bodySchema
    ? { "application/json": { schema: bodySchema } }
    : body && content(typeof body === "string" ? "*/*" : body, "request");
  return {
    operationId,
    summary,
    description: typeof access === "string" ? undefined : `Needs the role ${access.join(" or ")}.`,
    security: access === "public" ? [] : [{ token: [] }, ...(access === "anyone" ? [{}] : [])],
    parameters: [
      ...[...path.matchAll(PARAMETER)].map(([, name]) => ({ name, in: "path", required: true, schema: TEXT })),
      ...Object.entries(properties).map(([name, schema]) => ({
        name,
        in: "query",
        required: required.includes(name),
        schema,
      })),
      ...Object.entries(headers).map(([name, description]) => ({ name, in: "header", description, schema: TEXT })),
    ],
    requestBody: request && { content: request },
    responses: {
      [status]: {
        description: "Done.",
        content: status === 204 ? undefined : content(response ?? z.unknown(), "answer"),
      },
      default: { $ref: "#/components/responses/problem" },
    },
  };
}
