import { CloudEvent, HTTP } from "cloudevents";
import Stripe from "stripe";
import { Webhook } from "svix";
import { defineAgent, serve, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { BOARD, callerAt, secret, startApi } from "../server/api.ts";
import { stage } from "../support/stage.ts";

const KEY = `whsec_${btoa("the secret of this endpoint")}`;

async function open(scheme) {
  const model = scriptedModel(() => "Noted.");
  const triggers = {
    hook: webhook({ scheme, secret: [`whsec_${btoa("an older secret")}`, KEY], instruction: "Look." }),
  };
  const s = await stage(defineAgent({ name: "desk", model, instructions: "Help.", triggers }));
  const server = await serve(s.runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const post = (body, headers) => callerAt(server.url).call("POST", "/v1/webhooks/desk/hook", body, headers);
  const shown = () => model.requests.map(({ messages }) => messages.map(({ text }) => text).join());
  return { post, shown, now: s.runtime.clock.now() };
}

test.for([
  [
    "stripe",
    (payload, atMs, key) => ({
      "stripe-signature": Stripe.webhooks.generateTestHeaderString({
        payload,
        secret: key,
        timestamp: Math.floor(atMs / 1000),
      }),
    }),
  ],
  [
    "svix",
    (payload, atMs, key) => ({
      "svix-id": "msg_1",
      "svix-timestamp": String(Math.floor(atMs / 1000)),
      "svix-signature": new Webhook(key).sign("msg_1", new Date(atMs), payload),
    }),
  ],
])("what %s's own library signs starts one run, and a wrong or old signature none", async ([scheme, sign]) => {
  const { post, shown, now } = await open(scheme);
  const at = scheme === "svix" ? Date.now() : now;
  const body = JSON.stringify({ id: "evt_1", type: "invoice.paid" });
  const wrong = [
    sign(body, at, `whsec_${btoa("another")}`),
    sign(`${body} `, at, KEY),
    sign(body, at - 600_000, KEY),
    {},
  ];
  for (const headers of wrong) expect((await post(body, headers)).status).toBe(401);
  const [first, again] = [await post(body, sign(body, at, KEY)), await post(body, sign(body, at + 5_000, KEY))];
  expect([first.status, again.body]).toEqual([200, first.body]);
  await expect.poll(shown).toEqual([expect.stringContaining("invoice.paid")]);
});

test("a CloudEvent starts one run in either mode, and its id counts within its source", async () => {
  const { post, shown } = await open("cloudevents");
  const event = new CloudEvent({ id: "1", source: "/shop", type: "order.placed", subject: "7", data: { total: 12 } });
  const send = ({ body, headers }, token = KEY) => post(body, { ...headers, authorization: `Bearer ${token}` });
  expect((await send(HTTP.binary(event), "another")).status).toBe(401);
  const sent = [HTTP.binary(event), HTTP.structured(event), HTTP.binary(event.cloneWith({ source: "/depot" }))];
  const sessions = [];
  for (const message of sent) sessions.push((await send(message)).body.session);
  expect([sessions[0] === sessions[1], sessions[0] === sessions[2]]).toEqual([true, false]);
  await expect.poll(shown).toEqual([expect.stringMatching(/order\.placed.*total/), expect.any(String)]);
  expect((await send({ body: "{}", headers: {} })).status).toBe(400);
});

test("a session and a topic take a CloudEvent as an event", async () => {
  const { as } = await startApi();
  const send = (role, path, { body, headers }) => as(role).send(path, body, headers);
  const pin = new CloudEvent({ id: "1", source: "/shop", type: "pin", data: { text: "a" } });
  const bytes = pin.cloneWith({ id: "2", datacontenttype: "application/json", data: Buffer.from('{"text":"b"}') });
  for (const message of [
    HTTP.binary(pin),
    HTTP.structured(pin),
    HTTP.binary(pin.cloneWith({ source: "/depot" })),
    HTTP.structured(bytes),
  ])
    expect((await send("guest", BOARD, message)).status).toBe(200);
  expect((await as("guest").get(BOARD)).body.items.map(({ view }) => view.text)).toEqual(["a", "a", "b"]);
  const hide = HTTP.binary(new CloudEvent({ source: "/desk", type: "hide", item: "i1" }));
  expect((await send("clerk", BOARD, hide)).status).toBe(200);

  await as("customer").call("PUT", "/v1/agents/orders/sessions/o", { input: { orderId: "7" } });
  const shipped = HTTP.binary(new CloudEvent({ source: "/post", type: "shipped", data: { by: "van" } }));
  expect((await send("shop", "/v1/topics/order:7", shipped)).body).toEqual({ delivered: 1 });
});
