import fc from "fast-check";
import { expect, test } from "vitest";
import { ModelError } from "../../../src/agent/models/model.ts";
import { chatApi } from "../../../src/agent/models/openai-chat.ts";
import { checkedReply } from "../../../src/agent/models/reply.ts";
import { ask, delta, failure, following, fragment, hello, served } from "./conversation.ts";

const _ = undefined;
const stop = delta({}, "stop");
const pairs = (reply) => reply.toolCalls.map((call) => [call.name, call.arguments]);

function parse(events, request = hello) {
  const reader = chatApi.reader({ onToken() {} });
  for (const event of events) reader.read(event);
  return checkedReply(reader.draft(), request, "test");
}

test.each([
  [
    "share index 0",
    [
      [0, "a", "f", '{"n"'],
      [0, _, _, ":1}"],
      [0, "b", "f", '{"n"'],
      [0, _, _, ":2}"],
    ],
  ],
  [
    "have no index",
    [
      [_, "a", "f", '{"n"'],
      [_, _, _, ":1}"],
      [_, "b", "f", '{"n":2}'],
    ],
  ],
  [
    "have no index and no id",
    [
      [_, _, "f", '{"n":1}'],
      [_, _, "f", '{"n":2}'],
    ],
  ],
  [
    "interleave",
    [
      [0, "a", "f", '{"n"'],
      [1, "b", "f", '{"n"'],
      [0, _, _, ":1}"],
      [1, _, _, ":2}"],
    ],
  ],
  [
    "interleave under one index",
    [
      [0, "a", "f", '{"n"'],
      [0, "b", "f", '{"n"'],
      [0, "a", _, ":1}"],
      [0, "b", _, ":2}"],
    ],
  ],
  [
    "share an id",
    [
      [0, "a", "f", '{"n":1}'],
      [1, "a", "f", '{"n":2}'],
    ],
  ],
  [
    "change id at each fragment",
    [
      [0, "a", "f", '{"n"'],
      [0, "b", _, ":1}"],
      [1, "c", "f", '{"n":2}'],
    ],
  ],
  [
    "repeat their heading",
    [
      [0, "a", "f", '{"n"'],
      [0, "a", "f", ":1}"],
      [0, "a", "f", ""],
      [1, "b", "f", '{"n":2}'],
    ],
  ],
  [
    "give arguments as objects",
    [
      [0, "a", "f", { n: 1 }],
      [0, "b", "f", { n: 2 }],
    ],
  ],
])("calls that %s are told apart", (_title, fragments) => {
  const reply = parse([...fragments.map((parts) => fragment(...parts)), stop]);
  expect(pairs(reply)).toEqual([
    ["f", '{"n":1}'],
    ["f", '{"n":2}'],
  ]);
  expect(new Set(reply.toolCalls.map(({ id }) => id).filter(Boolean)).size).toBe(2);
});

test("arguments that could belong to either of two calls fail the reply", () => {
  const events = [fragment(0, "a", "f", ""), fragment(0, "b", "g", ""), fragment(0, _, _, '{"n":1}'), stop];
  expect(() => parse(events)).toThrow("cannot be told apart");
});

test("an id from an earlier turn is replaced", () => {
  const events = [fragment(0, "call_0", "f", ""), stop];
  const first = parse(events);
  expect(first.toolCalls).toEqual([{ id: "call_0", name: "f", arguments: "{}" }]);
  expect(parse(events, following(first)).toolCalls[0].id).toMatch(/^[A-Za-z0-9]{9}$/);
});

const input = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 }).map((v) => JSON.stringify(v));

