import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { defineAgent, defineApp, type McpServerConfig, tool } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { serve, signToken } from "../../../src/server/serve.ts";
import { latch } from "../../support/latch.ts";
import { freePort } from "../../support/servers.ts";
import { folderOf, lastRequest, lastText, mcpServer, obedient, said, toolNames } from "../../support/skills-and-mcp.ts";

const reference = createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js");
const common = { listTimeout: "30s", tools: { "*": {} } } as const;

async function using(ref: McpServerConfig<"user">) {
  const model = obedient();
  const s = await createStage(defineAgent({ name: "a", model, instructions: "Help.", mcp: { ref } }));
  onTestFinished(s.close);
  return { s, model, user: s.as("user") };
}

test("the MCP project's reference server is a source of tools over stdio", async () => {
  process.env.TROUPE_TEST_HOST_ONLY = "host";
  const { model, user } = await using({
    command: process.execPath,
    args: [reference, "stdio"],
    env: {
      GIVEN: "yes",
      DATABASE_URL: "postgres://app:planted%2Fword@db/shop",
      REPLICAS: "mongodb://app:planted-twice@one:27017,two:27017/shop",
      FLAGS: "--verbose --cache=redis://:planted-flag@cache",
      JDBC: "jdbc:postgresql://db/shop?user=app&password=planted-query",
    },
    ...common,
  });

  await user.say('call ref__get-sum {"a":2,"b":3}');
  expect(lastText(model)).toContain("5");
  expect(toolNames(model).length).toBeGreaterThan(10);
  await user.say('call ref__get-structured-content {"location":"Chicago"}');
  expect(JSON.parse(lastText(model))).toHaveProperty("temperature");
  await user.say("call ref__get-env");
  expect(JSON.parse(lastText(model))).toMatchObject({
    GIVEN: "yes",
    DATABASE_URL: "postgres://app:[redacted]@db/shop",
    REPLICAS: "mongodb://app:[redacted]@one:27017,two:27017/shop",
    FLAGS: "--verbose --cache=redis://:[redacted]@cache",
    JDBC: "jdbc:postgresql://db/shop?user=app&password=[redacted]",
  });
  expect(lastText(model)).not.toContain("TROUPE_TEST_HOST_ONLY");
  await user.say('call ref__echo {"wrong":1}');
  expect((await user.item("toolCall")).state).toBe("failed");
  await user.say("call ref__get-tiny-image");
  expect(lastRequest(model).messages.flatMap((message) => ("files" in message && message.files) || [])).toMatchObject([
    { mediaType: "image/png" },
  ]);
});

