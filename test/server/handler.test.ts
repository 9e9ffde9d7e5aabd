import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { createServer } from "node:http";
import { createAdaptorServer } from "@hono/node-server";
import express from "express";
import { Hono } from "hono";
import { createHandler, createNodeHandler, Problem, startNode } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { sharedServers } from "../support/cluster-nodes.ts";
import { quiet } from "../support/cluster-ports.ts";
import { BOARD, callerAt, pin, say } from "./api.ts";
import { shopApp } from "./shop.ts";

const basePath = "/in/troupe";
const GUEST = { cookie: "user=guest" };

function identityOf(cookie) {
  const role = /user=(\w+)/.exec(cookie ?? "")?.[1];
  return role && { sub: role, tenant: "default", roles: [role] };
}
const authenticate = async (request) => identityOf(request.headers.get("cookie"));

async function startShop(script = []) {
  const stage = await createStage(shopApp(scriptedModel(script)));
  onTestFinished(() => stage.close());
  return stage.runtime;
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const HOSTS = {
  hono(runtime, options) {
    const handler = createHandler(runtime, { basePath, authenticate, ...options });
    return createAdaptorServer(new Hono().all("/in/*", (context) => handler(context.req.raw)));
  },
  express(runtime, options) {
    const handler = createNodeHandler(runtime, { basePath, authenticate: ({ user }) => user, ...options });
    const app = express().use((request, _, next) => {
      request.user = identityOf(request.headers.cookie);
      next();
    });
    return createServer(app.use("/in", handler));
  },
};

describe.for(Object.keys(HOSTS))("inside %s", (name) => {
  async function startHost(options = {}, script = []) {
    const runtime = await startShop(script);
    const origin = await listening(HOSTS[name](runtime, options));
    return { runtime, origin, url: origin + basePath, api: callerAt(origin + basePath) };
  }

  test("the host's sign-in says who calls, for events and streams alike", async () => {
    const { api, url, runtime } = await startHost({}, ["Hello."]);
    expect((await api.get("/v1/me")).status).toBe(401);
    expect((await api.get("/v1/me", GUEST)).body).toEqual({ sub: "guest", tenant: "default", roles: ["guest"] });

    const withCookie = (address, init) =>
      fetch(address, { ...init, headers: [...init.headers, ["cookie", "user=customer"]] });
    const session = createClient({ url, fetch: withCookie }).session("refunds", "a/b ü");
    const live = session.watch();
    await session.send(say("Hi"));
    await live.until((state) => state.session?.items.at(-1)?.view.text === "Hello.");
    live.close();
    await expect.poll(() => runtime.stats().watchers).toBe(0);
  });

  test("another site's page cannot write with the person's cookie", async () => {
    const { api, origin } = await startHost({ origins: ["https://friend.test"] });
    const post = (headers) => api.send(BOARD, pin("a"), { ...GUEST, ...headers });
    const foreign = [
      { origin: "https://other.test" },
      { origin: "null" },
      { "sec-fetch-site": "cross-site" },
      { "sec-fetch-site": "same-site", origin },
    ];
    for (const headers of foreign) expect((await post(headers)).status).toBe(403);
    expect((await api.get(BOARD, GUEST)).status).toBe(404);
    for (const headers of [{}, { origin }, { "sec-fetch-site": "same-origin", origin: "https://proxy.test" }])
      expect((await post(headers)).status).toBe(200);

    const friendly = await post({ origin: "https://friend.test", "sec-fetch-site": "cross-site" });
    expect([friendly.status, friendly.headers.get("access-control-allow-credentials")]).toEqual([200, "true"]);
    const read = await api.get(BOARD, { ...GUEST, origin: "https://other.test" });
    expect(read.headers.get("access-control-allow-origin")).toBeNull();
  });

  test("it serves the console below its path, and keeps the metrics from the public", async () => {
    const { api, url, origin } = await startHost();
    expect((await fetch(url)).url).toBe(`${url}/index.html`);
    expect((await api.get("/")).status).toBe(200);
    expect((await api.get("/console/settings")).body.hostSignsIn).toBe(true);
    expect((await api.get("/openapi.json")).body.servers).toEqual([{ url: basePath }]);
    expect((await api.get("/metrics")).status).toBe(401);
    expect((await api.get("/metrics", { cookie: "user=operator" })).text).toContain("troupe_http_requests_total");
    expect((await callerAt(origin).get(`${basePath}x/v1/me`, GUEST)).body.detail).toMatch(/basePath/);
  });

  test("a body that is too large is refused", async () => {
    const { api } = await startHost();
    expect((await api.send(BOARD, pin("x".repeat(3_000_000)), GUEST)).status).toBe(413);
  });
});

const at = (path, init = {}) => new Request(`http://shop.test${path}`, { headers: GUEST, ...init });
const pinning = (text) => at(`${BOARD}/events`, { method: "POST", body: JSON.stringify(pin(text)) });

test("a stream that nobody reads is cut off, and one that is cancelled or aborted lets go of its session", async () => {
  const runtime = await startShop();
  const handler = createHandler(runtime, { authenticate });
  const watchers = () => runtime.stats().watchers;
  await handler(pinning("first"));

  const cancelled = await handler(at(`${BOARD}/stream`));
  expect(watchers()).toBe(1);
  await cancelled.body.cancel();
  await expect.poll(watchers).toBe(0);
  const leaving = new AbortController();
  await handler(at(`${BOARD}/stream`, { signal: leaving.signal }));
  leaving.abort();
  await expect.poll(watchers).toBe(0);

  const unread = await handler(at(`${BOARD}/stream`));
  let pins = 0;
  for (; watchers() === 1 && pins < 50; pins++) await handler(pinning("x".repeat(400_000)));
  expect(pins).toBeLessThan(10);
  await expect(unread.text()).rejects.toThrow();
});

test("a stream ends with the sign-in", async () => {
  const expiring = async (request) => ({ ...(await authenticate(request)), expiresAt: Date.now() + 300 });
  const handler = createHandler(await startShop(), { authenticate: expiring });
  await handler(pinning("a"));
  expect(await (await handler(at(`${BOARD}/stream`))).text()).toMatch(/event: end\n.*checked again/);
});

test("`authenticate` runs in its request's context, and cannot make a caller of the system or of nobody", async () => {
  const context = new AsyncLocalStorage();
  const handler = createHandler(await startShop(), { authenticate: () => context.getStore()() });
  const me = (answer) => context.run(answer, () => handler(at("/v1/me")));
  const ann = { sub: "ann", tenant: "acme", roles: [] };
  expect(await (await me(() => ({ ...ann, system: true }))).json()).toEqual(ann);
  expect((await me(() => ({ ...ann, expiresAt: 1 }))).status).toBe(401);
  expect((await me(() => Promise.reject(new Problem("forbidden", "Banned.")))).status).toBe(403);
  for (const answer of [() => ({ ...ann, sub: undefined }), () => true, () => Promise.reject(new Error("private"))]) {
    const response = await me(answer);
    expect([response.status, await response.text()]).toEqual([500, expect.not.stringContaining("private")]);
  }
});

test("mistakes in mounting are named", async () => {
  const runtime = await startShop();
  expect(() => createHandler(Promise.resolve(runtime), { authenticate })).toThrow(/await/);
  expect(() => createHandler(runtime, {})).toThrow(/authenticate/);
  expect(() => createHandler(runtime, { authenticate, origins: ["*"] })).toThrow(/origins/);
  const handler = createNodeHandler(runtime, { authenticate: ({ headers }) => identityOf(headers.cookie) });
  const url = await listening(createServer(express().use(express.json(), handler)));
  const { body } = await callerAt(url).send(BOARD, pin("a"), { ...GUEST, "content-type": "application/json" });
  expect(body.detail).toMatch(/before any body parser/);
});

describe("in a cluster", () => {
  const newCluster = sharedServers();

  test("a program starts a node of its own, whose handler reaches sessions on another", async () => {
    const app = shopApp(scriptedModel([]));
    const { servers, namespace, join } = newCluster(app);
    await join();
    const env = { REDIS_URL: servers.redis.url, NATS_URL: servers.nats.url, TROUPE_NAMESPACE: namespace };
    const { runtime, problems } = await startNode(app, { roles: ["api"], env, logger: quiet });
    onTestFinished(() => runtime.close());
    const handler = createHandler(runtime, { authenticate, problems });
    await expect.poll(async () => (await handler(at("/readyz"))).status).toBe(200);
    expect((await handler(pinning("a"))).status).toBe(200);
    expect(runtime.stats().shards).toBe(0);
  });
});
