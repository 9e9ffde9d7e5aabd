import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { defineAgent, defineApp, ModelError, notifySlack, notifyWebhook, tool } from "troupe-runtime";
import { ATTENTION } from "troupe-runtime/engine";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { latch, never } from "../support/latch.ts";
import { call, hasResults, mailbox, operator } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const secret = `whsec_${btoa("a secret for the tests")}`;

async function refunds(notify, { run = () => "Done.", script = undefined, session = "test" } = {}) {
  const approval = { from: ["manager"], expiresAfter: "1d", invalidatedBy: ["changed"] };
  const agent = defineAgent({
    name: "refunds",
    instructions: "Help.",
    model: scriptedModel(script ?? ((request) => (hasResults(request) ? "Noted." : call("refund", { card: "4111" })))),
    roles: { user: { sessions: "own", chat: true }, manager: { sessions: "all" } },
    events: { changed: { from: ["manager"] } },
    tools: { refund: tool({ description: "Refund.", input: z.object({ card: z.string() }), approval, run }) },
  });
  const s = await stage(defineApp({ agents: [agent], notify }));
  await s.as("user", { session }).say("Refund me.");
  const manager = s.as("manager", { session });
  return {
    s,
    agent,
    manager,
    approve: async () => manager.send({ type: "approve", item: (await manager.item("approval")).id }),
  };
}

async function receiver(statuses: number[]) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: await text(request) });
    response.writeHead(statuses.shift() ?? 200).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}/`, requests };
}

test("approvers hear once that an approval waits and once that it will expire, and nothing of its input", async () => {
  const { notify, sent, types } = mailbox();
  const { s, manager } = await refunds(notify);
  await expect.poll(types).toEqual(["approvalWaiting"]);

  await s.restart({ down: "23.5h" });

  await expect.poll(types).toEqual(["approvalWaiting", "approvalExpiring"]);
  const { id: item } = await manager.item("approval", "pending");
  expect(sent[1]).toMatchObject({ agent: "refunds", session: "test", item, roles: ["manager"], for: "user" });
  expect(JSON.stringify(sent)).not.toContain("4111");
});

test("a late fact and an unknown outcome are notified, and a decided approval gets no reminder", async () => {
  const acting = latch();
  const { notify, types } = mailbox();
  const run = () => acting.pass().then(() => Promise.reject(new Error("The connection was reset.")));
  const { s, manager, approve } = await refunds(notify, { run });
  await approve();
  await acting.reached;

  await manager.send({ type: "changed" });
  acting.open();

  await expect.poll(() => types().sort()).toEqual(["approvalWaiting", "lateFact", "outcomeUnknown"]);
  expect((await s.as("operator").item("reminder")).state).toBe("dropped");
});

test("a failed run is notified, on the channels that take its type", async () => {
  const [all, few] = [mailbox(), mailbox()];
  await refunds([{ send: few.notify, types: ["lateFact"] }, all.notify], {
    script: [new ModelError("rejected", "No.")],
  });

  await expect.poll(all.types).toEqual(["runFailed"]);
  expect(few.sent).toEqual([]);
});

test("a function that a crash cuts off is not called again, and an operator is shown that", async () => {
  let calls = 0;
  const { s } = await refunds(() => ++calls && never());
  await expect.poll(() => calls).toBe(1);

  await s.restart({ down: "10s" });

  await expect
    .poll(async () => (await s.runtime.list(operator, ATTENTION)).entries)
    .toMatchObject([{ summary: { name: "notify" } }]);
  expect(calls).toBe(1);
});

test("a webhook is signed, and is retried under the same id until it is taken", async () => {
  const { url, requests } = await receiver([503]);
  await refunds(notifyWebhook({ url, secret, tenants: ["default"] }));

  await expect.poll(() => requests).toHaveLength(2);
  expect(requests[1].headers["webhook-id"]).toBe(requests[0].headers["webhook-id"]);
  expect(new Webhook(secret).verify(requests[1].body, requests[1].headers)).toMatchObject({ type: "approvalWaiting" });
});

test("Slack gets plain text, whatever a session is called", async () => {
  const { url, requests } = await receiver([]);
  await refunds(notifySlack({ url, tenants: ["default"] }), { session: "<!channel>" });

  await expect.poll(() => requests).toHaveLength(1);
  expect(JSON.parse(requests[0].body).text).toBe("refunds: refund waits for approval. Session: &lt;!channel&gt;");
});

test("a channel with an address must say whose it is", () => {
  const url = "http://127.0.0.1:1/";
  for (const tenants of [undefined, [], "acme", [undefined]]) {
    expect(() => notifySlack({ url, tenants })).toThrow("needs `tenants`");
    expect(() => notifyWebhook({ url, secret, tenants })).toThrow("needs `tenants`");
  }
  expect(() => defineApp({ agents: [], notify: { send() {}, tenants: "acme" } })).toThrow("needs `tenants`");
});

test("a notification reaches only its tenant's channels, also when the list changes before its retry", async () => {
  const [ours, theirs] = [await receiver([503]), await receiver([])];
  const all = mailbox();
  const own = notifyWebhook({ url: ours.url, secret, tenants: ["default"] });
  const other = notifyWebhook({ url: theirs.url, secret, tenants: ["acme"] });
  const { s, agent } = await refunds([own, other, all.notify]);
  await expect.poll(all.types).toHaveLength(1);
  await expect.poll(() => ours.requests).not.toEqual([]);

  await s.restart({ app: defineApp({ agents: [agent], notify: [other, own, all.notify] }), down: "1m" });
  await s.as("user", { tenant: "acme" }).say("Refund me.");

  const tenantsOf = ({ requests }) => requests.map(({ body }) => JSON.parse(body).data.tenant);
  await expect.poll(() => tenantsOf(ours).slice(0, 2)).toEqual(["default", "default"]);
  await expect.poll(() => tenantsOf(theirs)).toEqual(["acme"]);
  await expect.poll(() => all.sent.map(({ tenant }) => tenant)).toEqual(["default", "acme"]);
  expect(tenantsOf(ours)).not.toContain("acme");
});

test("a channel that is an instance of a class keeps to its tenants", async () => {
  const [theirs, all] = [mailbox(), mailbox()];
  class Desk {
    send = theirs.notify;
    get tenants() {
      return ["acme"];
    }
  }
  const { s } = await refunds([new Desk(), all.notify]);
  await s.as("user", { tenant: "acme" }).say("Refund me.");

  await expect.poll(all.types).toHaveLength(2);
  await expect.poll(() => theirs.sent).toMatchObject([{ tenant: "acme" }]);
});
