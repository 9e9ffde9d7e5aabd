import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { defineApp } from "troupe-runtime";
import { expect, onTestFinished, test, vi } from "vitest";
import { LIMITS } from "../../src/machines/limits.ts";
import { Problem } from "../../src/machines/problem.ts";
import { Refusals } from "../../src/server/refusals.ts";
import { routesOf } from "../../src/server/table.ts";
import { BOARD, callerAt, pin, REFUNDS, say, startApi } from "./api.ts";

const API_ROUTES = routesOf(defineApp({ agents: [] }));

const refusal = (status, code) => ({ status, type: "application/problem+json", body: { status, code } });

test("a message waits for its approval, which only a manager can give, once", async () => {
  const { as } = await startApi({ script: [{ calls: [{ name: "refund", input: { orderId: "7" } }] }, "Refunded."] });
  const asked = await as("customer").call("POST", `${REFUNDS}/events?wait=settled`, say("Refund 7"));
  expect(asked.body.state).toBe("waiting");

  const [{ item }] = (await as("manager").get("/v1/lists/inbox")).body.entries;
  const approve = { type: "approve", item };
  expect((await as("customer").send(REFUNDS, approve)).status).toBeOneOf([403, 404]);
  const done = await as("manager").call("POST", `${REFUNDS}/events?wait=settled&limit=1`, approve);
  expect(done.body.items).toMatchObject([{ kind: "message", view: { text: "Refunded." } }]);
  expect(await as("manager", { sub: "late" }).send(REFUNDS, approve)).toMatchObject(refusal(409, "not_possible"));
});

test("a repeated key gets the first answer, and another body under it is a conflict", async () => {
  const guest = (await startApi()).as("guest");
  const key = { "idempotency-key": "k" };
  const first = await guest.send(BOARD, pin("a"), key);
  await guest.send(BOARD, pin("b"));
  expect((await guest.send(BOARD, pin("a"), key)).body).toEqual(first.body);
  expect(await guest.send(BOARD, pin("c"), key)).toMatchObject(refusal(409, "key_conflict"));
  expect((await guest.get(BOARD)).body.items).toHaveLength(2);
});

test("a session starts with its input, and hears its topic", async () => {
  const { as } = await startApi();
  const path = "/v1/agents/orders/sessions/o";
  expect((await as("customer").call("PUT", path, { input: { orderId: 7 } })).status).toBe(400);
  expect((await as("customer").call("PUT", path, { input: { orderId: "7" } })).body).toEqual({ seq: 1 });
  const shipped = { type: "shipped", data: { by: "post" } };
  expect((await as("shop").send("/v1/topics/order%3A7", shipped)).body).toEqual({ delivered: 1 });
  expect((await as("shop", { tenant: "other" }).send("/v1/topics/order:7", shipped)).body).toEqual({ delivered: 0 });
  expect(await as("customer").send("/v1/topics/order:7", shipped)).toMatchObject(refusal(403, "forbidden"));
});

test("views and lists come in pages, and history is there for an auditor", async () => {
  const { as } = await startApi();
  for (const text of "abc") await as("guest").send(BOARD, { ...pin(text), type: "pin" });
  await as("clerk").send(BOARD, { type: "hide", item: "i1" });
  await as("guest").send(`${BOARD}2`, pin("d"));
  const ids = ({ body }) => body.items.map(({ id }) => id);
  expect(ids(await as("clerk").get(`${BOARD}?before=i3&limit=1`))).toEqual(["i2"]);
  expect(ids(await as("auditor").get(`${BOARD}?as=guest`))).toEqual(["i2", "i3"]);
  expect(ids(await as("auditor").get(`${BOARD}?as=guest&at=3`))).toContain("i1");
  expect((await as("operator").get(`${BOARD}/journal?after=1&limit=2`)).body.entries).toMatchObject([
    { seq: 2 },
    { seq: 3 },
  ]);

  const first = (await as("guest").get("/v1/agents/board/sessions?limit=1")).body;
  const second = (await as("guest").get(`/v1/agents/board/sessions?limit=1&cursor=${first.next}`)).body;
  expect([...first.sessions, ...second.sessions].map(({ id }) => id).sort()).toEqual(["b", "b2"]);
});

