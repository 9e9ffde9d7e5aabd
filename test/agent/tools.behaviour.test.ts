import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { jsonSchema, tool as theirTool } from "ai";
import { type } from "arktype";
import { aiSdkTool, clientTool, DefinitionError, defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

const roles = { user: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true } } as const;
const plain = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] } as const;
const base = { description: "Work.", input: z.object({}), run: () => "Done." };
const agentWith = (more) =>
  defineAgent({ name: "desk", instructions: "Help.", model: scriptedModel([]), roles, ...more });

async function using(work, inputs: unknown[] = [{}], app = {}) {
  const model = scriptedModel([{ calls: inputs.map((input) => ({ name: "work", input })) }, "Done."]);
  const s = await stage(defineApp({ agents: [agentWith({ model, tools: { work } })], ...app }));
  const results = () =>
    model.requests
      .at(-1)
      .messages.filter(({ role }) => role === "tool")
      .map(({ text }) => text);
  return { s, model, results, user: s.as("user") };
}

const next = ({ n }) => n + 1;
test.each([
  ["Valibot", () => tool({ ...base, input: toStandardJsonSchema(v.object({ n: v.number() })), run: next })],
  ["ArkType", () => tool({ ...base, input: type({ n: "number" }), run: next })],
  ["JSON Schema", () => tool({ ...base, input: plain, run: next })],
  ["an AI SDK tool with zod", () => aiSdkTool(theirTool({ inputSchema: z.object({ n: z.number() }), execute: next }))],
  ["an AI SDK tool with `jsonSchema`", () => aiSdkTool(theirTool({ inputSchema: jsonSchema(plain), execute: next }))],
])("an input described by %s is offered to the model, and checked with no coercion", async (_, make) => {
  const { user, model, results } = await using(make(), [{ n: 1 }, { n: "1" }, {}]);
  await user.say("Go.");
  expect(model.requests[0].tools[0].parameters).toMatchObject({ type: "object", required: ["n"] });
  expect(results()).toEqual(["2", expect.stringMatching(/not valid: n: /), expect.stringContaining("not valid")]);
});

describe("progress", () => {
  async function watched(s, role: string) {
    const frames: unknown[] = [];
    await s.runtime.watch(
      s.as(role).caller,
      { agent: "desk", session: "test" },
      { frame: (frame) => void frames.push(frame), end() {} },
    );
    return () => JSON.stringify(frames);
  }

  test("of a generator reaches only the roles in `visibleTo`, while it works, and its last value is the result", async () => {
    const working = latch();
    async function* run() {
      yield "Half way.";
      await working.pass();
      yield { total: 3 };
    }
    const { s, user, results } = await using(tool({ ...base, run, visibleTo: ["manager"] }));
    await user.start();
    const [manager, other] = [await watched(s, "manager"), await watched(s, "user")];
    await user.send({ type: "message", data: { text: "Go." } });
    await expect.poll(manager, { timeout: 10_000 }).toContain("Half way.");
    working.open();
    await user.settled();
    expect(results()).toEqual(['{"total":3}']);
    expect(other()).not.toContain("Half way.");
  });

  test("holds no secret, even one that is split between pieces", async () => {
    const working = latch();
    async function run(_, { stream, credentials }) {
      const secret = credentials.get("erp");
      for (const piece of ["Using ", secret.slice(0, 9), secret.slice(9), " now.\n"]) stream(piece);
      await working.pass();
    }
    const work = tool({ ...base, run, visibleTo: ["user"], credentials: { erp: "read" } });
    const { s, user } = await using(work, [{}], { credentials: { erp: "kq81-zzv7-secret" } });
    await user.start();
    const seen = await watched(s, "user");
    await user.send({ type: "message", data: { text: "Go." } });
    await expect.poll(seen, { timeout: 10_000 }).toContain("now.");
    working.open();
    expect(seen()).not.toMatch(/kq81|zzv7/);
  });
});

test("an AI SDK tool gets the idempotency key, and the model gets what `toModelOutput` makes", async () => {
  const theirs = theirTool({
    inputSchema: z.object({}),
    async *execute(_, { toolCallId }) {
      yield { key: "none" };
      yield { key: toolCallId, internal: "hidden" };
    },
    toModelOutput: ({ output }) => ({ type: "text", value: `Key ${output.key}` }),
  });
  const { user, results } = await using(aiSdkTool(theirs));
  await user.say("Go.");
  expect(results()).toEqual([expect.stringMatching(/^Key \S+\.e\d+\.\S+$/)]);
});

