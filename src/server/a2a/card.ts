import { z } from "zod";
import { addressFor, type Caller, notFound, type Runtime, type SessionDefinition } from "../../agent/engine.ts";
import { jsonSchema } from "../../http/schemas.ts";

const texts = z.array(z.string());

/** An A2A 1.0 card, in the protocol's JSON. */
export const agentCard = z.object({
  name: z.string(),
  description: z.string(),
  version: z.string(),
  supportedInterfaces: z.array(z.object({ url: z.string(), protocolBinding: z.string(), protocolVersion: z.string() })),
  capabilities: z.object({ streaming: z.boolean(), pushNotifications: z.boolean(), extendedAgentCard: z.boolean() }),
  securitySchemes: z.record(z.string(), z.unknown()).optional(),
  securityRequirements: z.array(z.unknown()).optional(),
  defaultInputModes: texts,
  defaultOutputModes: texts,
  skills: z.array(z.object({ id: z.string(), name: z.string(), description: z.string(), tags: texts })),
});

export interface Listing {
  readonly name: string;
  readonly endpoint: string;
  /** False inside a host, whose way of signing in is not known here. */
  readonly usesTokens: boolean;
}

const BEARER = {
  securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "Bearer", bearerFormat: "JWT" } } },
  securityRequirements: [{ schemes: { token: { list: [] } } }],
};

/** The agent of this name, if the caller has a role in it. Its sessions then decide what that role may do. */
export async function servedAgent(runtime: Runtime, caller: Caller, agent: string): Promise<SessionDefinition> {
  const definition = await runtime.definitionOf(addressFor(caller, { agent, session: "card" }));
  const hasRole = caller.roles.some((role) => definition.roles.has(role));
  if (agent.startsWith("_") || definition.childOnly || !hasRole) throw notFound("agent");
  return definition;
}

/** Without `definition`, the card is the same for every name, so it tells a stranger nothing of the app. */
export function cardOf(
  { name, endpoint, usesTokens }: Listing,
  definition: SessionDefinition | undefined,
): z.output<typeof agentCard> {
  const description = definition ? (definition.description ?? `The agent ${name}.`) : "Sign in to read what it does.";
  const input =
    definition?.input && ` Begin with a data part that fits ${JSON.stringify(jsonSchema(definition.input))}`;
  return {
    name,
    description,
    version: String(definition?.root.version ?? 1),
    supportedInterfaces: [{ url: endpoint, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: true },
    ...(usesTokens && BEARER),
    defaultInputModes: ["text/plain", "application/json", "image/*", "application/pdf"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [{ id: name, name, description: description + (input ?? ""), tags: [name] }],
  };
}