test("a session id may hold any characters, up to the limit", async () => {
  const guest = (await startApi()).as("guest");
  const at = (id) => `/v1/agents/board/sessions/${encodeURIComponent(id)}`;
  const names = fc.string({ unit: "binary", minLength: 1, maxLength: 20 }).filter((id) => !/^\.\.?$/.test(id));
  const awkward = ["a/b", "a%2Fb", "50%", "a?b#c", "a;b", "x/events", " ", "\0", ":id", "*", "€".repeat(256)];
  const ids = [...new Set([...awkward, ...fc.sample(names, { seed: 1, numRuns: 30 })])];
  for (const id of ids) expect((await guest.send(at(id), pin(id))).status, id).toBe(200);
  expect((await guest.get("/v1/agents/board/sessions")).body.sessions.map(({ id }) => id).sort()).toEqual(ids.sort());
  expect(await guest.send(at("x".repeat(257)), pin("a"))).toMatchObject(refusal(400, "invalid_request"));
  expect(await guest.get("/v1/agents/board/sessions/%E0%A4%A")).toMatchObject(refusal(400, "invalid_request"));
});

test("JSON is read with a byte order mark, CRLF, or whatever type is declared", async () => {
  const guest = (await startApi()).as("guest");
  const body = `\uFEFF${JSON.stringify(pin("a"), null, 1).replaceAll("\n", "\r\n")}`;
  for (const type of ["Application/JSON; charset=UTF-8", "application/x-www-form-urlencoded", "text/plain"]) {
    expect((await guest.send(BOARD, body, { "content-type": type })).status).toBe(200);
  }
  expect((await guest.send(BOARD, Buffer.from(body))).status).toBe(200);
});

test("bad input is refused with its cause, and nothing of it is stored", async () => {
  const guest = (await startApi()).as("guest");
  const { seq } = (await guest.send(BOARD, pin("a"))).body;
  const nested = (depth) => `{"type":"store","data":${"[".repeat(depth)}${"]".repeat(depth)}}`;
  const cases = [
    ["{", 400, "invalid_request", /not (valid )?JSON/],
    ["", 400, "invalid_request", /type/],
    ["null", 400, "invalid_request", /object/],
    [Buffer.from([0x22, 0xff, 0x22]), 400, "invalid_request", /UTF-8/],
    [{ type: "pin", text: "a" }, 400, "invalid_request", /text/],
    [{ type: "pin", data: { text: 1 } }, 400, "invalid_event", /text/],
    [{ type: "nothing" }, 400, "unknown_event", /nothing/],
    [{ type: "xstate.done.actor.x" }, 400, "unknown_event", /xstate/],
    [pin("x".repeat(LIMITS.eventBytes)), 413, "too_large", /524288/],
    [pin("x".repeat(20_000_000)), 413, "too_large", /1 MiB/],
    [nested(100), 413, "too_large", /64 levels/],
    [nested(400_000), 413, "too_large", /64 levels/],
  ];
  for (const [body, status, code, detail] of cases) {
    const answer = await guest.send(BOARD, body);
    expect(answer).toMatchObject(refusal(status, code));
    expect(answer.body.detail).toMatch(detail);
  }
  for (const query of ["limit=1001", "limit=x", "limit=1&limit=2", "before=x"]) {
    expect(await guest.get(`${BOARD}?${query}`)).toMatchObject(refusal(400, "invalid_request"));
  }
  expect((await guest.call("POST", `${BOARD}/events?wait=yes`, pin("a"))).status).toBe(400);
  expect((await guest.send(BOARD, pin("a"), { "idempotency-key": "k".repeat(257) })).status).toBe(400);
  expect(await guest.get(BOARD, { cookie: "x".repeat(20_000) })).toMatchObject(refusal(413, "too_large"));
  expect(await guest.get("/v1/nothing")).toMatchObject(refusal(404, "not_found"));
  expect((await guest.get(BOARD)).body.seq).toBe(seq);
  expect((await guest.send(BOARD, pin("x".repeat(LIMITS.eventBytes - 100)))).status).toBe(200);
});

