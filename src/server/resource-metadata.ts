/** RFC 9728: how a client that has no token yet, such as an MCP host, learns where to get one. */
import { z } from "zod";
import { path } from "../http/path.ts";
import { type Route, route } from "../http/route.ts";

const WELL_KNOWN = "/.well-known/oauth-protected-resource";
export const MCP_PATH = "/v1/agents/{agent}/mcp";

const metadata = z.object({
  resource: z.string(),
  authorization_servers: z.array(z.string()),
  bearer_methods_supported: z.array(z.string()),
});

export function resourceMetadataRoutes(issuers: readonly string[]): Route[] {
  const about = { method: "GET", access: "public", response: metadata } as const;
  const of = (resource: string) => ({ resource, authorization_servers: issuers, bearer_methods_supported: ["header"] });
  return [
    route({
      ...about,
      path: WELL_KNOWN,
      summary: "Name the issuers of this API's tokens.",
      handle: (call) => of(call.baseUrl),
    }),
    route({
      ...about,
      path: `${WELL_KNOWN}${MCP_PATH}`,
      summary: "Name the issuers of the tokens that an agent's MCP endpoint takes.",
      handle: ({ baseUrl, params }) => of(baseUrl + mcpPathOf(params.agent)),
    }),
  ];
}

/** The `WWW-Authenticate` header of a 401 from an agent's MCP endpoint. */
export function mcpChallenge(baseUrl: string, agent: string): string {
  return `Bearer resource_metadata="${baseUrl}${WELL_KNOWN}${mcpPathOf(agent)}"`;
}

function mcpPathOf(agent: string): string {
  return path`/v1/agents/${agent}/mcp`;
}
