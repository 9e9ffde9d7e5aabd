import { type CapabilityOptions, capabilitiesOf, defineAgent, tool } from "troupe-runtime";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../../support/latch.ts";
import {
  folderOf,
  lastRequest,
  lastText,
  mcpServer,
  obedient,
  said,
  skillText,
  toolNames,
} from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

async function using(capabilities?: CapabilityOptions<"admin">, more = {}) {
  const model = obedient();
  const ran: string[] = [];
  const input = z.object({});
  const s = await stage(
    defineAgent({
      name: "a",
      model,
      instructions: "Help.",
      roles: { user: { sessions: "own", chat: true }, admin: { sessions: "all" } },
      tools: {
        pay: tool({ description: "Pay.", input, approval: { from: ["admin"] }, run: () => ran.push("pay") }),
        look: tool({ description: "Look.", input, run: () => ran.push("look") }),
      },
      capabilities,
      ...more,
    }),
  );
  const agent = (role = "operator", tenant = "default") =>
    capabilitiesOf(s.runtime, s.as(role, { tenant }).caller, "a");
  return { s, model, ran, agent, user: s.as("user") };
}

const remove = (name: string) => ({ type: "removeCapability", data: { name } });
const add = (name: string) => ({ type: "addCapability", data: { name } });

test("a session's capability is removed and added on record, and its pending call ends cleanly", async () => {
  const { s, model, ran, user } = await using();
  await user.say("call pay");
  const { seq } = await s.as("operator").send(remove("pay"));
  await user.until(({ state }) => state === "idle");

  expect(lastText(model)).toContain('Not done. The capability "pay" is not available');
  expect((await s.as("admin").item("approval")).state).toBe("invalidated");
  expect(toolNames(model)).toEqual(["look"]);
  const [entry] = await s.runtime.journal(s.as("operator").caller, { agent: "a", session: "test" }, { after: seq - 1 });
  expect(entry?.event).toMatchObject({ type: "removeCapability", sender: { sub: "operator" } });
  expect((await user.say("call pay")).state).toBe("idle");
  await s.as("user", { session: "other" }).say("hello");
  expect(toolNames(model)).toEqual(["pay", "look"]);
  await s.as("operator").send(add("pay"));
  expect((await user.say("call pay")).state).toBe("waiting");
  expect(ran).toEqual([]);
});

test("only what the app registered can be added, and only by those who manage it", async () => {
  const { s, agent, user } = await using({ managers: ["admin"] });
  await user.say("hello");
  await expect(s.as("admin").send(add("shell"))).rejects.toThrow("not a capability that the app registered");
  await expect(agent("admin").set("shell", true)).rejects.toThrow("not a capability that the app registered");
  await expect(user.send(add("pay"))).rejects.toMatchObject({ code: "forbidden" });
  await expect(agent("user").set("pay", true)).rejects.toMatchObject({ code: "forbidden" });
});

test("a removal from the agent reaches a sleeping session's pending call, in its own tenant only", async () => {
  const { s, model, ran, agent, user } = await using({});
  const elsewhere = s.as("user", { tenant: "other" });
  await user.say("call pay");
  await elsewhere.say("call pay");
  await s.restart();
  await agent().set("pay", false);

  await user.item("toolCall", "cancelled");
  await user.settled();
  expect(toolNames(model)).toEqual(["look"]);
  expect((await elsewhere.view()).state).toBe("waiting");
  expect(await agent().list()).toEqual([
    { name: "pay", on: false },
    { name: "look", on: true },
  ]);
  expect(ran).toEqual([]);
});

test("a call that the model was already making when its capability went away does not run", async () => {
  const held = latch();
  const slow = {
    name: "slow",
    aroundTurn: (turn: never, next: (turn: never) => never) => held.pass().then(() => next(turn)),
  };
  const { model, ran, agent, user } = await using({}, { features: [slow] });
  await user.send({ type: "message", data: { text: "call look" } });
  await held.reached;
  await agent().set("look", false);
  held.open();
  await user.settled();
  expect([lastText(model), ran]).toEqual([expect.stringContaining("It did not run"), []]);
});

test("a skill and an MCP server can be registered but off, until they are added", async () => {
  const { url } = await mcpServer((server) => server.registerTool("t", {}, () => said("wiki works")));
  const { s, model, agent, user } = await using(
    { off: ["skill:s", "mcp:wiki"] },
    {
      skills: [folderOf({ "SKILL.md": skillText("s") })],
      mcp: { wiki: { url, listTimeout: "30s", tools: { "*": {} } } },
    },
  );
  for (const call of ["call wiki__t", 'call load_skill {"skill":"s"}']) {
    await user.say(call);
    expect(lastText(model)).toContain("is not available");
  }
  expect([toolNames(model), lastRequest(model).instructions]).toEqual([["pay", "look"], "Help."]);

  await agent().set("mcp:wiki", true);
  await s.as("operator").send(add("skill:s"));
  await user.say("call wiki__t");
  expect([lastText(model), toolNames(model)]).toEqual(["wiki works", ["pay", "look", "load_skill", "wiki__t"]]);
});
