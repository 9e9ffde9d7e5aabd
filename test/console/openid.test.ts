import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import { expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../support/servers.ts";
import { button, sees, visit } from "./people.ts";
import { openShop } from "./shop.ts";

const API = "urn:troupe";
const person = { roles: ["manager"], tenant: "default" };

/** The shop behind a real OpenID provider, whose one user is always at the keyboard and always consents. */
async function shopWithProvider({ audience, secret = undefined }) {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  onTestFinished(() => void listener.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${listener.address().port}`;
  const port = await freePort();
  const home = `http://127.0.0.1:${port}/`;
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const provider = new Provider(issuer, {
    jwks: { keys: [await exportJWK(privateKey)] },
    cookies: { keys: ["only for this test"] },
    clients: [
      {
        client_id: "console",
        client_secret: secret,
        token_endpoint_auth_method: secret ? "client_secret_post" : "none",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: [home],
        post_logout_redirect_uris: [home],
      },
    ],
    pkce: { required: () => true },
    claims: { openid: ["sub", "roles", "tenant"], profile: ["name"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...person }) }),
    extraTokenClaims: () => person,
    issueRefreshToken: () => true,
    // Shorter than the console's margin, so it renews for every request.
    ttl: { AccessToken: 25, IdToken: 600, RefreshToken: 600, Session: 600, Grant: 600, Interaction: 600 },
    renderError(context, out) {
      context.body = out;
    },
    features: {
      devInteractions: { enabled: false },
      resourceIndicators: {
        getResourceServerInfo: () => ({ scope: "profile", audience: API, accessTokenFormat: "jwt" }),
      },
      rpInitiatedLogout: {
        logoutSource(context) {
          context.body = "Signed out at the provider.";
        },
      },
    },
  });
  const grants: string[] = [];
  provider.on("grant.success", ({ oidc }) => grants.push(oidc.params.grant_type));
  const answer = provider.callback();
  listener.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    const grant = new provider.Grant({ accountId: "max", clientId: "console" });
    grant.addOIDCScope("openid profile");
    grant.addResourceScope(API, "profile");
    await provider.interactionFinished(request, response, {
      login: { accountId: "max" },
      consent: { grantId: await grant.save() },
    });
  });
  const settings = {
    TROUPE_JWKS_URL: `${issuer}/jwks`,
    TROUPE_JWT_ISSUER: issuer,
    TROUPE_JWT_AUDIENCE: audience,
    TROUPE_OIDC_CLIENT_ID: "console",
    TROUPE_OIDC_CLIENT_SECRET: secret,
    TROUPE_OIDC_PARAMETERS: audience === API ? `resource=${API}` : undefined,
  };
  for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  await openShop({ port, tokens: { jwksUrl: settings.TROUPE_JWKS_URL, issuer, audience } });
  return { home, issuer, grants };
}

test("a person signs in with PKCE, returns to the page they asked for, is renewed, and signs out", async () => {
  const { home, issuer, grants } = await shopWithProvider({ audience: API });
  const page = await visit(`${home}#/agents/refunds`, { hosts: [issuer] });
  await button(page, "Continue").click();
  await sees(page, "No sessions yet");
  expect(page.url()).toBe(`${home}#/agents/refunds`);
  await page.reload();
  await sees(page, "No sessions yet");
  expect(new Set(grants)).toEqual(new Set(["authorization_code", "refresh_token"]));
  await button(page, "Sign out").click();
  await sees(page, "Signed out at the provider.");
  await page.goto(home);
  await button(page, "Continue").waitFor();
});

test("a client with a secret uses its ID token, and neither a link nor a made-up answer signs anyone in", async () => {
  const { home, issuer } = await shopWithProvider({ audience: "console", secret: "the client's secret" });
  const page = await visit(`${home}?code=made-up&state=made-up#/?token=from.a.link`, { hosts: [issuer] });
  await sees(page.getByRole("alert"), "Signing in failed");
  await button(page, "Continue").click();
  await sees(page, "Nothing is waiting for you");
  expect(await (await fetch(`${home}console/settings`)).text()).not.toContain("secret");
  const borrowed = await fetch(`${home}console/token`, { method: "POST", body: "grant_type=client_credentials" });
  expect(borrowed.status).toBe(400);
  expect(await borrowed.json()).toMatchObject({ code: "invalid_request" });
});
