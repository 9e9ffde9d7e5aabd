import { PARAMETER, type Route } from "../http/route.ts";
import { type JsonSchema, jsonSchema, problem } from "../http/schemas.ts";
import { packageVersion } from "./package.ts";

const TEXT = { type: "string" };

/** The OpenAPI 3.1 description of these routes. */
export function describeApi(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes)
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operation(route) };
  const refusal = {
    description: "A refusal. With 429 and 503, try again after `Retry-After` seconds.",
    content: { "application/problem+json": { schema: jsonSchema(problem) } },
  };
  return {
    openapi: "3.1.0",
    info: { title: "Troupe", version: packageVersion() },
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer", bearerFormat: "JWT" } },
      responses: { problem: refusal },
    },
  };
}

function operation({ method, path, summary, access, query, body, headers = {}, response, status }: Route): object {
  const words = path
    .replace("/v1/", "")
    .replace(PARAMETER, "by/$1")
    .match(/[a-z]+/gi) ?? ["index"];
  const { properties = {}, required = [] } = (query ? jsonSchema(query) : {}) as {
    properties?: Record<string, JsonSchema>;
    required?: string[];
  };
  return {
    operationId: [method.toLowerCase(), ...words].join("_"),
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
    requestBody: body && { content: content(typeof body === "string" ? "*/*" : body) },
    responses: {
      [status ?? 200]: { description: "Done.", content: content(response) },
      default: { $ref: "#/components/responses/problem" },
    },
  };
}

function content(shape: Route["response"]): object {
  return typeof shape === "string"
    ? { [shape]: {} }
    : { "application/json": { schema: shape ? jsonSchema(shape) : {} } };
}
