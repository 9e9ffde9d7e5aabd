import { readFileSync } from "node:fs";
import { Webhook } from "standardwebhooks";
import { defineAgent, defineWorkflow, serve, tool } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { callerAt, secret, tokenFor } from "../../server/api.ts";
import { stage } from "../../support/stage.ts";
import { HOOK_SECRET, shop } from "./shop.ts";

const AT = "/v1/builder/agents/helpdesk";
const BASE = { name: "helpdesk", model: "fast", instructions: "First." };
const FULL = parse(readFileSync("test/app/builder/helpdesk.yaml", "utf8"));
const REFUND = 'call refund {"orderId":"7"}';

async function open(options?) {
  const made = shop(options);
  const s = await stage(made.app);
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const http = (role, more?) => callerAt(server.url, tokenFor(role, more));
  const post = (document, more = {}) => http("builder").call("POST", `${AT}/versions`, { document, ...more });
  async function publish(changes = {}) {
    const { status, text, body } = await post({ ...BASE, ...changes });
    expect(status, text).toBe(200);
    return body;
  }
  const as = (role, session = "s", agent = "helpdesk") => s.as(role, { agent, session });
  return { ...made, s, url: server.url, http, post, publish, as };
}

const address = (session) => ({ tenant: "default", agent: "helpdesk", session });
const said = (view) => view.items.findLast(({ kind }) => kind === "message").view.text;
const names = async (caller) => (await caller.get("/v1/agents")).body.agents.map(({ name }) => name);

test("a published agent is live at once, in its tenant alone", async () => {
  const { as, http, publish, s } = await open();
  await expect(as("customer").say("Hi")).rejects.toMatchObject({ code: "not_found" });
  expect(await publish()).toEqual({ version: 1, changed: true });
  expect(await publish()).toEqual({ version: 1, changed: false });
  expect(said(await as("customer").say("Hi"))).toContain("First.");
  expect(await names(http("customer"))).toEqual(["helpdesk"]);
  expect(await names(http("customer", { tenant: "other" }))).toEqual([]);
  await expect(s.as("customer", { agent: "helpdesk", tenant: "other" }).say("Hi")).rejects.toMatchObject({
    status: 404,
  });
});

test("open sessions keep their version through a publish, a rollback and a restart", async () => {
  const { as, http, publish, s } = await open();
  await publish();
  await as("customer", "one").say("Hi");
  await publish({ instructions: "Second.", items: FULL.items });
  await as("customer", "two").say('call create_ticket {"title":"Late"}');
  expect((await http("operator").call("POST", `${AT}/rollback`, { version: 1 })).body).toEqual({ version: 1 });
  expect(said(await as("customer", "three").say("Hi"))).toContain("First.");
  expect((await publish({ instructions: "Third." })).version).toBe(3);
  await s.restart();
  expect(said(await as("customer", "one").say("Again"))).toContain("First.");
  expect(said(await as("customer", "four").say("Hi"))).toContain("Third.");
  await s.runtime.admin.restore(address("copy"), await s.runtime.admin.dump(address("one")));
  expect(said(await as("customer", "copy").say("Again"))).toContain("First.");
  await s.runtime.admin.erase(address("one"));
  expect(said(await as("customer", "one").say("Anew"))).toContain("Third.");
  const { id } = await as("manager", "two").item("ticket", "open");
  const after = await as("manager", "two").ask({ type: "reply", item: id, data: { answer: "Sent" } });
  expect(said(after)).toMatch(/^Second\..*Ticket Late is answered\. Sent/s);
});

test("every publish, rollback and export is on record with who did it, and a retry counts once", async () => {
  const { http, post, publish } = await open();
  await publish();
  const second = { document: { ...BASE, instructions: "Second." }, note: "Clearer", basedOn: 1 };
  await http("builder", { sub: "ada" }).call("POST", `${AT}/versions`, second);
  expect((await post({ ...BASE, instructions: "Stale." }, { basedOn: 1 })).status).toBe(409);
  for (const _ of [1, 2])
    expect(
      (await http("operator").call("POST", `${AT}/rollback`, { version: 1 }, { "idempotency-key": "k" })).status,
    ).toBe(200);
  expect(parse((await http("auditor").get(`${AT}/versions/2`)).body.source)).toEqual(second.document);
  expect((await http("builder").get(`${AT}/versions/3`)).status).toBe(404);
  const { body } = await http("builder").get(AT);
  expect(body).toMatchObject({
    live: 1,
    latest: 2,
    document: BASE,
    versions: [{ by: "ada", note: "Clearer" }, { version: 1 }],
  });
  expect(body.history.map(({ action, version, by }) => `${by} ${action} ${version}`)).toEqual([
    "auditor exported 2",
    "operator rolledBack 1",
    "ada published 2",
    "builder published 1",
  ]);
});

