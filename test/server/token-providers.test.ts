import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { afterAll, expect, test } from "vitest";
import { checkTokenSettings, signToken, tokenSettings } from "../../src/server/keys.ts";
import { callerAt, secret, startApi } from "./api.ts";

const { publicKey, privateKey } = await generateKeyPair("RS256");
const keys = JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), kid: "k", use: "sig" }] });
const provider = createServer((_, response) => response.end(keys)).listen(0, "127.0.0.1");
await once(provider, "listening");
afterAll(() => void provider.close());

const now = () => Math.floor(Date.now() / 1000);
const sign = (claims) =>
  new SignJWT({ exp: now() + 600, ...claims }).setProtectedHeader({ alg: "RS256", kid: "k" }).sign(privateKey);

/** `settings` are variables, less their prefix. Resolves with what `/v1/me` answers to a token with these claims. */
async function startWith(settings) {
  const named = Object.entries({ ISSUER: "idp", AUDIENCE: "api", ...settings });
  const env = Object.fromEntries(named.map(([name, value]) => [`TROUPE_JWT_${name}`, value]));
  const jwksUrl = `http://127.0.0.1:${provider.address().port}/keys`;
  const { url } = await startApi({ tokens: tokenSettings({ ...env, TROUPE_JWKS_URL: jwksUrl }) });
  return async (claims) => (await callerAt(url, sign({ iss: "idp", ...claims })).get("/v1/me")).body;
}

const ENTRA = { ISSUER: "https://entra.test/{tenantid}/v2.0", SUB_CLAIM: "oid", TENANT_CLAIM: "tid" };

test.for([
  [
    "Keycloak, with realm and client roles",
    {
      AUDIENCE: "my.app",
      AUDIENCE_CLAIM: "azp",
      ROLES_CLAIM: "realm_access.roles, resource_access.my.app.roles",
      TENANT_CLAIM: "organization",
    },
    {
      aud: "account",
      azp: "my.app",
      sub: "ann",
      organization: { acme: { id: "42" } },
      realm_access: { roles: ["clerk"] },
      resource_access: { "my.app": { roles: ["guest"] }, account: { roles: ["operator"] } },
    },
  ],
  [
    "Okta, with mapped groups",
    { DEFAULT_TENANT: "acme", ROLES_CLAIM: "groups", ROLE_MAP: '{"Front Desk":["clerk","guest"]}' },
    { aud: "api", sub: "ann", groups: ["Everyone", "operator", "constructor", "Front Desk"] },
  ],
  [
    "Auth0, with a namespaced claim",
    { ROLES_CLAIM: "https://acme.test/app.roles", TENANT_CLAIM: "org_id" },
    { aud: ["api", "userinfo"], sub: "ann", org_id: "acme", "https://acme.test/app": { roles: ["clerk", "guest"] } },
  ],
  [
    "Entra, from any directory and a clock that is ahead",
    { ...ENTRA, AUDIENCE: "guid,api://troupe", ROLES_CLAIM: "scp" },
    {
      iss: "https://entra.test/acme/v2.0",
      aud: "api://troupe",
      nbf: now() + 45,
      oid: "ann",
      tid: "acme",
      scp: "clerk  guest",
    },
  ],
  [
    "Cognito, with no audience",
    { DEFAULT_TENANT: "acme", ROLES_CLAIM: "cognito:groups" },
    { client_id: "api", token_use: "access", sub: "ann", "cognito:groups": ["clerk", "guest"] },
  ],
  [
    "a tenant in a list",
    { DEFAULT_TENANT: "other" },
    { aud: "api", sub: "ann", tenant: ["acme"], roles: "clerk,guest" },
  ],
])("%s", async ([, settings, claims]) => {
  const me = await startWith(settings);
  expect(await me(claims)).toMatchObject({ sub: "ann", tenant: "acme", roles: ["clerk", "guest"] });
});

