import { createBrowserReceiver, createInspector } from "@statelyai/inspect";
import { createParser } from "eventsource-parser";
import { expect, onTestFinished, test } from "vitest";
import { createMachine } from "xstate";
import { BOARD, pin, REFUNDS, say, startApi, tokenFor } from "../api.ts";

/** The events as the library's own receiver, which the inspector's page is built on, lets them through. */
async function follow(url: string, roles: string) {
  const leaving = new AbortController();
  onTestFinished(() => leaving.abort());
  const response = await fetch(url, {
    headers: { authorization: `Bearer ${await tokenFor(roles)}` },
    signal: leaving.signal,
  });
  const [window, events] = [new EventTarget(), []];
  createBrowserReceiver({ window }).subscribe((event) => events.push(event));
  const parser = createParser({
    onEvent: ({ data }) => window.dispatchEvent(new MessageEvent("message", { data: JSON.parse(data) })),
  });
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => parser.feed(text) }))
    .catch(() => {});
  return events;
}

/** The fields of each type of event, as the library itself sends them. */
function fieldsByType() {
  const fields = {};
  const inspector = createInspector({ send: (event) => Object.assign(fields, { [event.type]: Object.keys(event) }) });
  inspector.actor("a");
  inspector.event("a", "e");
  inspector.snapshot("a", {});
  return fields;
}

test("an operator follows actors, events and snapshots in the library's form, with no data", async () => {
  const { as, url } = await startApi({ script: ["A private answer.", "Another."] });
  await as("customer").call("POST", `${REFUNDS}/events?wait=settled`, say("A private question."));
  const events = await follow(`${url}${REFUNDS}/inspect`, "operator");
  await as("customer").send(REFUNDS, say("More, in private."));
  const states = () =>
    events
      .filter((event) => event.type === "@xstate.snapshot" && event.sessionId === event.rootId)
      .map(({ snapshot }) => snapshot.value);
  await expect.poll(states).toEqual(["thinking", "idle", "thinking", "idle"]);

  const [fields, machines] = [fieldsByType(), new Map()];
  for (const event of events) {
    expect(Object.keys({ sourceId: 0, parentId: 0, ...event })).toEqual(expect.arrayContaining(fields[event.type]));
    if (event.type === "@xstate.actor") machines.set(event.sessionId, createMachine(JSON.parse(event.definition)));
    expect(machines.has(event.sessionId) && machines.has(event.parentId ?? event.rootId)).toBe(true);
    if (event.snapshot?.value) machines.get(event.sessionId).resolveState({ value: event.snapshot.value, context: {} });
  }
  expect(events.map(({ name }) => name)).toEqual(expect.arrayContaining(["refunds", "message i1"]));
  expect(JSON.stringify(events)).not.toContain("private");
});

test("data is sent only when it is asked for, only to an auditor, and on record", async () => {
  const { as, url } = await startApi();
  await as("guest").send(BOARD, pin("text", "the price"));
  expect((await as("operator").get(`${BOARD}/inspect?data=true`)).status).toBe(403);
  expect((await as("clerk").get(`${BOARD}/inspect`)).status).toBe(403);
  expect((await as("operator").get(`${BOARD}-none/inspect`)).status).toBe(404);
  const bare = await follow(`${url}${BOARD}/inspect`, "operator+auditor+clerk");
  const full = await follow(`${url}${BOARD}/inspect?data=true`, "operator+auditor");
  await expect.poll(() => JSON.stringify(full)).toContain("the price");
  await expect.poll(() => JSON.stringify(bare)).toContain("audit.read");
  expect(JSON.stringify(bare)).not.toContain("the price");
  const { entries } = (await as("operator").get(`${BOARD}/journal`)).body;
  expect(entries.filter(({ event }) => event.type === "audit.read")).toMatchObject([
    { event: { sender: { sub: "operator+auditor" } } },
  ]);
});

test("each exported machine is a config that XState accepts, with the states and events of its source", async () => {
  const { as, stage } = await startApi();
  const { machines } = (await as("operator").get("/v1/agents/refunds/machines")).body;
  expect(Object.keys(machines)).toEqual(expect.arrayContaining(["session", "toolCall", "approval"]));
  for (const [kind, config] of Object.entries(machines)) {
    const [{ source }, imported] = [
      stage.runtime.definitions.get("refunds").kinds.get(kind).chart,
      createMachine(config),
    ];
    expect([[...imported.idMap.keys()], imported.events]).toEqual([[...source.idMap.keys()], source.events]);
  }
  expect(machines.approval.states.pending.on["*"]).toMatchObject({
    guard: { type: "isFact" },
    actions: { type: "assign" },
  });
});