test("whatever a server does with indexes, ids and names, calls are parsed right or the reply fails", () => {
  const call = fc.record({ name: fc.constantFrom("f", "g"), json: input, step: fc.integer({ min: 1, max: 12 }) });
  const habits = fc.record({
    index: fc.constantFrom("own", "zero", "none"),
    id: fc.constantFrom("first", "every", "none", "same"),
    repeatName: fc.boolean(),
    picks: fc.option(fc.array(fc.nat(), { minLength: 1 })),
  });
  const property = fc.property(fc.array(call, { minLength: 1, maxLength: 4 }), habits, (calls, habit) => {
    const queues = calls.map(({ name, json, step }, n) => {
      const index = { own: n, zero: 0, none: _ }[habit.index];
      const pieces = ["", ...json.match(new RegExp(`.{1,${step}}`, "gs"))];
      return pieces.map((piece, at) => {
        const id = { first: at ? _ : `c${n}`, every: `c${n}`, none: _, same: "c" }[habit.id];
        return fragment(index, id, at && !habit.repeatName ? _ : name, piece);
      });
    });
    // Fragments with nothing at all to tell their calls apart can only come in order.
    const labelled = habit.index === "own" || habit.id === "every";
    const picks = labelled || (habit.id === "first" && !habit.repeatName) ? habit.picks : null;
    const events = [];
    for (let open = queues; open.length > 0; open = open.filter((queue) => queue.length > 0)) {
      events.push(open[(picks?.[events.length % picks.length] ?? 0) % open.length].shift());
    }
    let reply: ReturnType<typeof parse>;
    try {
      reply = parse([...events, stop]);
    } catch (error) {
      expect(error).toBeInstanceOf(ModelError);
      expect(picks && !labelled).toBe(true);
      return;
    }
    expect(pairs(reply).sort()).toEqual(calls.map(({ name, json }) => [name, json]).sort());
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("arguments cut at any point fail the reply, even when the server calls it complete", () => {
  const property = fc.property(input, fc.nat(), (json, cut) => {
    const events = [fragment(0, "a", "f", json.slice(0, 1 + (cut % (json.length - 1)))), delta({}, "tool_calls")];
    expect(() => parse(events)).toThrow("cut off");
  });
  fc.assert(property, { seed: 2, numRuns: 2000 });
});

test("a stream split at any byte, with a BOM, comments and either line ending, gives the same text", async () => {
  let chunks = [];
  const { model } = await served(() => ({ chunks, tokenDelayMs: 1 }));
  const tokens = fc.array(fc.string({ unit: "grapheme" }), { maxLength: 5 }).map((words) => [...words, "."]);
  const property = fc.asyncProperty(
    tokens,
    fc.constantFrom("\n", "\r\n"),
    fc.array(fc.nat()),
    async (words, eol, at) => {
      const events = [...words.map((content) => delta({ content })), stop];
      const bytes = Buffer.from(
        `\uFEFF${events.map((e) => `data: ${JSON.stringify(e)}${eol}${eol}: ping${eol}`).join("")}`,
      );
      const cuts = [0, ...at.map((cut) => cut % bytes.length).sort((a, b) => a - b)];
      chunks = cuts.map((cut, n) => bytes.subarray(cut, cuts[n + 1]));
      expect((await ask(model)).text).toBe(words.join(""));
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 60 });
});

test("reasoning content, details and signatures from compatible servers go back on their message", async () => {
  const signature = { google: { thought_signature: "c2ln" } };
  const chunks = [
    delta({ reasoning_content: "Let me ", reasoning_details: [{ type: "reasoning.text", index: 0, text: "Let me " }] }),
    delta({ reasoning_content: "see.", reasoning_details: [{ type: "reasoning.text", index: 0, text: "see." }] }),
    delta({ reasoning_details: [{ type: "reasoning.text", index: 0, signature: "s" }] }),
    delta({ tool_calls: [{ index: 0, function: { name: "lookup", arguments: "{}" }, extra_content: signature }] }),
    stop,
  ];
  const { model, provider } = await served([{ chunks }, "ok"]);
  const reply = await ask(model);
  await ask(model, following(reply));
  expect(reply.reasoning).toBe("Let me see.");
  expect(provider.requests[1].body.messages[2]).toMatchObject({
    reasoning_content: "Let me see.",
    reasoning_details: [{ type: "reasoning.text", index: 0, text: "Let me see.", signature: "s" }],
    tool_calls: [{ extra_content: signature }],
  });
});

const thought = (id, encrypted_content = btoa(JSON.stringify({ id }))) => ({
  type: "reasoning",
  id,
  summary: [],
  encrypted_content,
});
const said = {
  type: "message",
  id: "m1",
  role: "assistant",
  status: "completed",
  phase: "commentary",
  content: [{ type: "output_text", text: "Hi.", annotations: [] }],
};
const called = (id) => ({ type: "function_call", id: `fc_${id}`, call_id: id, name: "lookup", arguments: "{}" });
const completed = (output) => ({ type: "response.completed", response: { output } });

test("Responses items go back in their order, however they arrived", async () => {
  const items = [thought("r1"), said, called("a"), thought("r2"), called("b")];
  const oneByOne = items.map((item, output_index) => ({ type: "response.output_item.done", output_index, item }));
  for (const chunks of [[completed(items)], [...oneByOne.toReversed(), completed([])]]) {
    const { model, provider } = await served([{ chunks }, "ok"], { api: "responses" });
    await ask(model, following(await ask(model)));
    expect(provider.requests[1].body.input.slice(1, 6)).toEqual(items);
  }
});

test.each([
  ["the provider did not hand it over", [thought("r", null), called("a")], {}],
  ["nothing followed it", [called("a"), thought("r")], {}],
  ["the message has changed since", [thought("r"), said, called("a")], { text: "" }],
])("a reasoning item is left out, with the ids tied to it, when %s", async (_title, items, change) => {
  const { model, provider } = await served([{ chunks: [completed(items)] }, "ok"], { api: "responses" });
  await ask(model, following({ ...(await ask(model)), ...change }));
  expect(provider.requests[1].body.input[1]).toEqual({ ...called("a"), id: undefined });
});

test("a Responses call that began and never ended fails the reply", async () => {
  const chunks = [{ type: "response.output_item.added", item: called("a") }, completed([])];
  const { model } = await served([{ chunks }], { api: "responses" });
  expect((await failure(ask(model))).kind).toBe("transient");
});

test("a refusal is shown as text, and a filtered reply fails", () => {
  expect(parse([delta({ refusal: "I cannot." }), stop]).text).toBe("I cannot.");
  expect(() => parse([delta({ content: "a" }, "content_filter"), stop])).toThrow("content filter");
});
