import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineAgent, defineApp, defineWorkflow, explain, folderBlobs, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { callRefund, refunds } from "../../support/refunds.ts";
import { stage } from "../../support/stage.ts";

const judgement = (...evidence) => ({
  name: "record_judgement",
  input: { goal: "Be fair.", evidence, conclusion: "It is owed." },
});
const lookUp = tool({
  description: "Look.",
  input: z.object({}),
  effect: "read",
  run: () => ({ delivery: "damaged" }),
});
const why = (s, id, options = {}, role = "auditor") => explain(s.runtime, s.as(role).caller, id, options);
const ofKind = ({ facts }, kind) => facts.filter((fact) => fact.kind === kind);

/** A refund that was looked into in one run, and judged, approved, paid and confirmed in later ones. */
async function confirmedRefund() {
  const script = [
    { calls: [{ name: "lookUp" }] },
    "It is damaged. Refund?",
    {
      reasoning: "They agreed.",
      calls: [judgement('"delivery": "damaged"', "a gold member"), ...callRefund("7").calls],
    },
    "Sent.",
    "It has arrived.",
  ];
  const refund = {
    run: async (_, { artifacts }) => (await artifacts.put("receipt", { name: "receipt.txt" })).size,
    confirmedBy: { events: ["orderChanged"], within: "1d", verdict: () => "confirmed" },
  };
  const policy = ({ capability }) => (capability === "refund" ? { approval: { from: ["manager"] } } : "allow");
  const scene = await refunds(script, refund, { judgements: true, policy, tools: { lookUp } });
  const { s, customer, manager, shop } = scene;
  await customer.say("What happened to my order?");
  await customer.say("Yes please");
  await manager.ask({ type: "approve", item: (await manager.item("approval")).id });
  await shop.ask({ type: "orderChanged", data: { orderId: "7" } });
  await s.restart();
  return { ...scene, feedbackId: `refunds/test/${(await customer.item("feedback", "confirmed")).id}` };
}

test("feedback leads back to the call, the approval, the policy decision, the judgement and its evidence", async () => {
  const { s, feedbackId } = await confirmedRefund();
  const chain = await why(s, feedbackId, { direction: "causes" });
  const [feedback, call] = chain.facts;
  const [approval] = ofKind(chain, "approval");
  const decision = ofKind(chain, "policyDecision").find(({ detail }) => detail.when === "proposed");
  const reasoning = chain.facts.find(({ id }) => id === feedback.ids.reasoningObjectId);
  const [found, invented] = reasoning.content.judgements[0].evidence;

  expect([feedback.fact, call.fact, reasoning.fact]).toEqual(["world", "runtime", "judgement"]);
  expect(approval.detail.votes).toMatchObject([{ by: "manager" }]);
  const path = [found.foundIn, reasoning.id, decision.id, approval.id, call.id, feedback.id];
  for (const [at, effect] of path.slice(1).entries()) expect(chain.links).toContainEqual({ cause: path[at], effect });
  expect(chain.facts.find(({ id }) => id === found.foundIn).content.text).toBe('{"delivery":"damaged"}');
  expect(invented).toEqual({ quote: "a gold member", foundIn: undefined });
  expect(reasoning).toMatchObject({ detail: { unsupported: 1 }, content: { rationale: "They agreed." } });
});

test("the first message leads forward to the artifact and the feedback", async () => {
  const { s, feedbackId } = await confirmedRefund();
  const chain = await why(s, "refunds/test/i1", { direction: "effects" });
  expect(chain.facts[0]).toMatchObject({ kind: "knowledge", detail: { source: "message", from: "customer" } });
  expect(chain.facts.map(({ id }) => id)).toContain(feedbackId);
  expect(ofKind(chain, "artifact")).toMatchObject([{ content: { name: "receipt.txt" } }]);
});

test("every id in a chain, a view or the journal can be explained, and gives the same fact from wherever", async () => {
  const { s, operator, feedbackId } = await confirmedRefund();
  const chain = await why(s, feedbackId, {}, "operator");
  for (const fact of chain.facts) expect((await why(s, fact.id, { limit: 1 }, "operator")).facts[0]).toEqual(fact);

  const journal = await s.runtime.journal(operator.caller, { agent: "refunds", session: "test" });
  const locals = [
    ...(await operator.view()).items.flatMap(({ id, run, turn }) => [id, run, turn]),
    ...journal.flatMap(({ effects = [] }) => effects.map(({ id }) => id)),
  ];
  const ids = [
    ...locals.flatMap((local) => (local ? `refunds/test/${local}` : [])),
    ...chain.facts.flatMap((fact) => Object.values(fact.ids).filter(Boolean)),
  ];
  for (const id of new Set(ids)) expect((await why(s, id, { limit: 1 }, "operator")).facts).toHaveLength(1);
  expect(chain.missing).toEqual([]);
});