test("a definition's approval is needed on top of the tool's own, which a topic's fact still invalidates", async () => {
  const { as, publish, ran, s } = await open();
  await publish(FULL);
  await as("customer").say(REFUND);
  const [own, added] = [await as("manager").item("approval"), await as("finance").item("approval")];
  await expect(as("finance").send({ type: "approve", item: own.id })).rejects.toMatchObject({ status: 403 });
  await as("finance").ask({ type: "approve", item: added.id });
  expect(ran).toEqual([]);
  await as("manager").ask({ type: "approve", item: own.id });
  expect(ran).toEqual(["refund"]);

  await as("customer", "stale").say(REFUND);
  await s.runtime.publish(as("shop").caller, "order:7", { type: "orderChanged" });
  expect((await as("manager", "stale").item("approval")).state).toBe("invalidated");
  await expect(as("manager", "new").say("Hi")).rejects.toMatchObject({ status: 404 });
});

test("the app's policy applies, and only the tools that are listed can be called", async () => {
  const { as, publish, ran } = await open({ app: { policy: () => ({ deny: "Closed today." }) } });
  await publish({ tools: ["lookup"] });
  expect(said(await as("customer").say('call lookup {"orderId":"7"}'))).toContain("Closed today.");
  expect(said(await as("customer").say(REFUND))).toContain('There is no tool "refund"');
  expect(ran).toEqual([]);
});

test("a definition cannot name what is not registered, redefine a role or take the name of an agent in code", async () => {
  const { http } = await open();
  const ticket = (changes) => ({ items: { ticket: { ...FULL.items.ticket, ...changes } } });
  const cases = {
    name: { name: "Coded" },
    model: { model: "constructor" },
    roles: { roles: { customer: { sessions: "all" } } },
    "chat.0": { chat: ["finance"] },
    "tools.1": { tools: ["lookup", "shell"] },
    "skills.0": { skills: ["./skills/digest"] },
    "subagents.0": { subagents: ["coded"] },
    "approvals.refund.from.0": { tools: ["refund"], approvals: { refund: { from: ["builder"] } } },
    "approvals.lookup": { approvals: { lookup: { from: ["manager"] } } },
    "triggers.t.secret": { triggers: { t: { type: "webhook", secret: "theirs", instruction: "Go." } } },
    "triggers.t.runAs": { triggers: { t: { type: "schedule", every: "1h", instruction: "Go.", runAs: {} } } },
    "triggers.t.every": { triggers: { t: { type: "schedule", every: "1s", instruction: "Go." } } },
    "triggers.t": { triggers: { t: { type: "schedule", cron: "* * * * * *", instruction: "Go." } } },
    "items.approval": { items: { approval: FULL.items.ticket } },
    "items.ticket.views.manager": ticket({ views: { manager: "{{title.length}}" } }),
    "items.ticket.views.operator": ticket({ views: { manager: "a", operator: "{{title}}" } }),
    "items.ticket.timeouts.open.to": ticket({ timeouts: { open: { after: "1d", to: "gone" } } }),
  };
  for (const [path, changes] of Object.entries(cases)) {
    const { body } = await http("builder").call("POST", "/v1/builder/check", { document: { ...BASE, ...changes } });
    expect(body.details?.faults.map((fault) => fault.path.join("."))).toEqual([path]);
  }
  const direct = { type: "published", data: { document: BASE } };
  expect((await http("builder+operator").send("/v1/agents/_definitions/sessions/helpdesk", direct)).status).toBeOneOf([
    403, 404,
  ]);
  expect(
    (await http("manager").send("/v1/agents/_catalogue/sessions/s", { type: "message", data: { text: "Hi" } })).status,
  ).toBeOneOf([403, 404]);
});

test("the sessions of an agent that has left the code cannot be taken over by its name", async () => {
  const { as, s, model } = await open();
  await s.restart({
    app: shop({ app: { agents: [defineAgent({ name: "helpdesk", model, instructions: "Old." })] } }).app,
  });
  await as("user").say("Private");
  await s.restart({ app: shop().app });
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const { status } = await callerAt(server.url, tokenFor("builder")).call("POST", `${AT}/versions`, { document: BASE });
  expect(status).toBe(409);
});

test("an item has a view for the roles named, fills its templates once, and times out", async () => {
  const { as, publish, s } = await open();
  await publish(FULL);
  await as("customer").say('call create_ticket {"title":"{{state}} $&"}');
  expect(await as("manager").item("ticket")).toMatchObject({ state: "open", view: "{{state}} $&", can: ["reply"] });
  expect(await as("customer").items("ticket")).toEqual([]);
  await s.advance("2d");
  expect((await as("manager").item("ticket", "stale")).can).toEqual([]);
});

