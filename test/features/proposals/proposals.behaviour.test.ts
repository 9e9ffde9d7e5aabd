import { defineAgent, defineWorkflow, INBOX, type ModelRequest, ToolError, tool } from "troupe-runtime";
import { type ScriptedReply, scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { folderOf, lastRequest, lastText, obedient, skillText, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const roles = { user: { sessions: "own", chat: true }, lead: { sessions: "all" } } as const;
const methods = { agent: "_methods-a", session: "agent" };
const call = (name: string, input: object) => ({ calls: [{ name, input }] });

/** Follows the skill by hand, or calls its workflow where there is one. */
function play({ messages, tools }: ModelRequest, currencyOf: (order: string) => string): ScriptedReply {
  const [asked = "", ...results] = messages.filter(({ role }) => role !== "assistant").map(({ text }) => text);
  if (tools.some(({ name }) => name === "finish")) return call("finish", { fields: { note: "Judged note." } });
  const order = /order (\w+)/.exec(asked)?.[1] ?? "";
  if (tools.some(({ name }) => name === "run_refund"))
    return results.length === 0 ? call("run_refund", { request: "Refund it.", fields: { order } }) : "Done.";
  const { payment } = JSON.parse(results[1] ?? "{}");
  const steps = [
    call("load_skill", { skill: "refund" }),
    call("find", { order }),
    call("pay", { order, payment: payment?.id, currency: currencyOf(order), note: `Sorry about ${order}!` }),
  ];
  return steps[results.length] ?? "Done.";
}

async function using({
  currencyOf = (_: string) => "EUR",
  approval = false,
  people = 2,
  skill = "Find the payment, then pay it back.",
} = {}) {
  const paid: unknown[] = [];
  const world = { broken: false, orders: 100 };
  const model = scriptedModel((request) => play(request, currencyOf));
  const s = await stage(
    defineAgent({
      name: "a",
      model,
      instructions: "Help.",
      roles,
      events: { orderChanged: { from: ["lead"], model: false } },
      skills: [folderOf({ "SKILL.md": skillText("refund", skill) })],
      proposals: { reviewers: ["lead"], afterRuns: 3, afterExceptions: 2 },
      tools: {
        find: tool({
          description: "Find.",
          input: z.object({ order: z.string() }),
          effect: "read",
          run: ({ order }) => ({ payment: { id: `pay-${order}` } }),
        }),
        pay: tool({
          description: "Pay.",
          input: z.object({ order: z.string(), payment: z.string(), currency: z.string(), note: z.string() }),
          approval: { from: ["lead"], invalidatedBy: ["orderChanged"], when: ({ order }) => approval && order > "103" },
          run(input) {
            if (world.broken) throw new ToolError("The card of Ann Example has expired.");
            return `paid ${paid.push(input)}`;
          },
        }),
      },
    }),
  );
  async function refund(tenant = "default", until = "idle") {
    const user = s.as("user", { session: `s${++world.orders}`, sub: `user${world.orders % people}`, tenant });
    await user.send({ type: "message", data: { text: `Refund order ${world.orders}` } });
    await user.until(({ state }) => state === until);
    return user;
  }
  return { s, model, paid, world, refund, lead: s.as("lead", methods) };
}

test("a skill becomes a workflow that a person accepts, meets exceptions, is proposed back, and can be rolled back", async () => {
  const { s, model, paid, world, refund, lead } = await using();
  for (let n = 0; n < 3; n++) await refund();
  const proposed = await lead.item("proposal", "pending");
  expect(proposed.view).toMatchObject({
    evidence: {
      derivedFrom: [expect.stringContaining("s101"), expect.stringContaining("s102")],
      replayedAgainst: [expect.stringContaining("s103")],
    },
    form: {
      workflow: {
        steps: [
          { tool: "find", input: { order: { $: "input.fields.order" } } },
          { guard: expect.any(Array) },
          { agent: "_judge-a" },
          {
            tool: "pay",
            input: { order: { $: "input.fields.order" }, payment: { $: "steps.s1-find.payment.id" }, currency: "EUR" },
          },
        ],
      },
    },
  });
  expect((await s.runtime.list(lead.caller, INBOX)).entries).toMatchObject([
    { summary: { title: "Make refund a workflow" } },
  ]);
  await expect(s.as("user", methods).send({ type: "approve", item: proposed.id })).rejects.toMatchObject({
    code: "not_found",
  });
  expect(JSON.stringify(await s.as("operator", methods).view())).not.toContain("EUR");

  await lead.send({ type: "approve", item: proposed.id });
  await s.restart();
  await refund();
  expect(paid.at(-1)).toEqual({ order: "104", payment: "pay-104", currency: "EUR", note: "Judged note." });
  expect(toolNames(model)).toEqual(["find", "pay", "run_refund"]);
  await refund("other");
  expect(toolNames(model)).toEqual(["find", "pay", "load_skill"]);

  world.broken = true;
  for (let n = 0; n < 2; n++) await refund();
  const back = await lead.item("proposal", "pending");
  expect(back.view).toMatchObject({ form: { kind: "skill" }, evidence: { runs: 3, exceptions: { "s2-pay": 2 } } });
  expect(JSON.stringify(back.view)).not.toContain("Ann Example");
  await lead.send({ type: "approve", item: back.id });
  world.broken = false;
  await refund();
  expect(lastRequest(model).messages[2]?.text).toMatch(
    /^Find the payment.*pay failed 2 times:\n {2}- The card of … has expired.$/s,
  );

  await lead.send({ type: "rollBack", data: { method: "refund" } });
  await refund();
  expect(toolNames(model)).toContain("run_refund");
  await lead.send({ type: "rollBack", data: { method: "refund" } });
  await refund();
  expect(lastRequest(model).messages[2]?.text).toBe("Find the payment, then pay it back.");
  await expect(lead.send({ type: "rollBack", data: { method: "refund" } })).rejects.toMatchObject({
    code: "not_possible",
  });
});

test.each([
  ["Pay it back.", { $: "input.fields.currency" }],
  ["Pay it back in EUR.", "EUR"],
])("a value from one person's runs is fixed for everyone only if the skill names it: %s", async (skill, currency) => {
  const { refund, lead } = await using({ people: 1, skill });
  for (let n = 0; n < 3; n++) await refund();
  const { view } = await lead.item("proposal", "pending");
  expect(view.form.workflow.steps.at(-1).input.currency).toEqual(currency);
  expect(JSON.stringify(view).includes("EUR")).toBe(skill.includes("EUR"));
});

test("a workflow that would have acted differently in a run that it shadowed is not proposed", async () => {
  const { s, refund, lead } = await using({ currencyOf: (order) => (order < "103" ? "EUR" : "USD") });
  const studies = async () =>
    (await s.runtime.journal(s.as("operator").caller, methods)).filter(
      ({ event }) => event.type === "effect.succeeded",
    );

  for (let n = 0; n < 3; n++) await refund();

  await expect.poll(studies).toHaveLength(1);
  expect(await lead.items("proposal")).toEqual([]);
});

test("an accepted workflow keeps its tool's approval, which a fact in the calling session invalidates", async () => {
  const { s, paid, refund, lead } = await using({ approval: true });
  for (let n = 0; n < 3; n++) await refund();
  await lead.send({ type: "approve", item: (await lead.item("proposal", "pending")).id });
  const user = await refund("default", "waiting");
  const inbox = async () => (await s.runtime.list(lead.caller, INBOX)).entries;
  await expect.poll(inbox).toHaveLength(1);
  const [{ agent, session }] = (await inbox()) as [{ agent: string; session: string }] & unknown[];

  await expect(s.as("user", { agent, session: "own" }).start({})).rejects.toThrow();
  await s.as("lead", { session: "s104" }).send({ type: "orderChanged" });
  await s.as("lead", { agent, session }).item("approval", "invalidated");
  await user.until(({ state }) => state === "idle");
  expect(paid).toHaveLength(3);
});

test.each([
  { signed: false, tools: ["ship", "load_skill"], says: '1. send: call ship ("Ship.").' },
  { signed: true, tools: ["ship", "load_skill", "shipping"], says: "Never work around it" },
])(
  "a failing workflow from the code becomes a skill, and stays beside it if it has an approval ($signed)",
  async ({ signed, tools, says }) => {
    const ship = tool({
      description: "Ship.",
      input: z.object({}),
      run: () => Promise.reject(new ToolError("No address.")),
    });
    const shipping = defineWorkflow({
      name: "shipping",
      input: z.object({}),
      steps: (flow) =>
        signed ? flow.tool("send", ship).approval("sign", { from: ["user"] }) : flow.tool("send", ship),
    });
    const model = obedient();
    const proposals = { reviewers: ["lead"], afterExceptions: 1 } as const;
    const s = await stage(
      defineAgent({
        name: "a",
        model,
        instructions: "Help.",
        roles,
        tools: { ship },
        workflows: [shipping],
        proposals,
      }),
    );
    const [user, lead] = [s.as("user"), s.as("lead", methods)];
    await user.say("call shipping");
    await lead.send({ type: "approve", item: (await lead.item("proposal", "pending")).id });
    await user.until(({ state }) => state === "idle");

    await user.say('call load_skill {"skill":"shipping"}');
    expect([toolNames(model), lastText(model)]).toEqual([tools, expect.stringContaining(says)]);
  },
);