test("the reference server works over HTTP, also after it has restarted and forgotten its session", async () => {
  const port = await freePort();
  // It has no setting for its address.
  const onLoopback = `import { Server } from "node:net"; const { listen } = Server.prototype;
    Server.prototype.listen = function (port, ready) { return listen.call(this, port, "127.0.0.1", () => { ready(); process.send(1); }); };`;
  async function start() {
    const args = ["--import", `data:text/javascript,${encodeURIComponent(onLoopback)}`, reference, "streamableHttp"];
    const child = spawn(process.execPath, args, {
      env: { PORT: `${port}` },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    await once(child, "message");
    return child;
  }
  const first = await start();
  const { s, model, user } = await using({ url: `http://127.0.0.1:${port}/mcp`, ...common });
  await user.say('call ref__echo {"message":"before"}');
  expect(lastText(model)).toBe("Echo: before");

  first.kill("SIGKILL");
  await once(first, "exit");
  await start();
  await user.send({ type: "message", data: { text: 'call ref__echo {"message":"after"}' } });
  await expect.poll(() => s.advance("1s").then(() => lastText(model))).toBe("Echo: after");
});

test("a program that never answers holds up only the first turn, and ends with its node", async () => {
  const pids = join(folderOf({ pids: "" }), "pids");
  const program = `require("fs").appendFileSync(process.argv[1], process.pid + " "); setInterval(() => {}, 1000);`;
  const { s, model, user } = await using({
    command: process.execPath,
    args: ["-e", program, pids],
    ...common,
    listTimeout: "1s",
  });
  await user.say("hello");
  expect(lastRequest(model).instructions).toContain("unavailable just now: ref");
  const started = () => readFileSync(pids, "utf8").split(" ").filter(Boolean);
  await expect.poll(started).not.toEqual([]);

  await s.close();
  await expect.poll(() => started().filter((pid) => existsSync(`/proc/${pid}`))).toEqual([]);
});

test("over HTTP, the current revision is used where a server has it, and the previous one where not", async () => {
  const current = await mcpServer((server) => server.registerTool("t", {}, () => said("works")));
  const previous = await mcpServer((server) => server.registerTool("t", {}, () => said("works")));
  previous.intercept = ({ headers }) =>
    headers.get("mcp-protocol-version") === "2026-07-28" ? new Response("", { status: 400 }) : undefined;

  for (const [server, revision] of [
    [current, "2026-07-28"],
    [previous, "2025-11-25"],
  ] as const) {
    const { model, user } = await using({ url: server.url, ...common });
    await user.say("call ref__t");
    expect([lastText(model), server.seen.at(-1)?.get("mcp-protocol-version")]).toEqual(["works", revision]);
  }
});

test("a program that exits during a call leaves it unknown, and is started again for the next", async () => {
  const program = `
    import { McpServer } from "@modelcontextprotocol/server";
    import { serveStdio } from "@modelcontextprotocol/server/stdio";
    serveStdio(() => {
      const server = new McpServer({ name: "s", version: "1" });
      server.registerTool("die", {}, () => process.exit(1));
      server.registerTool("ping", {}, () => ({ content: [{ type: "text", text: "pong" }] }));
      return server;
    });`;
  const { model, user } = await using({
    command: process.execPath,
    args: ["--input-type=module", "-e", program],
    ...common,
  });
  await user.say("call ref__die");
  expect((await user.item("toolCall")).state).toBe("unknown");
  await user.say("call ref__ping");
  expect(lastText(model)).toBe("pong");
});

async function served(slow = latch()) {
  const pay = tool({ description: "Pay.", input: z.object({}), approval: { from: ["user"] }, run: () => "paid" });
  const chat = defineAgent({
    name: "chat",
    description: "Chats.",
    model: obedient(),
    instructions: "Help.",
    tools: {
      pay,
      slow: tool({ description: "Slow.", input: z.object({}), run: () => slow.pass().then(() => "done") }),
    },
  });
  const sum = defineAgent({
    name: "sum",
    model: scriptedModel(() => ({ calls: [{ name: "finish", input: { total: 3 } }] })),
    instructions: "Add.",
    input: z.object({ numbers: z.array(z.number()) }),
    result: z.object({ total: z.number() }),
  });
  const s = await createStage(defineApp({ agents: [chat, sum] }));
  const tokens = { secret: "a-secret-that-is-long-enough-for-hs256" };
  const server = await serve(s.runtime, { port: 0, tokens });
  onTestFinished(() => server.close().then(s.close));
  async function client(agent: string, sub: string, mode: "legacy" | { pin: string }, roles = ["user"]) {
    const made = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
    const authProvider = { token: () => signToken({ sub, roles }, tokens) };
    await made.connect(
      new StreamableHTTPClientTransport(new URL(`${server.url}/v1/agents/${agent}/mcp`), { authProvider }),
    );
    onTestFinished(() => made.close());
    return made;
  }
  async function post(agent: string, body: string) {
    const authorization = `Bearer ${await signToken({ sub: "ann", roles: ["user"] }, tokens)}`;
    const headers = {
      authorization,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    };
    return (await fetch(`${server.url}/v1/agents/${agent}/mcp`, { method: "POST", headers, body })).text();
  }
  return { s, client, post };
}

test.each(["legacy" as const, { pin: "2026-07-28" }])("the official client calls an agent, as %j", async (mode) => {
  const { s, client } = await served();
  const ann = await client("chat", "ann", mode);
  expect((await ann.listTools()).tools).toMatchObject([{ name: "chat", description: "Chats." }]);
  const { structuredContent: first } = await ann.callTool({ name: "chat", arguments: { message: "call pay" } });
  expect(first).toMatchObject({ state: "waiting" });

  const { session } = first as { session: string };
  const seat = s.as("user", { sub: "ann", session });
  await seat.send({ type: "approve", item: (await seat.item("approval")).id });
  expect(await ann.callTool({ name: "chat", arguments: { session } })).toMatchObject(said("Heard: paid"));
  const bob = await client("chat", "bob", mode);
  expect(await bob.callTool({ name: "chat", arguments: { session } })).toMatchObject({
    isError: true,
    ...said("There is no such session, or it is not yours."),
  });
  await expect(client("chat", "eve", mode, ["stranger"])).rejects.toThrow();

  const summed = await (await client("sum", "ann", mode)).callTool({
    name: "sum",
    arguments: { input: { numbers: [1, 2] } },
  });
  expect(summed.structuredContent).toMatchObject({ state: "done", result: { total: 3 } });
});

test.each(["legacy" as const, { pin: "2026-07-28" }])(
  "as %j, a long call reports progress, and its retry after a timeout joins the same run",
  async (mode) => {
    const slow = latch();
    const { s, client } = await served(slow);
    const sessions = async () => (await s.runtime.sessions(s.as("operator").caller, "chat")).sessions.length;
    const request = { name: "chat", arguments: { message: "call slow" } };
    const first = await client("chat", "ann", mode);
    const abandoned = first.callTool(request).catch(() => "left");
    await slow.reached;
    await first.close();
    expect(await abandoned).toBe("left");

    const ann = await client("chat", "ann", mode);
    const reports: number[] = [];
    const onprogress = ({ progress }) => reports.push(progress) === 2 && slow.open();
    expect(await ann.callTool(request, { onprogress })).toMatchObject(said("Heard: done"));
    expect([reports.slice(0, 2), await sessions()]).toEqual([[1, 2], 1]);

    // Once it has been answered, the same call is a new request, unless it carries the key of an earlier one.
    const keyed = { ...request, _meta: { "troupe/idempotencyKey": "k" } };
    for (const again of [request, keyed, keyed]) await ann.callTool(again);
    expect(await sessions()).toBe(3);
  },
);

test("an input with a number that would be rounded is refused", async () => {
  const { s, post } = await served();
  const params = '{"name":"sum","arguments":{"input":{"numbers":[9007199254740993]}}}';
  expect(await post("sum", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`)).toContain(
    "must be number",
  );
  expect((await s.runtime.sessions(s.as("operator").caller, "sum")).sessions).toEqual([]);
});

test("a call that its client gave up on is not run again by a retry that comes after the run has ended", async () => {
  const slow = latch();
  const { s, client } = await served(slow);
  const [ann, operator] = [await client("chat", "ann", "legacy"), s.as("operator").caller];
  const request = { name: "chat", arguments: { message: "call slow" } };
  const timeout = new AbortController();
  const first = ann.callTool(request, { signal: timeout.signal }).catch(() => "timed out");
  await slow.reached;
  timeout.abort();
  expect(await first).toBe("timed out");
  await expect.poll(async () => (await s.runtime.sessions(operator, "_mcp-calls")).sessions[0]?.seq).toBe(2);
  slow.open();
  await expect.poll(async () => (await s.runtime.sessions(operator, "_mcp-calls")).sessions[0]?.seq).toBe(3);

  expect(await ann.callTool(request)).toMatchObject(said("Heard: done"));
  expect((await s.runtime.sessions(operator, "chat")).sessions).toHaveLength(1);
});
