import { defineAgent, defineApp, defineItem, defineSession, type Model } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { z } from "zod";

declare const model: Model;
declare function expectType<T>(value: T): void;

const lab = defineItem({
  kind: "lab",
  data: z.object({ value: z.number() }),
  events: { flag: { from: ["nurse"], data: z.object({ why: z.string() }) }, tick: { from: [] } },
  listens: { corrected: { from: ["nurse"], data: z.object({ value: z.number() }) } },
  views: { nurse: ({ data }) => ({ value: data.value }) },
});
const ward = defineAgent({
  name: "ward",
  model,
  instructions: "Help.",
  input: z.object({ patient: z.string() }),
  roles: { nurse: { sessions: "all", chat: true } },
  events: { moved: { from: ["nurse"], data: z.object({ bed: z.number() }) } },
  items: [lab],
  state: z.object({ bed: z.number().default(0) }),
  views: { nurse: ({ state }) => ({ bed: state.bed }), operator: () => ({ bed: 0, hidden: true }) },
  result: z.object({ home: z.boolean() }),
});
const counter = defineSession({
  name: "counter",
  roles: { user: { sessions: "own" } },
  events: { up: { from: ["user"] } },
});
const app = defineApp({ agents: [ward, counter] });

const options = { url: "", token: "" };
const client = createClient<typeof app>(options);
const session = client.session("ward", "1");

await session.start({ patient: "42" });
await session.send({ type: "message", data: { text: "Hello" } });
await session.send({ type: "moved", data: { bed: 3 } });
await session.send({ type: "corrected", data: { value: 3 } });
await session.send({ type: "approve", item: "i3" });
await session.send({ type: "flag", item: "i2", data: { why: "High." } });
await session.send({ type: "addMember", data: { sub: "ann" } });
await client.session("counter", "1").start();
await client.publish("patient:42", { type: "moved", data: { bed: 3 } });
await createClient<typeof counter>(options).session("counter", "1").send({ type: "up" });
await createClient(options).session("anything", "1").send({ type: "anything", data: 1, item: "i1" });

await session.send({ type: "answer", item: "i3", data: { value: "M" } });
await session.send({ type: "confirm", item: "i3", data: { note: "Seen." } });
await session.send({ type: "addCapability", data: { name: "refund" } });
await session.send({ type: "cancel", item: "i1" });

const view = await session.view();
expectType<number | undefined>(view.view?.state?.bed);
expectType<boolean | undefined>(view.view?.result?.home);
for (const item of session.watch().state.session?.items ?? []) {
  if (item.kind === "lab") expectType<number>(item.view.value);
  if (item.kind === "message") expectType<string>(item.view.text);
  if (item.kind === "delegation") expectType<string>(item.view.session);
  if (item.kind === "question") expectType<string>(item.view.question);
  // @ts-expect-error: no such kind
  if (item.kind === "labs") continue;
  // @ts-expect-error: no such state
  if (item.kind === "approval" && item.state === "waiting") continue;
}

// @ts-expect-error: no such role
defineAgent({ name: "ward", model, instructions: "Help.", views: { nurse: () => 1 } });
// @ts-expect-error: no such agent
client.session("wards", "1");
// @ts-expect-error: no such agent
await client.sessions("wards");
// @ts-expect-error: the input is missing
await session.start();
// @ts-expect-error: the wrong input
await session.start({ patient: 42 });
// @ts-expect-error: no such event
await session.send({ type: "move", data: { bed: 3 } });
// @ts-expect-error: another agent's event
await session.send({ type: "up" });
// @ts-expect-error: the wrong payload
await session.ask({ type: "moved", data: { bed: "3" } });
// @ts-expect-error: the payload is missing
await session.send({ type: "message" });
// @ts-expect-error: an item's event names its item
await session.send({ type: "approve" });
// @ts-expect-error: a session's event names none
await session.send({ type: "pause", item: "i1" });
// @ts-expect-error: only the app's own code sends it
await session.send({ type: "tick", item: "i2" });
// @ts-expect-error: the wrong payload
await client.publish("patient:42", { type: "moved", data: {} });
// @ts-expect-error: no such state
expectType<boolean>(view.state === "sleeping");
