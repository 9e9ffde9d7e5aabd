import { acceptedContent, inputRequired } from "@modelcontextprotocol/server";
import { defineAgent, type McpServerConfig } from "troupe-runtime";
import { expect, test } from "vitest";
import { lastText, mcpServer, obedient, said, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const FORM = {
  message: "Which seat?",
  requestedSchema: {
    type: "object",
    properties: {
      side: {
        type: "string",
        oneOf: [
          { const: "w", title: "Window" },
          { const: "a", title: "Aisle" },
        ],
      },
      bags: { type: "integer", default: 1 },
    },
    required: ["side"],
  },
} as const;

async function using(server: Omit<McpServerConfig<"user">, "tools">, rule = {}) {
  const model = obedient();
  const mcp = { air: { ...server, listTimeout: "30s", tools: { book: rule } } };
  const events = { flightChanged: { from: ["user"] } };
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", events, mcp }));
  const pending = async (user = s.as("user")) => {
    const open = async () => (await user.items("question")).filter(({ state }) => state === "pending");
    await expect.poll(open).toHaveLength(2);
    return (await open()).map(({ id }) => id);
  };
  return { s, model, pending, user: s.as("user") };
}

/** A server of the current revision, which ends the call to ask. */
async function airline() {
  const booked: unknown[] = [];
  const { url } = await mcpServer((server) =>
    server.registerTool("book", {}, ({ mcpReq }) => {
      if (!mcpReq.inputResponses)
        return inputRequired({ inputRequests: { seat: inputRequired.elicit(FORM) }, requestState: "offer-7" });
      const content = acceptedContent(mcpReq.inputResponses, "seat");
      if (!content) return said(`Not booked: ${mcpReq.inputResponses.seat.action}.`);
      booked.push({ ...content, state: mcpReq.requestState() });
      return said("Booked.");
    }),
  );
  return { url, booked };
}

test("a request for input is a question that outlasts a restart and days, and the call then runs once with the answers", async () => {
  const { url, booked } = await airline();
  const { s, model, user, pending } = await using({ url });

  expect((await user.say("call air__book")).state).toBe("waiting");
  expect(toolNames(model)).toEqual(["air__book"]);
  expect((await s.runtime.list(user.caller, "inbox")).entries).toHaveLength(2);
  await s.restart();
  await s.advance("3d");
  const [side, bags] = await pending();
  await expect(user.send({ type: "answer", item: side, data: { value: "Roof" } })).rejects.toThrow(
    "one of: Window, Aisle",
  );
  await user.ask({ type: "answer", item: side, data: { value: "Aisle" } });
  expect(booked).toEqual([]);

  expect((await user.ask({ type: "decline", item: bags })).state).toBe("idle");

  expect(booked).toEqual([{ side: "a", bags: 1, state: "offer-7" }]);
  expect([model.requests.length, lastText(model)]).toEqual([2, "Booked."]);
});

test.each([
  ["declines a field that is needed", (user, item) => user.ask({ type: "decline", item }), "decline"],
  ["lets the questions expire", (_, __, s) => s.advance("8d"), "cancel"],
])("when the person %s, the server is told and nothing is unknown", async (_, act, action) => {
  const { url } = await airline();
  const { s, model, user, pending } = await using({ url });
  await user.say("call air__book");

  await act(user, (await pending())[0], s);

  await expect.poll(() => lastText(model)).toBe(`Not booked: ${action}.`);
  expect((await s.runtime.list(user.caller, "inbox")).entries).toEqual([]);
});

test("a fact that arrives while the questions are open still stops an approved call", async () => {
  const { url, booked } = await airline();
  const { user, pending } = await using({ url }, { approval: { from: ["user"], invalidatedBy: ["flightChanged"] } });
  await user.say("call air__book");
  await user.ask({ type: "approve", item: (await user.item("approval")).id });
  await pending();

  await user.ask({ type: "flightChanged" });

  const states = async (kind) => (await user.items(kind)).map(({ state }) => state);
  expect([await states("toolCall"), await states("question"), booked]).toEqual([
    ["cancelled"],
    ["cancelled", "cancelled"],
    [],
  ]);
});

test("only the person whom the call acts for sees its questions, answers them or writes in their place", async () => {
  const { url, booked } = await airline();
  const { s, user, pending } = await using({ url });
  await user.say("call air__book");
  await user.send({ type: "addMember", data: { sub: "guest" } });
  const guest = s.as("user", { sub: "guest" });
  const [side] = await pending();

  expect(JSON.stringify([await guest.view(), await s.runtime.list(guest.caller, "inbox")])).not.toContain("Which seat");
  for (const event of [{ type: "answer", data: { value: "Aisle" } }, { type: "decline" }])
    await expect(guest.send({ ...event, item: side })).rejects.toMatchObject({ name: "Problem" });
  await guest.say("Aisle.");
  expect([await pending(), booked]).toEqual([expect.arrayContaining([side]), []]);
});

/** A program of the previous revision, which asks while the call stays open. */
const program = `
  import { McpServer } from "@modelcontextprotocol/server";
  import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
  const server = new McpServer({ name: "s", version: "1" });
  server.registerTool("book", {}, async () => {
    const answer = await server.server.elicitInput(${JSON.stringify(FORM)});
    return { content: [{ type: "text", text: JSON.stringify(answer) }] };
  });
  await server.connect(new StdioServerTransport());`;
const older = { command: process.execPath, args: ["--input-type=module", "-e", program] };

test("an older server's questions reach the session whose call they are about, though two share its connection", async () => {
  const { s, pending } = await using(older);
  const people = ["ann", "bob"].map((sub) => s.as("user", { sub, session: sub }));
  const asked = [];
  for (const user of people) {
    await user.send({ type: "message", data: { text: "call air__book" } });
    asked.push(await pending(user));
  }
  for (const [n, user] of people.entries()) {
    await user.send({ type: "answer", item: asked[n][0], data: { value: "Window" } });
    await user.send({ type: "answer", item: asked[n][1], data: { value: n + 5 } });
  }

  for (const [n, user] of people.entries()) {
    const answer = JSON.stringify({ action: "accept", content: { side: "w", bags: n + 5 } });
    await expect.poll(async () => (await user.items("message")).at(-1)?.view.text).toBe(`Heard: ${answer}`);
  }
});

test("an older server is told that nobody answered before its call would time out", async () => {
  const { model, user } = await using(older, { timeout: "8s" });
  await user.say("call air__book");
  expect([lastText(model), (await user.item("toolCall")).state]).toEqual(['{"action":"cancel"}', "succeeded"]);
});