test("a model that gave no reasons is shown with none", async () => {
  const { s, customer } = await refunds([callRefund("7"), "Done."]);
  await customer.say("Refund 7");
  const [reasoning] = ofKind(await why(s, "refunds/test/i2", { direction: "causes" }), "reasoning");
  expect(reasoning.content).toEqual({ text: "", rationale: undefined, judgements: [] });
  expect(reasoning.detail.cited).toEqual([]);
});

test("operators get no content, auditors' reads are recorded, and nobody else gets anything", async () => {
  const { s, operator, feedbackId } = await confirmedRefund();
  const text = JSON.stringify(await why(s, feedbackId, {}, "operator"));
  expect(text).not.toMatch(/damaged|orderId|Be fair|They agreed|receipt\.txt|Yes please|Help with/);

  await why(s, feedbackId);
  const journal = await s.runtime.journal(operator.caller, { agent: "refunds", session: "test" });
  expect(journal.at(-1).event).toMatchObject({ type: "audit.read", sender: { sub: "auditor" } });
  await expect(why(s, feedbackId, {}, "manager")).rejects.toMatchObject({ code: "forbidden" });
  const outsider = s.as("auditor", { tenant: "other" }).caller;
  await expect(explain(s.runtime, outsider, feedbackId)).rejects.toMatchObject({ code: "not_found" });
});

test("an id that names nothing is not found, and a malformed one is told the form", async () => {
  const { s } = await confirmedRefund();
  const locals = [
    "i999",
    "t1",
    "t3",
    "t999",
    "r2",
    "e1",
    "k999.0",
    "k1.9",
    "capability:x",
    "skill:%FF",
    "t1.reasoning",
    "",
  ];
  for (const local of locals)
    await expect(why(s, `refunds/test/${local}`), local).rejects.toMatchObject({ code: "not_found" });
  for (const id of ["i5", "refunds/%/i1"]) await expect(why(s, id)).rejects.toThrow("agent/session/id");
});

test("an edited approval leads to the one that replaced it", async () => {
  const { s, customer, manager } = await refunds([callRefund("7"), "Done."], { approval: { from: ["manager"] } });
  await customer.say("Refund 7");
  const first = await manager.item("approval");
  await manager.ask({ type: "edit", item: first.id, data: { input: { orderId: "8" } } });
  const chain = await why(s, `refunds/test/${first.id}`, { direction: "effects" });
  expect(ofKind(chain, "approval").map(({ content }) => content.input.orderId)).toEqual(["7", "8"]);
});

