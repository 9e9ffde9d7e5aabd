import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { checkTokenSettings, signToken } from "../../src/server/keys.ts";
import { serve } from "../../src/server/serve.ts";
import { BOARD, callerAt, pin, secret, startApi, tokenFor } from "./api.ts";

const claims = () => ({ sub: "ann", tenant: "acme", roles: ["guest"], exp: Math.floor(Date.now() / 1000) + 600 });
const sign = (payload, key = Buffer.from(secret), alg = "HS256") =>
  new SignJWT(payload).setProtectedHeader({ alg }).sign(key);

test("a token needs our signature, a subject, a tenant and an end", async () => {
  const { url } = await startApi();
  const me = (token) => callerAt(url, token).get("/v1/me");
  expect((await me(sign({ ...claims(), iat: 1, jti: "x" }))).body).toEqual({
    sub: "ann",
    tenant: "acme",
    roles: ["guest"],
  });
  const wrong = [
    { exp: undefined },
    { exp: 1 },
    { nbf: 2 ** 32 },
    { tenant: undefined },
    { tenant: "" },
    { sub: undefined },
    { roles: [{ name: "guest" }] },
  ];
  const refused = [
    ...wrong.map((change) => sign({ ...claims(), ...change })),
    sign(claims(), Buffer.from("another secret")),
    sign(claims(), Buffer.from(secret), "HS512"),
    new UnsecuredJWT(claims()).encode(),
  ];
  for (const token of refused) {
    const { status, headers } = await me(token);
    expect([status, headers.get("www-authenticate")]).toEqual([401, "Bearer"]);
  }
});

test("a claim named system is only a claim", async () => {
  const { as } = await startApi();
  await as("guest").send(BOARD, pin("a"));
  const pretender = as("nobody", { claims: { system: true } });
  expect((await pretender.get("/v1/me")).body).not.toHaveProperty("system");
  expect((await pretender.get(BOARD)).status).toBe(404);
});

test("a remembered token stops working when it expires, and so does its stream", async () => {
  const { url, as } = await startApi();
  await as("guest").send(BOARD, pin("a"));
  const guest = callerAt(url, tokenFor("guest", { expiresIn: "2s" }));
  const { events, ended } = await guest.stream(BOARD);
  await ended;
  expect(events.map(({ event, data }) => [event, data.code])).toEqual([
    ["snapshot", undefined],
    ["end", "unauthenticated"],
  ]);
  expect((await guest.get(BOARD)).body.detail).toMatch(/expired/);
});

test("claims are found under other names, nested or not", async () => {
  const tokens = { secret, claims: { sub: "email", roles: "realm.roles", tenant: "https://example.com/org" } };
  const { url } = await startApi({ tokens });
  const payload = {
    sub: "1",
    email: "ann",
    realm: { roles: ["guest"] },
    "https://example.com/org": "acme",
    exp: claims().exp,
  };
  const ann = { sub: "ann", tenant: "acme", roles: ["guest"] };
  expect((await callerAt(url, sign(payload)).get("/v1/me")).body).toMatchObject(ann);
  expect((await callerAt(url, signToken(ann, tokens)).get("/v1/me")).body).toEqual(ann);
});

test("published keys count only with the right issuer and audience, and their outage is not a 401", async () => {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  let down = true;
  const provider = createServer((_, response) => response.writeHead(down ? 500 : 200).end(keys)).listen(0, "127.0.0.1");
  await once(provider, "listening");
  onTestFinished(() => void provider.close());
  const jwksUrl = `http://127.0.0.1:${provider.address().port}/keys`;
  const { url } = await startApi({ tokens: { jwksUrl, issuer: "idp", audience: "troupe" } });
  const good = { ...claims(), iss: "idp", aud: "troupe" };
  const status = async (payload, key = privateKey, alg = "ES256") =>
    (await callerAt(url, sign(payload, key, alg)).get("/v1/me")).status;

  expect(await status(good)).toBe(503);
  down = false;
  expect(await status(good)).toBe(200);
  expect(await status({ ...good, iss: "other" })).toBe(401);
  expect(await status({ ...good, aud: "other" })).toBe(401);
  expect(await status(good, (await generateKeyPair("ES256")).privateKey)).toBe(401);
  expect(await status(good, Buffer.from(keys), "HS256")).toBe(401);
});

test("settings that leave a doubt about the key are refused", () => {
  expect(() => checkTokenSettings({})).toThrow(/TROUPE_JWT_SECRET or TROUPE_JWKS_URL/);
  expect(() => checkTokenSettings({ secret, jwksUrl: "http://127.0.0.1:1" })).toThrow(/not both/);
  expect(() => checkTokenSettings({ jwksUrl: "http://127.0.0.1:1", issuer: "idp" })).toThrow(/TROUPE_JWT_AUDIENCE/);
});

test("a secret that could be guessed is refused before the node listens beyond loopback", async () => {
  const { stage } = await startApi();
  await expect(serve(stage.runtime, { host: "0.0.0.0", port: 0, tokens: { secret: "short" } })).rejects.toThrow(
    /32 or more/,
  );
});
