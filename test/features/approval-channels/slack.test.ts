import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { WebClient } from "@slack/web-api";
import { createEmulator } from "emulate";
import { slackApprovals } from "troupe-runtime";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../support/servers.ts";
import { askForPayout, directory, NOTE } from "./payouts.ts";

const [token, signingSecret] = ["xoxb-test", "the signing secret"];
const NAMES = ["ann", "bob", "cat", "dan", "eve", "tom", "stranger"];
let emulator: Awaited<ReturnType<typeof createEmulator>>;
let slack: WebClient;
let ids: Record<string, string>;

beforeAll(async () => {
  const users = NAMES.map((name) => ({ name, email: `${name}@acme.test` }));
  const seed = { tokens: { [token]: { login: "U000000001" } }, slack: { users } };
  const port = await freePort();
  emulator = await createEmulator({ service: "slack", port, baseUrl: `http://127.0.0.1:${port}`, seed });
  slack = new WebClient(token, { slackApiUrl: `${emulator.url}/api/` });
  ids = Object.fromEntries((await slack.users.list({})).members.map(({ name, id }) => [name, id]));
});
afterAll(() => emulator.close());

/** The emulator cannot list the messages that only one person sees, so the app reaches it through a recorder. */
async function open(recipients, approval = {}) {
  const { channel } = await slack.conversations.create({ name: `claims-${crypto.randomUUID().slice(0, 8)}` });
  await slack.conversations.invite({ channel: channel.id, users: NAMES.map((name) => ids[name]).join() });
  const calls = [];
  const recorder = createServer(async (request, response) => {
    const body = await text(request);
    const headers = { authorization: request.headers.authorization, "content-type": request.headers["content-type"] };
    const answer = await (await fetch(emulator.url + request.url, { method: "POST", headers, body })).json();
    calls.push({ ...Object.fromEntries(new URLSearchParams(body)), method: request.url.slice(5), answer });
    response.setHeader("content-type", "application/json").end(JSON.stringify(answer));
  }).listen(0, "127.0.0.1");
  await once(recorder, "listening");
  onTestFinished(() => void recorder.close().closeAllConnections());
  const people = directory();
  const payout = await askForPayout(
    slackApprovals({
      token,
      signingSecret,
      apiUrl: `http://127.0.0.1:${recorder.address().port}/api/`,
      to: (request) => recipients(request).map((name) => ids[name] ?? channel.id),
      identify: ({ email }) => people.get(email),
    }),
    approval,
  );
  const sent = (method) => calls.filter((call) => call.method === method && call.answer.ok);
  const buttonOf = ({ blocks }, label) =>
    JSON.parse(blocks)
      .at(-1)
      .elements.find((it) => it.text.text === label);

  function post(name, action, { secret = signingSecret, url = payout.url } = {}) {
    const payload = { type: "block_actions", user: { id: ids[name] }, channel: { id: channel.id }, actions: [action] };
    const body = String(new URLSearchParams({ payload: JSON.stringify(payload) }));
    const time = String(Math.floor(Date.now() / 1000));
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      "x-slack-request-timestamp": time,
      "x-slack-signature": `v0=${createHmac("sha256", secret).update(`v0:${time}:${body}`).digest("hex")}`,
    };
    return fetch(`${url}/v1/approval-channels/slack`, { method: "POST", headers, body });
  }
  /** Resolves with what that person alone is then shown. */
  async function click(name, action, options?) {
    const before = sent("chat.postEphemeral").length;
    expect((await post(name, action, options)).status).toBe(200);
    await expect.poll(() => sent("chat.postEphemeral")[before]?.user).toBe(ids[name]);
    return sent("chat.postEphemeral")[before];
  }
  const shown = async (id = channel.id) => (await slack.conversations.history({ channel: id })).messages[0];
  return { ...payout, people, sent, buttonOf, post, click, shown };
}

test("a channel sees no content, each click is its own person's, and the message ends with the outcome", async () => {
  const { s, listen, paid, people, sent, buttonOf, post, click, shown, approvalNow } = await open(() => ["channel"], {
    quorum: 2,
  });
  await expect.poll(() => sent("chat.postMessage")).toHaveLength(1);
  expect(JSON.stringify(await shown())).not.toMatch(/1200|private-note/);
  const review = buttonOf(sent("chat.postMessage")[0], "Review");
  const ballot = await click("bob", review);
  expect(JSON.parse(ballot.blocks)[1].text).toMatchObject({ type: "plain_text", text: expect.stringContaining(NOTE) });
  const approve = buttonOf(ballot, "Approve");

  people.delete("cat@acme.test");
  for (const name of ["stranger", "eve", "tom", "dan", "ann", "cat"]) {
    for (const action of [review, approve])
      expect((await click(name, action)).blocks).toMatch(/^(?!.*1200).*You (are not|cannot)/);
  }
  expect((await post("bob", approve, { secret: "another" })).status).toBe(401);
  expect((await click("bob", approve)).text).toMatch(/needs another person/);
  expect((await click("bob", approve)).text).toMatch(/already approved/);
  expect(paid).toEqual([]);

  await s.restart();
  people.set("cat@acme.test", directory().get("cat@acme.test"));
  await click("cat", approve, { url: await listen() });
  await expect.poll(shown).toMatchObject({ text: "claims: pay. Approved.", blocks: [{ type: "section" }] });
  await expect.poll(() => paid).toEqual([1200]);
  expect((await approvalNow()).view.votes.map(({ by }) => by)).toEqual(["bob", "cat"]);
  expect(sent("chat.postMessage")).toHaveLength(1);
});

test("only people who may decide get a direct message, which loses its buttons when a fact invalidates it", async () => {
  const { s, paid, sent, buttonOf, click, shown } = await open(() => NAMES);
  await expect.poll(() => sent("users.info")).toHaveLength(NAMES.length);
  await expect
    .poll(() =>
      sent("chat.postMessage")
        .map(({ channel }) => channel)
        .sort(),
    )
    .toEqual([ids.bob, ids.cat].sort());
  const [direct] = sent("chat.postMessage");
  await s.as("clerk").send({ type: "withdrawn" });
  await expect.poll(async () => (await shown(direct.answer.channel)).text).toMatch(/No longer valid/);
  expect((await click("bob", buttonOf(direct, "Approve"))).text).toMatch(/It is over/);
  expect([paid, sent("chat.postMessage").length]).toEqual([[], 2]);
});
