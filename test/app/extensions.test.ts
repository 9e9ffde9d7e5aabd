import { DefinitionError, defineAgent, defineApp, route, serve } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { stage } from "../support/stage.ts";

const desk = (more = {}) => defineAgent({ name: "desk", instructions: "Help.", model: scriptedModel([]), ...more });
const appWith = (...extensions) => defineApp({ agents: [desk()], extensions });

test.each(["work", "node", "mcp", "acts", "switches", "triggers"])("an extension named %s is set up", async (name) => {
  const setUp = [];
  await stage(appWith({ name, setUp: () => void setUp.push(name) }));
  expect(setUp).toEqual([name]);
});

test("two extensions with one name are refused, and one that is listed twice is set up once", async () => {
  expect(() => appWith({ name: "audit" }, { name: "audit" })).toThrow('two extensions named "audit"');
  expect(() => appWith({ name: "troupe.mcp" })).toThrow('two extensions named "troupe.mcp"');
  let times = 0;
  const counted = { name: "counted", setUp: () => void times++ };
  await stage(appWith(counted, counted));
  expect(times).toBe(1);
});

test("an extension gets the services of those that it requires, which are set up first and stopped last", async () => {
  const log = [];
  const pool = { name: "pool" };
  const database = {
    name: "database",
    setUp(_, provide) {
      provide(pool, "connected");
      return () => log.push("database stopped");
    },
  };
  const reports = {
    name: "reports",
    requires: [database],
    setUp(runtime) {
      log.push(runtime.require(pool));
      return () => log.push("reports stopped");
    },
  };
  const { runtime } = await stage(appWith(reports));
  await runtime.close();
  expect(log).toEqual(["connected", "reports stopped", "database stopped"]);
});

test("a service that is missing or provided twice stops the node with its name", async () => {
  const pool = { name: "pool" };
  const providing = (name) => ({ name, setUp: (_, provide) => provide(pool, 1) });
  await expect(stage(appWith(providing("a"), providing("b")))).rejects.toThrow('provide the service "pool"');
  const needy = { name: "needy", setUp: (runtime) => void runtime.require(pool) };
  await expect(stage(appWith(needy))).rejects.toThrow('No extension provides the service "pool"');
});

test("a route cannot take the place of another", async () => {
  const routes = [route({ method: "GET", path: "/v1/agents/{name}", summary: "Mine.", access: "public", handle() {} })];
  const { runtime } = await stage(appWith({ name: "mine", routes }));
  await expect(serve(runtime, { port: 0, tokens: { secret: "x".repeat(32) } })).rejects.toThrow(/"mine" both serve/);
});

test.each([
  ["an agent", () => desk({ polcy: () => "deny" }), /no option `polcy`. Did you mean `policy`/],
  ["an agent", () => desk({ subAgents: [] }), /Did you mean `subagents`/],
  ["an app", () => defineApp({ agents: [], budgets: {} }), /Did you mean `budget`/],
  ["an extension", () => appWith({ name: "mine", setup() {} }), /Did you mean `setUp`/],
])("an unknown option of %s is refused, with the nearest right one", (_, define, message) => {
  expect(define).toThrow(DefinitionError);
  expect(define).toThrow(message);
});