describe("a client tool", () => {
  const locate = {
    description: "Locate.",
    input: z.object({ exact: z.boolean() }),
    output: z.object({ city: z.string() }),
  };

  test("waits across a restart for its requester alone, whose answer must fit", async () => {
    const { s, user, results } = await using(clientTool(locate), [{ exact: true }]);
    await user.say("Go.");
    await s.restart();
    const { id: item, view, can } = await user.item("toolCall", "awaitingClient");
    expect([view.input, can]).toEqual([{ exact: true }, ["result"]]);
    const manager = await s.as("manager").item("toolCall");
    expect([manager.view, manager.can]).toEqual([{ tool: "work" }, []]);
    const answer = (output) => ({ type: "result", item, data: { output } });
    await expect(s.as("manager").send(answer({ city: "Rome" }))).rejects.toMatchObject({ code: "forbidden" });
    await expect(user.send(answer({ city: 7 }))).rejects.toMatchObject({ code: "invalid_event" });
    await user.ask(answer({ city: "Oslo" }));
    expect(results()).toEqual(['{"city":"Oslo"}']);
  });

  test("that went unanswered is not repeated until its requester has spoken again", async () => {
    const call = { calls: [{ name: "work", input: { exact: true } }] };
    const model = scriptedModel([call, call, "Did it work?", call]);
    const s = await stage(agentWith({ model, tools: { work: clientTool(locate) } }));
    const states = async () => (await s.as("user").items("toolCall")).map(({ state }) => state);
    await s.as("user").say("Go.");
    await s.advance("6m");
    await s.as("user").until(({ state }) => state === "idle");
    await s.as("user").say("No. Try again.");
    expect(await states()).toEqual(["failed", "failed", "awaitingClient"]);
  });

  test("goes to the client only once it is approved, and times out", async () => {
    const { s, user, results } = await using(
      clientTool({ ...locate, timeout: "1h", approval: { from: ["manager"] } }),
      [{ exact: true }],
    );
    await user.say("Go.");
    expect((await user.item("toolCall")).can).toEqual([]);
    await s.as("manager").ask({ type: "approve", item: (await s.as("manager").item("approval")).id });
    await user.item("toolCall", "awaitingClient");
    await s.advance("61m");
    await user.until(({ state }) => state === "idle");
    expect(results()).toEqual([expect.stringContaining("did not answer in time")]);
  });
});

const approving = (approval) => () => tool({ ...base, approval: { from: ["manager"], ...approval } });
test.each([
  ["Did you mean `approval`?", () => tool({ ...base, needsApproval: true })],
  ["Did you mean `approval`?", () => agentWith({ tools: { work: { ...tool(base), aproval: {} } } })],
  ["Did you mean `quorum`?", approving({ quorom: 2 })],
  ["must be a plain function", approving({ when: async () => false })],
  ["must be a plain function", approving({ invalidatedBy: [{ event: "changed", when: async () => false }] })],
  ["expire before it is escalated", approving({ expiresAfter: "1h", escalate: { after: "1d", to: ["user"] } })],
  [
    "Did you mean `manager`?",
    () => agentWith({ tools: { work: approving({ escalate: { after: "1d", to: ["managers"] } })() } }),
  ],
  ["async refinement", () => tool({ ...base, input: z.object({}).refine(async () => true) })],
  ["toStandardJsonSchema", () => tool({ ...base, input: v.object({}) })],
  ["must be an object", () => tool({ ...base, input: { type: "string" } })],
  [
    "`precondition` would have no effect",
    () => tool({ ...base, run: undefined, apply() {}, precondition: () => false }),
  ],
  ["must be a plain function", () => tool({ ...base, run: undefined, async apply() {} })],
  ["Say who approves it", () => aiSdkTool(theirTool({ inputSchema: z.object({}), needsApproval: true, execute() {} }))],
  ["has no `execute`", () => aiSdkTool(theirTool({ inputSchema: z.object({}) }))],
  ["Did you mean `chat`?", () => agentWith({ roles: { user: { sessions: "own", chats: true } } })],
  ["Did you mean `gate`?", () => agentWith({ features: [{ name: "mine", gates: () => ({ deny: "No." }) }] })],
  ["must be a plain function", () => agentWith({ features: [{ name: "mine", gate: async () => ({ deny: "No." }) }] })],
])("a definition with a slip is refused with: %s", (advice, define) => {
  expect(define).toThrow(DefinitionError);
  expect(define).toThrow(advice);
});
