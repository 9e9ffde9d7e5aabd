import {
  defineAgent,
  defineApp,
  defineWorkflow,
  INBOX,
  schedule,
  ToolError,
  tool,
  workflowFromJson,
} from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { exportWorkflow } from "../../../src/features/proposals/export.ts";
import { call, lastOf, toolsOf } from "../../support/session-queries.ts";
import { folderOf, obedient, skillText } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const roles = { user: { sessions: "own", chat: true }, lead: { sessions: "own" } } as const;
const methods = { agent: "_methods-a", session: "agent" };
/** Orders from 800 were paid in yen, and those from 900 may not be refunded. */
const orderOf = (order: string) => ({ currency: order.startsWith("8") ? "JPY" : "EUR", refundable: order < "9" });
const asText = ({ currency, refundable }, order) =>
  `Order ${order}, paid in ${currency}, is ${refundable ? "" : "not "}refundable.`;
const range = (from: number, count: number) => Array.from({ length: count }, (_, at) => from + at);

async function desk({ answer = (found, _: string) => found, skill = true, afterRuns = 6, more = {} } = {}) {
  const paid: string[] = [];
  const model = scriptedModel((request) => {
    const asked = request.messages[0].text;
    const [, verb, order] = /(\w+) order (\d+)/.exec(asked);
    const { currency, refundable } = orderOf(order);
    const refund = verb === "Refund" && refundable ? [call("refund", { order, currency })] : [];
    const turn = request.messages.filter(({ role }) => role === "assistant").length;
    if (!toolsOf(request).includes("run_refund"))
      return (
        [...(skill ? [call("load_skill", { skill: "refund" })] : []), call("find", { order }), ...refund][turn] ??
        "Done."
      );
    if (turn === 0) return call("run_refund", { request: asked, fields: { order } });
    return (lastOf(request).includes("Carry on yourself") && refund[0]) || "Done.";
  });
  const input = z.object({ order: z.string() });
  const tools = {
    find: tool({ description: "Find.", input, effect: "read", run: ({ order }) => answer(orderOf(order), order) }),
    refund: tool({
      description: "Refund.",
      input: input.extend({ currency: z.string() }),
      run: ({ order, currency }, { address }) =>
        void paid.push(`${order} ${currency} by ${address.agent === "a" ? "hand" : "workflow"}`),
    }),
  };
  const skills = skill ? [folderOf({ "SKILL.md": skillText("refund", "Refund what may be refunded.") })] : undefined;
  const proposals = { reviewers: ["lead"], afterRuns } as const;
  const s = await stage(
    defineAgent({ name: "a", model, instructions: "Help.", roles, tools, skills, proposals, ...more }),
  );
  const lead = s.as("lead", methods);
  async function ask(orders: number[], verb = "Refund") {
    for (const order of orders)
      await s.as("user", { sub: `u${order}`, session: `s${order}` }).say(`${verb} order ${order}`);
  }
  const accept = async () => lead.send({ type: "approve", item: (await lead.item("proposal", "pending")).id });
  return { s, model, paid, lead, ask, accept, tools };
}

test.each([
  ["data", undefined],
  ["JSON text", (found) => JSON.stringify(found)],
  ["a sentence", asText],
])(
  "where a lookup answers with %s, a workflow hands back what it has not seen, with what it did",
  async (_, answer) => {
    const { model, paid, ask, accept } = await desk({ answer });
    await ask(range(101, 6));
    await accept();

    await ask([107, 901, 801]);

    expect(paid.slice(6)).toEqual(["107 EUR by workflow", "801 JPY by hand"]);
    const told = JSON.parse(lastOf(model.requests.at(-2)));
    expect(told).toMatchObject({ stopped: { code: "guard" }, skill: "Refund what may be refunded." });
    expect(Object.keys(told.done)).toEqual(["s1-find"]);
  },
);

test("a workflow that waits for review goes on shadowing, and a contrary run withdraws it for one that knows why", async () => {
  const { lead, ask } = await desk();
  await ask(range(101, 6));
  const first = await lead.item("proposal", "pending");
  expect(first.view.evidence).toMatchObject({
    agreed: 2,
    fellBack: 0,
    differed: 0,
    modelCalls: { before: 4, after: 2 },
  });
  expect(first.view.evidence.guards.guard1).toContain("steps.s1-find.refundable is true");

  await ask([801]);
  await lead.until(({ items }) => items[0].view.evidence.fellBack === 1);
  await ask([901, 107, 108, 109]);

  const { items } = await lead.until((view) => view.items[1]);
  expect(items.map(({ state }) => state)).toEqual(["withdrawn", "pending"]);
  expect(items[1].view.evidence).toMatchObject({
    contrary: [expect.stringContaining("s901")],
    causes: ["steps.s1-find.refundable"],
  });
});