test("the chain crosses a delegation both ways, and tells when the child has been erased", async () => {
  const researcher = defineAgent({
    name: "researcher",
    instructions: "Research.",
    model: scriptedModel([{ calls: [{ name: "lookUp" }] }, "It was damaged."]),
    tools: { lookUp },
  });
  const model = scriptedModel([{ calls: [{ name: "researcher", input: { task: "Look" } }] }, "Damaged, I hear."]);
  const s = await stage(defineAgent({ name: "lead", instructions: "Lead.", model, subagents: [researcher] }));
  await s.as("user").say("What happened?");
  const answer = (await s.as("user").until(({ state }) => state === "idle")).items.at(-1);

  const back = await why(s, `lead/test/${answer.id}`, { direction: "causes" });
  const childCall = ofKind(back, "toolCall").find(({ detail }) => detail.tool === "lookUp");
  expect(childCall.id).toMatch(/^researcher\//);
  const fromChild = await why(s, childCall.id);
  expect(fromChild.facts.map(({ content }) => content?.text)).toEqual(
    expect.arrayContaining(["What happened?", "Damaged, I hear."]),
  );
  const forward = await why(s, "lead/test/i1", { direction: "effects" });
  expect(forward.facts.map(({ id }) => id)).toContain(childCall.id);

  await s.runtime.admin.erase({
    tenant: "default",
    agent: "researcher",
    session: decodeURIComponent(childCall.id.split("/")[1]),
  });
  expect((await why(s, "lead/test/i1")).missing).toHaveLength(1);
});

test("a limit keeps the nearest facts, and what is read follows the chain and not the session", async () => {
  const { s, customer, operator } = await refunds(() => "Yes.");
  const readsFor = async (id) => {
    const read = vi.spyOn(s.runtime.ports.store, "read");
    const chain = await why(s, `refunds/test/${id}`, { limit: 8 }, "operator");
    const names = read.mock.calls.flatMap(([, wanted]) => wanted);
    read.mockRestore();
    expect(chain.more).not.toEqual([]);
    return new Set(names).size;
  };
  for (let turn = 0; turn < 150; turn++) await customer.say(`Question ${turn}`);
  const { items, seq } = await operator.view();

  expect(seq).toBeGreaterThanOrEqual(300);
  expect(await readsFor(items[0].id)).toBeLessThan(60);
  expect(await readsFor(items[0].turn ?? items[1].turn)).toBeLessThan(100);
});

test("a workflow's call leads back to its approval step and its agent's reasoning, and they lead on to it", async () => {
  const model = scriptedModel(["It is a fair price."]);
  const advisor = defineAgent({ name: "advisor", instructions: "Advise.", model });
  const buying = defineWorkflow({
    name: "buying",
    roles: { user: { sessions: "own", start: true }, manager: { sessions: "all" } },
    steps: (flow) =>
      flow
        .agent("advice", advisor, { input: () => ({ task: "Is it fair?" }) })
        .approval("signOff", { from: ["manager"] })
        .tool("order", lookUp),
  });
  const s = await stage(defineApp({ agents: [buying], policy: () => "allow" }));
  const manager = s.as("manager");
  await s.as("user").start();
  await manager.send({ type: "approve", item: (await manager.item("approval", "pending")).id });
  await s.as("user").until(({ state }) => state === "succeeded");
  const orderId = `buying/test/${(await s.as("operator").item("toolCall")).id}`;

  const chain = await why(s, orderId, { direction: "causes" });
  const [advice] = ofKind(chain, "reasoning");
  expect(advice.content.text).toBe("It is a fair price.");
  expect(ofKind(chain, "approval")).toMatchObject([{ detail: { votes: [{ by: "manager" }] } }]);
  expect(ofKind(chain, "policyDecision")).not.toEqual([]);
  for (const id of [advice.id, chain.facts[0].ids.runId])
    expect((await why(s, id, { direction: "effects" })).facts.map((fact) => fact.id)).toContain(orderId);
  expect(chain.missing).toEqual([]);
});

test("the chain names the skill that was used, and is whole after compaction and a stay in the archive", async () => {
  const folder = mkdtempSync(join(tmpdir(), "troupe-chain-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  mkdirSync(join(folder, "fairness"));
  writeFileSync(join(folder, "fairness/SKILL.md"), "---\nname: fairness\ndescription: Be fair.\n---\nLook first.\n");
  const turns = [{ calls: [{ name: "load_skill", input: { skill: "fairness" } }] }, { calls: [{ name: "lookUp" }] }];
  const model = scriptedModel(
    ({ instructions }) => (instructions.startsWith("Summarise") ? "They talked." : (turns.shift() ?? "Yes.")),
    { contextWindow: 2_000 },
  );
  const skills = [join(folder, "fairness")];
  const agents = [defineAgent({ name: "a", instructions: "x", model, skills, tools: { lookUp } })];
  const s = await stage(
    defineApp({ agents, archive: { in: folderBlobs(join(folder, "archive"), { shared: true }), after: "never" } }),
  );
  await s.as("user").say("The first question");
  const callId = `a/test/${(await s.as("operator").item("toolCall")).id}`;
  const before = await why(s, callId, { direction: "causes" });
  for (let turn = 0; turn < 12; turn++) await s.as("user").say("x".repeat(900));
  const { seq, items } = await s.as("user").view();
  expect(await s.runtime.admin.archive({ tenant: "default", agent: "a", session: "test" }, seq)).toBe(true);

  expect(await why(s, callId, { direction: "causes" })).toEqual(before);
  const [skill] = ofKind(before, "skill");
  expect(skill.detail.name).toBe("fairness");
  expect((await why(s, skill.ids.skillId)).facts.map(({ id }) => id)).toContain(callId);
  const latest = await why(s, `a/test/${items.at(-1).id}`, { direction: "causes" });
  expect(latest.facts[0].detail.saw.from).toBeGreaterThan(1);
  expect(ofKind(latest, "knowledge").map(({ detail }) => detail.source)).toContain("summary");
});
