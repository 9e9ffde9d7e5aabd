import { Validator } from "@cfworker/json-schema";
import { createHandler, defineApp, defineSession } from "troupe-runtime";
import { expect, test } from "vitest";
import { z } from "zod";
import { stage } from "../support/stage.ts";
import { callerAt, REFUNDS, say, startApi } from "./api.ts";

const operationsOf = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), ...operation })),
  );
const fits = ({ components }, schema, value) => new Validator({ ...schema, components }, "2020-12").validate(value);
const bodyOf = (document, path, method) => document.paths[path][method].requestBody.content["application/json"].schema;

test("every answer has a schema, and every operation an id of its own", async () => {
  const operations = operationsOf((await (await startApi()).as("operator").get("/openapi.json")).body);
  const untyped = operations.filter(({ responses }) =>
    Object.entries(responses).some(
      ([status, { content }]) =>
        /^20[^4]/.test(status) &&
        Object.values(content).some(({ schema }) => !(schema.type ?? schema.anyOf ?? schema.$ref)),
    ),
  );
  expect(untyped.map(({ method, path }) => `${method} ${path}`)).toEqual([]);
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(operations.length);
});

test("what a busy session's routes answer fits their schemas", async () => {
  const { url, as } = await startApi({ script: [{ calls: [{ name: "refund", input: { orderId: "7" } }] }] });
  const everyone = as("manager+operator+auditor");
  await everyone.call("POST", `${REFUNDS}/events?wait=settled`, say("Refund"));
  await everyone.call("POST", "/v1/schedules", { agent: "refunds", name: "daily", every: "1d", instruction: "Look." });
  const { body: document } = await callerAt(url).get("/openapi.json");
  let checked = 0;
  for (const { method, path, responses } of operationsOf(document)) {
    const schema = responses[200]?.content["application/json"]?.schema;
    if (method !== "GET" || !schema) continue;
    const filled = path.replace(/\{(\w+)\}/g, (_, name) => ({ agent: "refunds", id: "r", list: "inbox" })[name] ?? "x");
    const { status, body } = await everyone.get(path === "/v1/explain" ? `${path}?id=refunds/r/i3` : filled);
    if (status === 200 && ++checked) expect(fits(document, schema, body).errors, path).toEqual([]);
  }
  expect(checked).toBeGreaterThan(20);
});

test("an app's inputs and events are typed, also recursive ones, for those who may send them", async () => {
  const tree = z.object({
    name: z.string(),
    get children() {
      return z.array(tree);
    },
  });
  const garden = defineSession({
    name: "garden",
    roles: { user: { sessions: "own", start: true }, keeper: { sessions: "all" } },
    input: z.object({ since: z.date() }),
    events: { plant: { from: ["user"], data: tree }, prune: { from: ["keeper"] }, hidden: { from: [] } },
    on: { plant() {}, prune() {}, hidden() {} },
  });
  const { runtime } = await stage(defineApp({ agents: [garden] }));
  const authenticate = ({ headers }) =>
    headers.has("cookie") && { sub: "a", tenant: "t", roles: [headers.get("cookie")] };
  const read = async (headers) =>
    (await createHandler(runtime, { authenticate })(new Request("http://host/openapi.json", { headers }))).json();
  const named = async (headers) =>
    [...new Set(JSON.stringify(await read(headers)).match(/garden|plant|prune/g))].sort();
  expect([await named({}), await named({ cookie: "nobody" })]).toEqual([[], []]);
  expect(await named({ cookie: "user" })).toEqual(["garden", "plant"]);
  expect(await named({ cookie: "operator" })).toEqual(["garden", "plant", "prune"]);

  const document = await read({ cookie: "user" });
  const path = "/v1/agents/garden/sessions/{id}";
  const accepts = (event) => fits(document, bodyOf(document, `${path}/events`, "post"), event).valid;
  const plant = (name) => ({ type: "plant", data: { name: "oak", children: [{ name, children: [] }] } });
  expect([plant("acorn"), plant(1), { type: "plant" }, { type: "hidden" }].map(accepts)).toEqual([
    true,
    false,
    false,
    false,
  ]);
  expect(fits(document, bodyOf(document, path, "put"), { input: { since: "2027-01-04T00:00:00Z" } }).valid).toBe(true);
});