test("in a draft the builder plays every part, nothing runs, and nobody else sees it", async () => {
  const { as, http, ran, s } = await open();
  const document = { ...FULL, subagents: ["researcher"] };
  const { body } = await http("builder").call("PUT", `${AT}/draft`, { document });
  const maker = as("builder", "try", body.agent);
  expect(said(await maker.say('call lookup {"orderId":"7"}'))).toContain("Order 7: shipped");
  expect(said(await maker.say('call researcher {"task":"Why?"}'))).toContain("researcher did not run");
  await maker.say(REFUND);
  expect((await s.runtime.list(as("manager").caller, "inbox")).entries).toEqual([]);
  await http("builder").call("PUT", `${AT}/draft`, { document: BASE });
  for (const { id } of await maker.items("approval")) await maker.ask({ type: "approve", item: id });
  expect(said(await maker.view())).toContain("refund did not run");
  expect(said(await as("builder", "next", body.agent).say("Hi"))).toContain("First.");
  expect(ran).toEqual([]);
  await expect(as("customer", "theirs", body.agent).say("Hi")).rejects.toMatchObject({ status: 404 });
  await expect(as("customer").say("Hi")).rejects.toMatchObject({ status: 404 });
  expect((await http("builder").get(AT)).body).toMatchObject({ hasDraft: true, draft: BASE, versions: [] });
});

test("registered skills, sub-agents and workflows are there to call", async () => {
  const pack = tool({ description: "Pack.", input: z.object({}), run: () => "Packed" });
  const shipping = defineWorkflow({
    name: "shipping",
    input: z.object({}),
    steps: (flow) => flow.tool("pack", pack, { input: () => ({}) }),
    result: () => "On its way",
  });
  const { as, http, publish } = await open({ catalogue: { workflows: [shipping], skills: ["test/app/builder/tone"] } });
  expect((await http("builder").get("/v1/builder/catalogue")).body).toMatchObject({
    skills: [{ name: "tone" }],
    workflows: [{ name: "shipping" }],
    secrets: ["orders"],
  });
  await publish({ subagents: ["researcher"], workflows: ["shipping"], skills: ["tone"] });
  const calls = {
    'researcher {"task":"Why?"}': "Research.",
    "shipping {}": "On its way",
    'load_skill {"skill":"tone"}': "Be brief.",
  };
  for (const [call, answer] of Object.entries(calls)) {
    await as("customer").send({ type: "message", data: { text: `call ${call}` } });
    await as("customer").until((view) => said(view).includes(answer));
  }
});

test("a schedule starts with its version, ends with the next, and returns with a rollback", async () => {
  const { http, publish, s } = await open();
  const count = async () => (await http("operator").get("/v1/agents/helpdesk/sessions")).body.sessions.length;
  const state = async () =>
    (await s.runtime.admin.peek({ tenant: "default", agent: "_schedule", session: "helpdesk.hourly" }))?.value;
  await publish({ triggers: { hourly: { type: "schedule", every: "1h", instruction: "Tidy up." } } });
  await expect.poll(state).toBe("active");
  await s.advance("1h");
  await expect.poll(count).toBe(1);
  await publish();
  await expect.poll(state).toBe("deleted");
  await http("builder").call("POST", `${AT}/rollback`, { version: 1 });
  await expect.poll(state).toBe("active");
  await s.advance("1h");
  await expect.poll(count).toBe(2);
});

test("a webhook runs the agent of its secret's tenant, and only when it is signed", async () => {
  const { http, model, publish, url } = await open();
  await publish({ triggers: { inbound: { type: "webhook", secret: "orders", instruction: "Read it." } } });
  const { triggers } = (await http("builder").get("/v1/builder/agents/helpdesk")).body;
  expect(triggers).toMatchObject([{ name: "inbound", path: "/v1/webhooks/helpdesk/inbound?tenant=default" }]);
  const [now, body] = [new Date(), '{"order":"seven"}'];
  const signed = {
    "webhook-id": "1",
    "webhook-timestamp": String(Math.floor(+now / 1000)),
    "webhook-signature": new Webhook(HOOK_SECRET).sign("1", now, body),
  };
  const hook = async (headers, query = "") =>
    (await callerAt(url).call("POST", `/v1/webhooks/helpdesk/inbound${query}`, body, headers)).status;
  expect([await hook({}), await hook(signed, "?tenant=other")]).toEqual([401, 404]);
  expect(await hook(signed)).toBeLessThan(300);
  await expect.poll(() => JSON.stringify(model.requests)).toContain("seven");
  expect((await http("operator").get("/v1/agents/helpdesk/sessions")).body.sessions).toHaveLength(1);
});

test("a session outlives a tool that the app no longer registers", async () => {
  const { as, publish, s } = await open();
  await publish(FULL);
  await as("customer").say(REFUND);
  const later = shop({ catalogue: { tools: {} } });
  await s.restart({ app: later.app });
  expect(said(await as("customer").say('call lookup {"orderId":"7"}'))).toContain('There is no tool "lookup"');
  expect(later.ran).toEqual([]);
});