test("a policy is asked about a learned step as about the agent's own call", async () => {
  const asked: unknown[] = [];
  const policy = ({ capability, agent, session, trigger }) => {
    if (capability === "refund" && session === "s107") asked.push([agent, trigger.type]);
    return "allow";
  };
  const { paid, ask, accept } = await desk({ more: { policy } });
  await ask(range(101, 6));
  await accept();

  await ask([107]);

  expect([paid.at(-1), asked[0]]).toEqual(["107 EUR by workflow", ["a", "person"]]);
});

test("no workflow is learned for an agent whose own feature has a say in its calls", async () => {
  const { s, lead, ask } = await desk({ more: { features: [{ name: "own", gate: () => undefined }] } });
  const journal = () => s.runtime.journal(s.as("operator").caller, methods);

  await ask(range(101, 6));

  await expect.poll(async () => (await journal()).at(-1).event.type).toBe("effect.succeeded");
  expect(await lead.items("proposal")).toEqual([]);
});

test("runs without a skill are sorted into tasks, and a request for other work is not taken for this one", async () => {
  const { paid, ask, accept } = await desk({ skill: false });
  await ask(range(201, 3), "Track");
  await ask(range(101, 6));
  await accept();

  await ask([107]);
  await ask([204], "Track");

  expect(paid.slice(6)).toEqual(["107 EUR by workflow"]);
});

test("an accepted workflow can be exported, and one that often hands back is proposed as a skill that says why", async () => {
  const { lead, ask, accept, tools, paid } = await desk({ skill: false });
  await ask(range(101, 6));
  await accept();
  const [version] = (await lead.view()).view.versions;
  const copy = await stage(workflowFromJson(JSON.parse(exportWorkflow(version, "json")), { tools }));
  await copy.as("user").start({ request: "", fields: { order: "107" } });
  await copy.as("user").until(({ state }) => state === "succeeded");
  expect([paid.at(-1), exportWorkflow(version, "code")]).toEqual([
    "107 EUR by workflow",
    expect.stringContaining("export default"),
  ]);

  await ask(range(801, 6));

  const { form } = (await lead.item("proposal", "pending")).view;
  expect(form.body).toContain(
    'call refund ("Refund."). Its input is `{"order":{"$":"input.fields.order"},"currency":{"$":"steps.s1-find.currency"}}`',
  );
  expect(form.body).toContain("6 times:\n  - It was not made for this value of steps.s1-find.currency.");
});

test("a workflow's scheduled runs count towards its dissolution, which keeps the cause and none of its particulars", async () => {
  const reason = 'Sending to ann@example.com failed with HTTP 503: the box of Ann Lee, number 17, said "full".';
  const send = tool({
    description: "Send the digest.",
    input: z.object({ day: z.number() }),
    run: () => Promise.reject(new ToolError(reason)),
  });
  const digest = defineWorkflow({
    name: "digest",
    triggers: { daily: schedule({ every: "1d" }) },
    steps: (flow) => flow.tool("post", send, { input: () => ({ day: 1 }) }),
  });
  const options = {
    roles,
    tools: { send },
    workflows: [digest],
    proposals: { reviewers: ["lead"], afterExceptions: 1 },
  } as const;
  const s = await stage(
    defineApp({ agents: [defineAgent({ name: "a", model: obedient(), instructions: "Help.", ...options }), digest] }),
  );

  await s.advance("1d");

  const { body } = (await s.as("lead", methods).item("proposal", "pending")).view.form;
  expect(body).toContain('1. post: call send ("Send the digest."). Its input is `() => ({ day: 1 })`.');
  expect(body).toContain(
    "The call of send failed once:\n  - Sending to … failed with HTTP 503: the box of …, number …, said ….",
  );
});

test("a workflow that was accepted without guards is no longer offered, and is back in review", async () => {
  const { s, model, lead, ask, accept } = await desk();
  await ask(range(101, 6));
  await accept();
  const address = { tenant: "default", ...methods };
  const older = JSON.parse(
    JSON.stringify(await s.runtime.admin.dump(address), (key, value) => (key === "guarded" ? undefined : value)),
  );
  await s.runtime.admin.erase(address);
  await s.runtime.admin.restore(address, older);
  await s.restart();

  await ask([107]);

  expect(toolsOf(model.requests.at(-1))).not.toContain("run_refund");
  const inbox = async () => (await s.runtime.list(lead.caller, INBOX)).entries;
  await expect.poll(inbox).toMatchObject([{ summary: { title: "Keep refund a workflow, though it has no guards" } }]);
  await accept();
  await ask([108]);
  expect(toolsOf(model.requests.at(-1))).toContain("run_refund");
});
