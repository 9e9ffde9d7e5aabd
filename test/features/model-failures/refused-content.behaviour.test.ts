import { defineAgent, lessonsOf, ModelError, type ModelRequest, tool, uploadArtifact } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { pngOf } from "../../support/images.ts";
import { lastRequest, lastText, mcpServer, obedient, said, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const ref = { agent: "a", session: "test" };
const KINDS = { too_long: "too_long", outage: "transient" } as const;
const hasPoison = (request: ModelRequest) => JSON.stringify(request).includes("POISON");
const filesOf = ({ messages }: ModelRequest) =>
  messages.flatMap((message) => ("files" in message && message.files) || []);

/** `taken` has the requests that the provider did not refuse, and `model` has them all. */
async function refusing(
  refuses: (request: ModelRequest) => boolean,
  reason: "content" | "request" | "too_long" | "outage",
  config = {},
) {
  const taken = obedient();
  const model = scriptedModel(async (request, call) => {
    if (refuses(request))
      return new ModelError(KINDS[reason] ?? "rejected", "Refused.", { reason, retryAfterMs: 6_000 });
    const { text, toolCalls } = await taken.generate(request, call);
    return { text, calls: toolCalls };
  });
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", ...config }));
  const user = s.as("user");
  const attach = async (...names: string[]) => {
    const files = [];
    for (const [n, name] of names.entries())
      files.push((await uploadArtifact(s.runtime, user.caller, ref, pngOf(n), { name, mediaType: "image/png" })).id);
    return user.ask({ type: "message", data: { text: "See these.", files } });
  };
  return { s, model, taken, user, attach };
}

test("of several files only the refused one is left out, with a word to both, and it is never sent again", async () => {
  const { s, model, taken, user, attach } = await refusing(
    (request) => filesOf(request).some(({ name }) => name === "torn.png"),
    "request",
  );

  expect((await attach("a.png", "torn.png", "b.png")).state).toBe("idle");
  expect(lastText(taken)).toContain("1 of the files above are not attached");
  expect((await user.item("leftOut")).view.text).toBe(
    "The model's provider refused a file, so the agent goes on without it.",
  );
  await s.restart();
  const before = model.requests.length;
  await user.say("And now?");

  expect(model.requests).toHaveLength(before + 1);
  expect(filesOf(lastRequest(model)).map(({ name }) => name)).toEqual(["a.png", "b.png"]);
});

test("when a provider takes only so many files, the older ones give way", async () => {
  const { taken, attach } = await refusing((request) => filesOf(request).length > 2, "request");
  expect((await attach("a.png", "b.png", "c.png", "d.png")).state).toBe("idle");
  expect(filesOf(lastRequest(taken)).map(({ name }) => name)).toEqual(["c.png", "d.png"]);
});

test("a refused result is left out, and its call is not made again", async () => {
  let runs = 0;
  const fetchIt = tool({ description: "Fetch.", input: z.object({}), run: () => `POISON ${++runs}` });
  const { taken, user } = await refusing(hasPoison, "content", { tools: { fetchIt } });

  expect((await user.say("call fetchIt")).state).toBe("idle");

  expect(lastRequest(taken).messages.map(({ text }) => text.includes("Left out"))).toEqual([false, false, true]);
  expect(runs).toBe(1);
});

test("a refusal that gives no cause fails the run once, and the next message is answered with the event's type still shown", async () => {
  const events = { flagged: { from: ["user"], data: z.string() } };
  const { taken, user } = await refusing(hasPoison, "request", { events });
  await user.say("Hello.");

  expect((await user.ask({ type: "flagged", data: "POISON" })).state).toBe("failed");
  expect((await user.say("Still there?")).state).toBe("idle");

  expect(lastRequest(taken).messages[2]?.text).toMatch(/^<event type="flagged"[^>]*>\[Left out.*<\/event>$/);
});

test("a refused lesson and a refused MCP tool cost only themselves", async () => {
  const { url } = await mcpServer((server) => {
    server.registerTool("bad", { description: "POISON" }, () => said(""));
    server.registerTool("good", {}, () => said(""));
  });
  const mcp = { s: { url, listTimeout: "30s", tools: { "*": {} } } };
  const { s, taken, user } = await refusing(hasPoison, "content", { lessons: true, mcp });
  for (const text of ["Tea must be POISON.", "Tea must be green."])
    await lessonsOf(s.runtime, user.caller, "a").add(text);

  expect((await user.say("Tea, please.")).state).toBe("idle");

  expect(lastRequest(taken).instructions).toMatch(/^Help\.[\s\S]*Tea must be green/);
  expect(toolNames(taken).filter((name) => name.startsWith("s__"))).toEqual(["s__good"]);
});

test("an overflow in words that nobody knows is compacted, and nothing is called refused", async () => {
  const { taken, user } = await refusing((request) => JSON.stringify(request.messages).length > 8_000, "request");
  for (let n = 0; n < 8; n++) expect((await user.say(`${n} ${"note ".repeat(300)}`)).state).toBe("idle");

  expect(lastRequest(taken).messages[0]?.text).toMatch(/^<summary>/);
  expect(await user.items("leftOut")).toEqual([]);
});

test("a refusal that is about the agent's own instructions leaves nothing out, and fails visibly", async () => {
  const { model, user } = await refusing(hasPoison, "content", { instructions: "POISON" });
  expect((await user.say("Hello.")).view.error).toMatchObject({ code: "rejected" });
  expect([model.requests.length, await user.items("leftOut")]).toEqual([2, []]);
});

test("a file that is too large for the model by itself is left out, and its neighbour is not", async () => {
  const { taken, attach } = await refusing(
    (request) => filesOf(request).some(({ name }) => name === "huge.png"),
    "too_long",
  );
  expect((await attach("huge.png", "small.png")).state).toBe("idle");
  expect(filesOf(lastRequest(taken)).map(({ name }) => name)).toEqual(["small.png"]);
});

test("a file that makes the provider fail as if it were down is found while the run waits", async () => {
  const { s, user, attach } = await refusing((request) => filesOf(request).length > 0, "outage");
  expect((await attach("torn.png")).state).toBe("waiting");
  await expect.poll(() => s.advance("30s").then(async () => (await user.view()).state)).toBe("idle");
  expect(await user.items("leftOut")).toHaveLength(1);
});

test("a real outage leaves no file out", async () => {
  let down = true;
  const { s, taken, user, attach } = await refusing(() => down, "outage");
  await attach("fine.png");
  for (let n = 0; n < 10; n++) await s.advance("1m");
  down = false;
  await expect.poll(() => s.advance("30s").then(async () => (await user.view()).state)).toBe("idle");
  expect([filesOf(lastRequest(taken)).length, await user.items("leftOut")]).toEqual([1, []]);
});

test("after an event has been left out unread, the run takes no action until a person has written again", async () => {
  let paid = 0;
  const model = scriptedModel((request) => {
    if (hasPoison(request)) return new ModelError("rejected", "Refused.", { reason: "content" });
    return request.messages.at(-1)?.role === "user" ? { calls: [{ name: "pay" }] } : "Done.";
  });
  const pay = tool({ description: "Pay.", input: z.object({}), run: () => ++paid });
  const events = { changed: { from: ["user"], data: z.string() } };
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", events, tools: { pay } }));
  const user = s.as("user");

  await user.ask({ type: "changed", data: "POISON" });
  expect([paid, lastText(model)]).toEqual([0, expect.stringContaining("Take no action")]);
  expect((await user.item("leftOut")).view.text).toContain("takes no further action");

  await user.say("I have read it. Pay.");
  expect(paid).toBe(1);
});
