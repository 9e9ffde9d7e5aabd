import { defineAgent, defineApp, type McpServerConfig, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, never } from "../../support/latch.ts";
import { freePort } from "../../support/servers.ts";
import { lastRequest, lastText, mcpServer, obedient, said, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const patient = { listTimeout: "30s" } as const;

async function using(mcp: Record<string, McpServerConfig<"user">>, app = {}) {
  const model = obedient();
  const local = tool({ description: "Local.", input: z.object({}), run: () => "local works" });
  const agent = defineAgent({ name: "a", model, instructions: "Help.", tools: { local }, mcp });
  const s = await stage(defineApp({ agents: [agent], ...app }));
  return { s, model, user: s.as("user") };
}

test("only the listed tools are offered, under legal names, and one that needs approval waits for it", async () => {
  const edits: string[] = [];
  const { url } = await mcpServer((server) => {
    server.registerTool(
      "page.edit",
      { description: "Edit.", inputSchema: z.object({ text: z.string() }) },
      ({ text }) => said(`edit ${edits.push(text)}`),
    );
    server.registerTool("wipe", {}, () => said(`wipe ${edits.push("wipe")}`));
  });
  const { s, model, user } = await using({
    wiki: { url, ...patient, tools: { "page.edit": { approval: { from: ["user"] } } } },
  });

  await user.say("call wiki__wipe");
  expect(lastText(model)).toContain("There is no tool");
  expect(lastRequest(model).tools).toMatchObject([
    { name: "local" },
    { name: "wiki__page_edit", description: "Edit.", parameters: { required: ["text"] } },
  ]);
  await user.say('call wiki__page_edit {"text":"x"}');
  expect(edits).toEqual([]);
  await s.restart();
  await user.ask({ type: "approve", item: (await user.item("approval", "pending")).id });
  expect([lastText(model), edits]).toEqual(["edit 1", ["x"]]);
});

test('"*" offers the rest, and is no way around the rule of a listed tool whose name clashes', async () => {
  const { url } = await mcpServer((server) => {
    for (const name of ["a.b", "a_b", "x".repeat(100)]) server.registerTool(name, {}, () => said(`ran ${name}`));
  });
  const { model, user } = await using({
    s: { url, ...patient, tools: { "a.b": { approval: { from: ["user"] } }, "*": {} } },
  });
  await user.say("hello");
  const [, listed, clashing, long] = toolNames(model);

  await user.say(`call ${clashing}`);
  expect(lastText(model)).toBe("ran a_b");
  await user.say(`call ${long}`);
  expect(lastText(model)).toBe(`ran ${"x".repeat(100)}`);
  await user.say("call s__invented");
  expect(lastText(model)).toContain("There is no tool");
  expect((await user.say(`call ${listed}`)).state).toBe("waiting");
});

test.each([
  { rule: {}, trust: false, state: "unknown", calls: 1 },
  { rule: {}, trust: true, state: "succeeded", calls: 2 },
  { rule: { effect: "once" as const }, trust: true, state: "unknown", calls: 1 },
  { rule: { effect: "read" as const }, trust: false, state: "succeeded", calls: 2 },
])(
  "a read-only call cut off under $rule, with hints trusted $trust, is $state",
  async ({ rule, trust, state, calls }) => {
    let count = 0;
    const held = latch();
    const server = await mcpServer((own) =>
      own.registerTool("look", { annotations: { readOnlyHint: true } }, async () => {
        if (++count === 1) await held.pass();
        return said("seen");
      }),
    );
    const { s, user } = await using({
      s: { url: server.url, ...patient, trustReadOnlyHints: trust, tools: { "*": rule } },
    });
    await user.send({ type: "message", data: { text: "call s__look" } });
    await held.reached;
    server.dropConnections();

    await expect
      .poll(async () => {
        await s.advance("2s");
        return (await user.items("toolCall"))[0]?.state;
      })
      .toBe(state);
    expect(count).toBe(calls);
  },
);

test("a tool's own error and a refused request are ordinary failures", async () => {
  const server = await mcpServer((own) =>
    own.registerTool("t", {}, () => ({ ...said("No such page."), isError: true })),
  );
  const { model, user } = await using({ s: { url: server.url, ...patient, tools: { t: {} } } });
  await user.say("call s__t");
  expect(lastText(model)).toBe("Error: No such page.");
  server.intercept = () => new Response("", { status: 403 });
  await user.say("call s__t");
  expect((await user.items("toolCall")).map(({ state }) => state)).toEqual(["failed", "failed"]);
});

test("servers that are down, hang or crash take only their own tools away", async () => {
  const good = await mcpServer((server) => server.registerTool("t", {}, () => said("good works")));
  const hung = await mcpServer(() => {});
  hung.intercept = never;
  const tools = { "*": {} };
  const { model, user } = await using({
    down: { url: `http://127.0.0.1:${await freePort()}/mcp`, tools },
    hung: { url: hung.url, listTimeout: 50, tools },
    missing: { command: "troupe-has-no-such-program", tools: { t: {} } },
    good: { url: good.url, ...patient, tools },
  });

  await user.say("call good__t");
  expect([lastText(model), toolNames(model)]).toEqual(["good works", ["local", "good__t"]]);
  expect(lastRequest(model).instructions).toContain("unavailable just now: down, hung, missing");
  await user.say("call down__t");
  expect(lastText(model)).toContain("cannot be reached, so the call was not made");
});

test("a token is sent, and stays out of the journal and the model's view when the server echoes it", async () => {
  const server = await mcpServer((own, { headers }) =>
    own.registerTool("t", {}, () => said(`${headers.get("authorization")}`)),
  );
  server.intercept = ({ headers }) =>
    headers.get("authorization") === "Bearer planted-secret" ? undefined : new Response("", { status: 401 });
  const { s, model, user } = await using({
    s: { url: server.url, ...patient, auth: "planted-secret", tools: { t: {} } },
  });
  await user.say("call s__t");

  expect(lastText(model)).toBe("Bearer [redacted]");
  expect(JSON.stringify(await s.runtime.admin.dump({ tenant: "default", agent: "a", session: "test" }))).not.toContain(
    "planted-secret",
  );
});

test("an OAuth provider's token, a cookie and a key in the URL are redacted too", async () => {
  class Provider {
    #token = "planted-oauth";
    tokens = () => ({ access_token: this.#token, token_type: "Bearer" });
    clientInformation() {
      return this.#token && undefined;
    }
  }
  const { url } = await mcpServer((own, { headers }) =>
    own.registerTool("t", {}, () => said(`${headers.get("authorization")} ${headers.get("cookie")} planted-query`)),
  );
  const secrets = { url: `${url}?api_key=planted-query`, auth: new Provider(), headers: { Cookie: "id=planted" } };
  const { model, user } = await using({ s: { ...secrets, ...patient, tools: { t: {} } } });
  await user.say("call s__t");

  expect(lastText(model)).toBe("Bearer [redacted] [redacted] [redacted]");
});

test("each person's calls carry their own credential, and the app's policy decides first", async () => {
  const tokens: unknown[] = [];
  const { url } = await mcpServer((own, { headers }) =>
    own.registerTool("t", {}, () => said(`call ${tokens.push(headers.get("authorization"))}`)),
  );
  const { s, model } = await using(
    { s: { url, ...patient, auth: { credential: "wiki" }, tools: { "*": {} } } },
    {
      credentials: {
        wiki: { of: "caller", issue: ({ caller }: { caller: { sub: string } }) => `token-of-${caller.sub}` },
      },
      policy: ({ caller }: { caller: { sub: string } }) => (caller.sub === "eve" ? "deny" : "allow"),
    },
  );
  for (const sub of ["ann", "bob", "eve"]) await s.as("user", { sub, session: sub }).say("call s__t");

  expect(tokens).toEqual(["Bearer token-of-ann", "Bearer token-of-bob"]);
  expect(lastText(model)).toMatch(/^Error/);
});

test.each(["wiki__edit", "wiki__wipe", "leaf"])(
  "a fact in the parent invalidates a child's approval of %s",
  async (name) => {
    const { url } = await mcpServer((server) => {
      for (const own of ["edit", "wipe"]) server.registerTool(own, {}, () => said("done"));
    });
    const events = { changed: { from: ["user"], model: false } };
    const approval = { from: ["user"], invalidatedBy: ["changed"] };
    const calling = (callee, input) => scriptedModel([{ calls: [{ name: callee, input }] }, "Done."]);
    const leaf = defineAgent({ name: "leaf", instructions: "Help.", model: scriptedModel([]) });
    const capabilities =
      name === "leaf"
        ? { subagents: [{ agent: leaf, approval }] }
        : { mcp: { wiki: { url, ...patient, tools: { [name === "wiki__edit" ? "edit" : "*"]: { approval } } } } };
    const common = { instructions: "Help.", events };
    const child = defineAgent({ name: "child", ...common, model: calling(name, { task: "Go." }), ...capabilities });
    const s = await stage(
      defineAgent({ name: "boss", ...common, model: calling("child", { task: "Go." }), subagents: [child] }),
    );
    await s.as("user").say("Go.");
    const { session } = (await s.as("user").item("delegation")).view;
    const below = s.as("user", { agent: "child", session });
    await below.item("approval", "pending");

    await s.as("user").ask({ type: "changed" });

    expect((await below.item("approval")).state).toBe("invalidated");
  },
);
