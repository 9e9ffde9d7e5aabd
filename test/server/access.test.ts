/** Generated from the route table: a route that is added is tested with no change here. */
import { defineApp } from "troupe-runtime";
import { expect, test } from "vitest";
import { PARAMETER } from "../../src/http/route.ts";
import { routesOf } from "../../src/server/table.ts";
import { BOARD, callerAt, pin, startApi } from "./api.ts";

const API_ROUTES = routesOf(defineApp({ agents: [] }));

const ROLES = ["guest", "clerk", "regional", "customer", "manager", "shop", "operator", "auditor", "nobody"];
const ALL_ROLES = ROLES.join("+");
const SESSION = "kept-session";
const AT = `/v1/agents/board/sessions/${SESSION}`;
const NAMES = { agent: "board", id: SESSION, list: "notes" };

/** A board of another guest's, whose text is for them and clerks, and whose price is for clerks alone. */
async function startBoard() {
  const api = await startApi();
  await api.as("guest", { sub: "owner" }).send(AT, pin("kept-text", "kept-price"));
  return { ...api, seq: async () => (await api.as("clerk").get(AT)).body.seq };
}

function ask(caller, { method, path }) {
  const body = path.endsWith("/events") ? pin("intruding") : {};
  return caller.call(
    method,
    path.replace(PARAMETER, (_, name) => NAMES[name] ?? "i1"),
    method === "GET" ? undefined : body,
  );
}

test("only signed webhooks are open to the public", () => {
  const open = API_ROUTES.filter(({ access, path }) => access === "public" && path.startsWith("/v1/"));
  expect(open.filter(({ path }) => !path.startsWith("/v1/webhooks/"))).toEqual([]);
});

test.for(API_ROUTES.filter(({ access }) => access !== "public" && access !== "anyone"))(
  "$method $path keeps to its callers",
  async (route) => {
    const { url, as, seq } = await startBoard();
    const before = await seq();
    for (const token of [undefined, "not.a.token"]) {
      expect(await ask(callerAt(url, token), route)).toMatchObject({ status: 401, body: { code: "unauthenticated" } });
    }

    const outsiders = [
      as(ALL_ROLES, { tenant: "other", sub: "owner" }),
      ...["guest", "regional", "manager", "nobody"].map((role) => as(role)),
    ];
    for (const outsider of outsiders) {
      const { status, text } = await ask(outsider, route);
      expect(status, text).toBeLessThan(500);
      expect(text).not.toMatch(route.path.includes("{id}") ? /kept-(text|price)/ : /kept-/);
    }
    expect(await seq()).toBe(before);
    expect((await ask(as("guest", { sub: "owner" }), route)).text).not.toContain("kept-price");

    for (const role of ROLES) {
      const { status, text } = await ask(as(role), route);
      if (Array.isArray(route.access) && !route.access.includes(role)) expect(status, role).toBe(403);
      else expect(status, `${role}: ${text}`).not.toBeOneOf([401, 500]);
      if (role === "operator") expect(text).not.toMatch(/kept-(text|price)/);
    }
  },
);

test("each role gets its own view by reading, waiting and streaming alike", async () => {
  const { as } = await startApi();
  await as("guest").send(BOARD, pin("text", "price"));
  const views = { guest: { text: "text" }, clerk: { text: "text", price: "price" }, operator: null };
  for (const [role, view] of Object.entries({ ...views, auditor: views.clerk })) {
    expect((await as(role).get(BOARD)).body.items[0].view).toEqual(view);
    const { events } = await as(role).stream(BOARD);
    await expect.poll(() => events[0]?.data.items[0].view).toEqual(view);
    await as("clerk").send(BOARD, pin("text", "price"));
    await expect.poll(() => events.slice(1).flatMap(({ data }) => data.items)[0]?.view).toEqual(view);
  }
  const waited = await as("guest").call("POST", `${BOARD}/events?wait=settled`, pin("text", "price"));
  expect(waited.text).not.toContain("price");
  expect((await as("operator").get(`${BOARD}/journal`)).text).not.toContain("price");
  expect((await as("auditor").get(`${BOARD}/journal`)).text).toContain("price");
  expect((await as("guest").get(`${BOARD}?as=clerk`)).status).toBe(403);
  expect((await as("guest").get(`${BOARD}?at=1`)).status).toBe(403);
});

test("someone else's session looks like a missing one, until a claim or a membership lets them in", async () => {
  const { as } = await startApi();
  await as("guest").send(BOARD, pin("a"));
  const stranger = as("guest", { sub: "stranger" });
  for (const below of ["", "/stream"]) {
    expect((await stranger.get(BOARD + below)).text).toBe((await stranger.get(`${BOARD}-none${below}`)).text);
  }
  expect((await as("regional", { claims: { region: "south" } }).get(BOARD)).status).toBe(404);
  expect((await as("regional", { claims: { region: "north" } }).get(BOARD)).status).toBe(200);
  await as("guest").send(BOARD, { type: "addMember", data: { sub: "stranger" } });
  expect((await stranger.get(BOARD)).status).toBe(200);
});