test("a failure tells the caller nothing private, and a passing one says when to retry", async () => {
  const { as, stage } = await startApi();
  await as("guest").send(BOARD, pin("a"));
  const failed = await as("guest").send(BOARD, { type: "explode" });
  expect(failed).toMatchObject(refusal(500, "handler_failed"));
  stage.runtime.sessions = () => Promise.reject(new Error("a private detail"));
  const broken = await as("guest").get("/v1/agents/board/sessions");
  expect(broken).toMatchObject(refusal(500, "internal"));
  expect(failed.text + broken.text).not.toContain("private");
  stage.runtime.sessions = () => Promise.reject(new Problem("overloaded", "Busy."));
  expect((await as("guest").get("/v1/agents/board/sessions")).headers.get("retry-after")).toBe("1");
});

test("an overloaded node turns every new event away unread, and still serves views", async () => {
  const { as, stage } = await startApi();
  const guest = as("guest");
  await guest.send(BOARD, pin("a"));
  const refusing = vi.spyOn(stage.runtime.admission, "admit").mockImplementation((_, decide) => {
    decide(new Problem("overloaded", "Busy."));
    return () => {};
  });
  const flood = await Promise.all(
    Array.from({ length: 200 }, (_, n) => guest.send(BOARD, n % 2 ? pin("b") : "no event")),
  );
  expect(flood).toMatchObject(Array(200).fill(refusal(429, "overloaded")));
  expect(flood[0].headers.get("retry-after")).toBe("1");
  expect((await guest.get(BOARD)).body.seq).toBe(1);
  refusing.mockRestore();
  expect((await guest.send(BOARD, pin("c"))).body.seq).toBe(2);
});

test("refusals leave the event loop to other work, and all go out in order", async () => {
  const refusals = new Refusals();
  const sent = [];
  const numbers = [...Array(20).keys()];
  for (const n of numbers)
    refusals.add(() => sent.push(n) && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50));
  await new Promise(setImmediate);
  expect(sent.length).toBeLessThan(20);
  await expect.poll(() => sent, { timeout: 10_000 }).toEqual(numbers);
});

test("a valid traceparent reaches the runtime, and another is dropped", async () => {
  const { as, stage } = await startApi();
  const traces = [];
  const send = stage.runtime.send.bind(stage.runtime);
  stage.runtime.send = (...args) => traces.push(args[3].trace) && send(...args);
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  await as("guest").send(BOARD, pin("a"), { traceparent });
  await as("guest").send(BOARD, pin("a"), { traceparent: "nonsense" });
  expect(traces).toEqual([traceparent, undefined]);
});

test("an agent is described as far as the caller may use it", async () => {
  const { as } = await startApi();
  expect((await as("guest").get("/v1/agents")).body.agents.map(({ name }) => name)).toEqual(["board"]);
  const board = (await as("guest").get("/v1/agents/board")).body;
  expect(board.events.pin.data).toMatchObject({ type: "object", required: ["text"] });
  expect(board.items).toEqual({ note: { events: {} } });
  expect((await as("clerk").get("/v1/agents/board")).body.items).toEqual({ note: { events: { hide: {} } } });
  expect((await as("customer").get("/v1/agents/orders")).body.input.required).toEqual(["orderId"]);
  expect(Object.keys((await as("shop").get("/v1/agents/orders")).body.events)).toEqual(["shipped"]);
  expect((await as("guest").get("/v1/agents/orders")).body).toEqual((await as("guest").get("/v1/agents/none")).body);
});

