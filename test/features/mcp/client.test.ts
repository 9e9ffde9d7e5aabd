import { defineAgent, type McpServerConfig, mcpTools, serve, signToken } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../support/servers.ts";
import { lastRequest, lastText, mcpServer, obedient, said, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";
import { rawServer, WIRES } from "./raw-server.ts";

const ALL = { "*": {} };
const named = (...names: string[]) => names.map((name) => ({ name, inputSchema: { type: "object" } }));

async function using(mcp: Record<string, McpServerConfig<"user">>) {
  const model = obedient();
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", mcp }));
  return { s, model, user: s.as("user") };
}

test.each(WIRES)("over %s, no number is rounded on its way to or from the server", async (wire) => {
  const result =
    '{"content":[{"type":"text","text":ECHO}],"structuredContent":{"ids":[9007199254740993,7],"rate":0.12345678901234567891}}';
  const { model, user } = await using({ s: { ...(await rawServer(wire, { tools: named("t"), result })), tools: ALL } });

  await user.say('call s__t {"id":-7300000000000000123,"as":"7300000000000000123"}');

  const { content, structuredContent } = JSON.parse(lastText(model));
  expect(content).toContain('"arguments":{"id":-7300000000000000123,"as":"7300000000000000123"}');
  expect(structuredContent).toEqual({ ids: ["9007199254740993", 7], rate: "0.12345678901234567891" });
});

test("the model gets text, links and resources, and text that only repeats the structured content once", async () => {
  const link = { type: "resource_link", name: "hours", uri: "wiki://hours", description: "When we open." } as const;
  const resource = { type: "resource", resource: { uri: "wiki://rules", text: "No dogs." } } as const;
  const { url } = await mcpServer((server) => {
    server.registerTool("all", {}, () => ({
      content: [...said("Until five.").content, link, resource],
      structuredContent: { n: 1 },
    }));
    server.registerTool("twice", {}, () => ({ ...said('{ "n": 1 }'), structuredContent: { n: 1 } }));
  });
  const { model, user } = await using({ s: { url, listTimeout: "30s", tools: ALL } });

  await user.say("call s__all");
  expect(JSON.parse(lastText(model))).toEqual({
    content: "Until five.\n[hours](wiki://hours), When we open.\n[resource wiki://rules]\nNo dogs.",
    structuredContent: { n: 1 },
  });
  await user.say("call s__twice");
  expect(lastText(model)).toBe('{"n":1}');
});

test("a malformed tool costs only itself, and one that can be mended is offered", async () => {
  const tools = [
    null,
    { inputSchema: {} },
    { name: "text", inputSchema: { type: "string" } },
    { name: "bare" },
    {
      name: "odd",
      description: 7,
      outputSchema: "none",
      annotations: [],
      inputSchema: { required: true, properties: { row: { type: "array" } } },
    },
  ];
  const { model, user } = await using({ s: { ...(await rawServer("json", { tools })), tools: ALL } });
  await user.say("hello");

  expect(lastRequest(model).tools).toEqual([
    { name: "s__bare", description: "bare", parameters: { type: "object", properties: {} } },
    {
      name: "s__odd",
      description: "odd",
      parameters: { type: "object", properties: { row: { type: "array", items: {} } } },
    },
  ]);
  expect(lastRequest(model).instructions).toContain('Its tool "text" is left out');
});

test.each([
  { rule: { approval: { from: ["user"] } }, offered: ["s__search"] },
  { rule: { approval: { from: ["user"] }, optional: true }, offered: ["s__search", "s__deletePage"] },
  { rule: { effect: "read" }, offered: ["s__search", "s__deletePage"] },
] as const)('beside the unmatched rule $rule, "*" leaves $offered', async ({ rule, offered }) => {
  const server = await rawServer("json", { tools: named("search", "deletePage") });
  const { model, user } = await using({ s: { ...server, tools: { search: {}, delete_page: rule, "*": {} } } });

  await user.say("call s__deletePage");

  expect(toolNames(model)).toEqual(offered);
  expect((await user.item("toolCall")).state).toBe(offered.length === 1 ? "failed" : "succeeded");
  expect(lastRequest(model).instructions.includes("Did you mean `deletePage`?")).toBe(!("optional" in rule));
});

test.each([
  [{ tools: { edit: { aproval: { from: ["user"] } } } }, /rule for "edit".*Did you mean `approval`/],
  [{ tools: { "*": { approval: { from: ["user"], quorom: 2 } } } }, /Did you mean `quorum`/],
  [{ tools: { edit: true } }, /rule for "edit".*must be an object/],
  [{ tools: { edit: { run() {} } } }, /no option `run`/],
  [{ tools: { "delete_*": { approval: { from: ["user"] } } } }, /names one tool/],
  [{ tools: ALL, approval: { from: ["user"] } }, /no option `approval`/],
  [{ tools: ALL, env: {} }, /no option `env`/],
])("the config %j is refused when it is defined", (given, message) => {
  const config = { url: "http://127.0.0.1/mcp", ...given };
  expect(() => defineAgent({ name: "a", model: obedient(), instructions: "Help.", mcp: { s: config } })).toThrow(
    message,
  );
  expect(() => mcpTools("s", config)).toThrow(message);
});

test.each(["legacy", "auto"])("a tool that a %s server announces is offered on the very next turn", async (era) => {
  const program = `
    import { McpServer } from "@modelcontextprotocol/server";
    import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
    const make = () => {
      const server = new McpServer({ name: "s", version: "1" });
      server.registerTool("unlock", {}, () => (server.registerTool("vault", {}, () => ({ content: [] })), { content: [] }));
      return server;
    };
    ${era === "legacy" ? "await make().connect(new StdioServerTransport())" : "serveStdio(make)"};`;
  const { model, user } = await using({
    s: { command: process.execPath, args: ["--input-type=module", "-e", program], listTimeout: "30s", tools: ALL },
  });

  await user.say("call s__unlock");

  expect(model.requests.map(({ tools }) => tools.map(({ name }) => name))).toEqual([
    ["s__unlock"],
    ["s__unlock", "s__vault"],
  ]);
});

test("the model and operators are told why each server cannot be used, and only operators get its own words", async () => {
  const locked = await mcpServer(() => {});
  locked.intercept = () => new Response("", { status: 401 });
  const common = { listTimeout: "30s", tools: ALL } as const;
  const { s, model, user } = await using({
    locked: { url: locked.url, auth: "an-old-token", ...common },
    down: { url: `http://127.0.0.1:${await freePort()}/mcp`, ...common },
    missing: { command: "troupe-has-no-such-program", ...common },
    broken: { command: process.execPath, args: ["-e", "console.error('DATABASE is not set')"], ...common },
  });
  await user.say("hello");
  expect(lastRequest(model).instructions.split("\n").slice(-4)).toEqual([
    "locked: it refused the credentials (HTTP 401).",
    "down: the connection failed (ECONNREFUSED).",
    "missing: its program was not found (ENOENT).",
    "broken: it exited or closed the connection.",
  ]);

  const tokens = { secret: "a-secret-that-is-long-enough-for-hs256" };
  const server = await serve(s.runtime, { port: 0, tokens });
  onTestFinished(() => server.close());
  const authorization = `Bearer ${await signToken({ sub: "op", roles: ["operator"] }, tokens)}`;
  const { servers } = await (
    await fetch(`${server.url}/v1/agents/a/mcp-servers`, { headers: { authorization } })
  ).json();
  expect(servers.at(-1)).toMatchObject({
    state: "unavailable",
    problems: expect.arrayContaining(["DATABASE is not set"]),
  });
});

test('an approval under "*" can be decided by the role that it escalates to, which must be one of the agent\'s', async () => {
  const server = await rawServer("json", { tools: named("wipe") });
  const define = (to: string) =>
    defineAgent({
      name: "a",
      model: obedient(),
      instructions: "Help.",
      roles: { user: { sessions: "own", chat: true }, manager: { sessions: "all" }, supervisor: { sessions: "all" } },
      mcp: {
        s: { ...server, tools: { "*": { approval: { from: ["manager"], escalate: { after: "1h", to: [to] } } } } },
      },
    });
  expect(() => define("supervizor")).toThrow('names "supervizor"');
  const s = await stage(define("supervisor"));
  await s.as("user").say("call s__wipe");
  await s.advance("2h");

  const supervisor = s.as("supervisor");
  await supervisor.ask({ type: "approve", item: (await supervisor.item("approval")).id });

  expect((await s.as("user").item("toolCall")).state).toBe("succeeded");
});

test("a call that breaks the server's schema fails before anyone is asked to approve it", async () => {
  const inputSchema = { type: "object", properties: { user: { type: "string" } }, required: ["user", "group"] };
  const server = await rawServer("json", { tools: [{ name: "add", inputSchema }] });
  const { model, user } = await using({ s: { ...server, tools: { add: { approval: { from: ["user"] } } } } });

  await user.say('call s__add {"user":5}');
  expect([lastText(model), await user.items("approval")]).toEqual([expect.stringContaining('"group"'), []]);
  expect((await user.say('call s__add {"user":"ann","group":"a"}')).state).toBe("waiting");
});
