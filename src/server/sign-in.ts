/**
 * OpenID Connect for the console. The browser runs the code flow with PKCE, but its page may talk to no other host,
 * so the node reads the provider's metadata and passes the token requests on. It keeps and logs nothing of them.
 */
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { Problem } from "../machines/problem.ts";
import { type Environment, listOf, tokenSettings } from "./keys.ts";

const PROVIDER_MS = 10_000;
const METADATA_MS = 600_000;
const GRANTS: Readonly<Record<string, readonly string[]>> = {
  authorization_code: ["code", "code_verifier", "redirect_uri"],
  refresh_token: ["refresh_token"],
};

export const signInSettings = z.object({
  issuer: z.string(),
  clientId: z.string(),
  scope: z.string(),
  parameters: z.record(z.string(), z.string()).describe("Added to the authorization request."),
  bearer: z.enum(["access_token", "id_token"]).describe("Which of the provider's tokens this API accepts."),
  authorizationEndpoint: z.string(),
  endSessionEndpoint: z.string().optional(),
});

export type SignInSettings = z.output<typeof signInSettings>;

const endpoint = z.url({ protocol: /^https?$/ });
const metadata = z.object({
  authorization_endpoint: endpoint,
  token_endpoint: endpoint,
  end_session_endpoint: endpoint.optional(),
});

const providers = new LRUCache<string, z.output<typeof metadata>>({
  max: 8,
  ttl: METADATA_MS,
  allowStaleOnFetchRejection: true,
  async fetchMethod(issuer) {
    const url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
    return metadata.parse(await (await fetch(url, { signal: AbortSignal.timeout(PROVIDER_MS) })).json());
  },
});

async function providerOf(env: Environment) {
  const clientId = env.TROUPE_OIDC_CLIENT_ID?.trim();
  if (!clientId) return undefined;
  const { issuer: issuers, audience, jwksUrl } = tokenSettings(env);
  const [issuer] = listOf(issuers);
  if (!issuer || !jwksUrl)
    throw new Problem("internal", "TROUPE_OIDC_CLIENT_ID also needs TROUPE_JWKS_URL and TROUPE_JWT_ISSUER.");
  const endpoints = await providers.forceFetch(issuer).catch(() => {
    throw new Problem("unavailable", "The OpenID configuration below TROUPE_JWT_ISSUER cannot be read now.");
  });
  const parameters = Object.fromEntries(new URLSearchParams(env.TROUPE_OIDC_PARAMETERS?.trim()));
  return { clientId, issuer, audience, endpoints, parameters };
}

/** Undefined when people sign in with a token of their own. */
export async function describeSignIn(env: Environment): Promise<SignInSettings | undefined> {
  const provider = await providerOf(env);
  if (!provider) return undefined;
  const { issuer, clientId, audience, endpoints, parameters } = provider;
  return {
    issuer,
    clientId,
    parameters,
    scope: env.TROUPE_OIDC_SCOPE?.trim() || "openid profile",
    bearer: listOf(audience).join() === clientId ? "id_token" : "access_token",
    authorizationEndpoint: endpoints.authorization_endpoint,
    endSessionEndpoint: endpoints.end_session_endpoint,
  };
}

/** Only a person's own grants pass, so the client's secret cannot be borrowed for a token of the client itself. */
export async function exchange(env: Environment, form: URLSearchParams): Promise<Response> {
  const provider = await providerOf(env);
  if (!provider) throw new Problem("not_found", "This node has no identity provider. Set TROUPE_OIDC_CLIENT_ID.");
  const grant = form.get("grant_type") ?? "";
  const fields = Object.hasOwn(GRANTS, grant) ? GRANTS[grant] : undefined;
  if (!fields?.every((field) => form.get(field))) {
    throw new Problem("invalid_request", "Send an authorization code with its PKCE verifier, or a refresh token.");
  }
  const body = new URLSearchParams(fields.map((field) => [field, form.get(field) as string]));
  body.set("grant_type", grant);
  body.set("client_id", provider.clientId);
  if (provider.parameters.resource) body.set("resource", provider.parameters.resource);
  if (env.TROUPE_OIDC_CLIENT_SECRET) body.set("client_secret", env.TROUPE_OIDC_CLIENT_SECRET);
  try {
    const signal = AbortSignal.timeout(PROVIDER_MS);
    const answer = await fetch(provider.endpoints.token_endpoint, { method: "POST", body, redirect: "error", signal });
    return Response.json(await answer.json(), { status: answer.status, headers: { "cache-control": "no-store" } });
  } catch {
    throw new Problem("unavailable", "The identity provider did not answer.");
  }
}