test("the API's description has every route, under an id of its own", async () => {
  const { paths } = (await callerAt((await startApi()).url).get("/openapi.json")).body;
  const ids = API_ROUTES.map(({ method, path }) => paths[path][method.toLowerCase()].operationId);
  expect(new Set(ids).size).toBe(API_ROUTES.length);
  const { post } = paths["/v1/agents/{agent}/sessions/{id}/events"];
  expect(post.parameters.map(({ name }) => name)).toEqual([
    "agent",
    "id",
    "wait",
    "limit",
    "Idempotency-Key",
    "traceparent",
  ]);
  expect(post.requestBody.content["application/json"].schema.required).toEqual(["type"]);
});

test("metrics count commits and requests, and name no tenant or session", async () => {
  const { as, url } = await startApi();
  await as("guest", { tenant: "acme" }).send("/v1/agents/board/sessions/case-77", pin("a"));
  await as("guest").get("/v1/case-77");
  const { text } = await callerAt(url).get("/metrics");
  expect(text).toMatch(/^troupe_commit_duration_seconds_count [1-9]/m);
  expect(text).toContain(
    'troupe_http_requests_total{route="POST /v1/agents/{agent}/sessions/{id}/events",status="200"} 1',
  );
  for (const name of ["mailbox_depth", "effect_backlog", "shards_owned"]) expect(text).toContain(`\ntroupe_${name} `);
  expect(text).not.toMatch(/acme|case-77/);
});

test("a node is not ready with a problem, without its store or while it drains, but stays alive", async () => {
  const problems = [];
  const { url, stage } = await startApi({ problems: () => problems });
  const probe = callerAt(url);
  expect((await probe.get("/readyz")).status).toBe(200);
  problems.push("NATS is unreachable.");
  expect((await probe.get("/readyz")).body.detail).toBe(problems.pop());
  await stage.runtime.ports.store.close();
  expect(await probe.get("/readyz")).toMatchObject(refusal(503, "unavailable"));
  await stage.runtime.close();
  expect((await probe.get("/readyz")).body.detail).toMatch(/draining/);
  expect((await probe.get("/healthz")).status).toBe(200);
});

test("the console's files are served under a strict policy, and nothing beside them", async () => {
  const root = mkdtempSync(join(tmpdir(), "troupe-files-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = join(root, "site");
  const visitor = callerAt((await startApi({ files })).url);
  expect((await visitor.get("/")).text).toContain("Troupe is running");
  mkdirSync(files);
  writeFileSync(join(files, "index.html"), "<p>Hello</p>");
  writeFileSync(join(root, "outside.txt"), "outside");
  const page = await visitor.get("/?x=1");
  expect(page).toMatchObject({ status: 200, text: "<p>Hello</p>", type: expect.stringContaining("text/html") });
  expect(page.headers.get("content-security-policy")).toContain("script-src 'self';");
  expect(await visitor.get("/..%2Foutside.txt")).toMatchObject(refusal(404, "not_found"));
});

test("only pages of the listed origins may read answers and streams", async () => {
  const origin = "https://app.example";
  const allowed = ({ headers }) => headers.get("access-control-allow-origin");
  const guest = (await startApi({ origins: [origin] })).as("guest");
  expect(allowed(await guest.send(BOARD, pin("a"), { origin }))).toBe(origin);
  expect(allowed(await guest.get(`${BOARD}/stream`, { origin }))).toBe(origin);
  const asking = { origin, "access-control-request-method": "PUT" };
  expect(allowed(await guest.call("OPTIONS", BOARD, undefined, asking))).toBe(origin);
  expect(allowed(await guest.get(BOARD, { origin: "https://other.example" }))).toBeNull();
  expect(allowed(await (await startApi()).as("guest").get("/v1/me", { origin }))).toBeNull();
});