test("a person with no roles is signed in, an id may be a number, and a group's name is never split", async () => {
  const me = await startWith({ ROLES_CLAIM: "roles,groups" });
  expect(await me({ aud: "api", sub: 7, tenant: 12 })).toEqual({ sub: "7", tenant: "12", roles: [] });
  expect((await me({ aud: "api", sub: "a", tenant: "t", groups: "Backup operator" })).roles).toEqual([
    "Backup operator",
  ]);
});

test("each refusal names the setting that would help", async () => {
  const me = await startWith({});
  const good = { aud: "api", sub: "ann", tenant: "acme" };
  const refusals = [
    [{ iss: "other" }, /TROUPE_JWT_ISSUER/],
    [{ aud: undefined }, /TROUPE_JWT_AUDIENCE /],
    [{ aud: "other", client_id: "api" }, /TROUPE_JWT_AUDIENCE_CLAIM=client_id/],
    [{ aud: "account", azp: "api" }, /TROUPE_JWT_AUDIENCE_CLAIM=azp/],
    [{ aud: undefined, client_id: "other" }, /TROUPE_JWT_AUDIENCE /],
    [{ sub: undefined }, /TROUPE_JWT_SUB_CLAIM/],
    [{ sub: 2 ** 60 }, /TROUPE_JWT_SUB_CLAIM/],
    [{ tenant: undefined }, /TROUPE_JWT_DEFAULT_TENANT/],
    [{ tenant: ["acme", "other"] }, /2 tenants.*TROUPE_JWT_TENANT_CLAIM/],
    [{ tenant: { id: "acme" } }, /TROUPE_JWT_TENANT_CLAIM/],
    [{ roles: { operator: false } }, /TROUPE_JWT_ROLES_CLAIM/],
    [{ _claim_names: { roles: "src1" } }, /TROUPE_JWT_ROLES_CLAIM/],
    [{ roles: Array.from({ length: 257 }, (_, at) => `r${at}`) }, /TROUPE_JWT_ROLE_MAP/],
    [{ exp: now() - 5 }, /expired/],
  ];
  for (const [change, advice] of refusals)
    expect(await me({ ...good, ...change })).toMatchObject({ status: 401, detail: expect.stringMatching(advice) });

  const { url } = await startApi();
  expect((await callerAt(url, sign(good)).get("/v1/me")).body.detail).toMatch(/set TROUPE_JWKS_URL/);
  expect((await callerAt(url, "opaque").get("/v1/me")).body.detail).toMatch(/not a signed JWT/);
});

test("one directory's token cannot name another's tenant", async () => {
  const me = await startWith(ENTRA);
  const claims = { iss: "https://entra.test/other/v2.0", aud: "api", oid: "ann", tid: "acme" };
  expect((await me(claims)).status).toBe(401);
  expect(() => checkTokenSettings({ secret, issuer: ENTRA.ISSUER, defaultTenant: "acme" })).toThrow(/CLAIM=tid/);
});

test("an MCP client that has no token is told where to get one", async () => {
  const { url } = await startApi({
    tokens: { jwksUrl: "http://127.0.0.1:1", issuer: "https://idp.test", audience: "a" },
  });
  const { headers } = await callerAt(url).call("POST", "/v1/agents/refunds/mcp", {});
  const [, address] = /^Bearer resource_metadata="(.*)"$/.exec(headers.get("www-authenticate"));
  expect(await (await fetch(address)).json()).toMatchObject({
    resource: `${url}/v1/agents/refunds/mcp`,
    authorization_servers: ["https://idp.test"],
  });
});

test("a token that is signed here fits the same settings, and a broken role map is refused", async () => {
  const claims = { audience: "azp" };
  const tokens = { secret, issuer: ["a", "b"], audience: ["c", "d"], claims, defaultTenant: "acme" };
  const { url } = await startApi({ tokens });
  const { body } = await callerAt(url, signToken({ sub: "ann", roles: ["guest"] }, tokens)).get("/v1/me");
  expect(body).toMatchObject({ tenant: "acme", roles: ["guest"] });
  for (const map of ["a=b", "[]", '{"a":1}'])
    expect(() => tokenSettings({ TROUPE_JWT_ROLE_MAP: map })).toThrow(/JSON object/);
});
