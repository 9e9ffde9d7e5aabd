import { Webhook } from "standardwebhooks";
import { defineAgent, downloadArtifact, type Guardrail, receiveWebhook, uploadArtifact, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, never } from "../../support/latch.ts";
import { lastText } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const CARD = "4111111111111111";
const ref = { agent: "a", session: "test" };
const cards: Guardrail = async (text) => ({ rewrite: text.replace(/\d{16}/g, "[card]") });
const rude: Guardrail = (text) => (text.includes("idiot") ? { block: "Please keep it polite." } : undefined);

async function guarded(script, config) {
  const model = scriptedModel(script);
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", ...config }));
  const user = s.as("user");
  const frames: unknown[] = [];
  const watch = () => s.runtime.watch(user.caller, ref, { frame: (frame) => frames.push(frame), end() {} });
  /** All that is stored of the session, streamed from it or sent to its model. */
  const everything = async (session = "test") =>
    JSON.stringify([await s.runtime.admin.dump({ tenant: "default", agent: "a", session }), frames, model.requests]);
  return { s, model, user, frames, watch, everything };
}

test("a number that an input check redacts is in no record, stream or request, however a person sent it", async () => {
  const ask = { calls: [{ name: "ask_person", input: { question: "Which card?" } }] };
  const { s, model, user, watch, everything } = await guarded([ask, "Thanks."], {
    input: z.object({ notes: z.array(z.string()) }),
    questions: true,
    guardrails: { input: [rude, cards] },
  });
  await user.start({ notes: [`Pays with ${CARD}.`] });
  await watch();
  const file = await uploadArtifact(s.runtime, user.caller, ref, `Card: ${CARD}`, {
    name: `${CARD}.txt`,
    mediaType: "text/plain",
  });
  await user.ask({ type: "message", data: { text: `Charge ${CARD}.`, files: [file.id] } });
  await user.ask({ type: "answer", item: (await user.item("question")).id, data: { value: CARD } });

  expect(lastText(model)).toContain("[card]");
  expect(String((await downloadArtifact(s.runtime, user.caller, ref, file.id)).bytes)).toBe("Card: [card]");
  expect(await everything()).toContain("Charge [card].");
  expect(await everything()).not.toContain(CARD);
});

test("a trigger's payload is checked too", async () => {
  const secret = `whsec_${btoa("a-secret-for-this-one-test")}`;
  const triggers = { mail: webhook({ secret, instruction: "Read it." }) };
  const { s, model, everything } = await guarded(["Read."], { triggers, guardrails: { input: [cards] } });
  const [body, now] = [JSON.stringify({ card: CARD }), new Date()];
  const headers = {
    "webhook-id": "1",
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign("1", now, body),
  };
  const { session } = await receiveWebhook(s.runtime, {
    agent: "a",
    trigger: "mail",
    headers: new Headers(headers),
    body: Buffer.from(body),
  });
  await expect.poll(() => model.requests.length).toBe(1);
  expect(await everything(session)).toContain("[card]");
  expect(await everything(session)).not.toContain(CARD);
});

test.each([
  ["blocks", rude, { code: "invalid_event", message: "Please keep it polite." }],
  ["throws", () => Promise.reject(new Error("idiot")), { code: "unavailable" }],
  ["answers false", () => false, { code: "unavailable" }],
  ["never answers", never, { code: "unavailable" }],
])("when an input check %s, the message is refused and leaves no trace", async (_, check, problem) => {
  const { user, everything } = await guarded([], {
    guardrails: { input: [check], timeout: check === never ? 20 : "1m" },
  });
  await user.start();
  await expect(user.say("You idiot.")).rejects.toMatchObject(problem);
  expect(await everything()).not.toContain("idiot");
});

test("a sender's messages keep their order when the first takes longer to check", async () => {
  const [slow, quick] = [latch(), latch()];
  quick.open();
  const check: Guardrail = (text) => (text === "first" ? slow : quick).pass();
  const { user } = await guarded(() => "Ok.", { guardrails: { input: [check] } });
  const sent = ["first", "second"].map((text) => user.send({ type: "message", data: { text } }));
  await Promise.all([slow.reached, quick.reached]);
  slow.open();
  const [first, second] = await Promise.all(sent);
  expect(first?.seq).toBeLessThan(second?.seq ?? 0);
});

test("a reply is rewritten before anyone sees it, and its thinking goes with what was taken out", async () => {
  const leak = { text: `It is ${CARD}.`, reasoning: `Say ${CARD}.`, opaque: { thought: CARD } };
  const thinks = { text: "I cannot say.", reasoning: `Not ${CARD}.`, opaque: { thought: CARD } };
  const { user, frames, watch, everything } = await guarded([leak, thinks], {
    reasoningVisibleTo: ["user"],
    guardrails: { output: [cards] },
  });
  await user.start();
  await watch();
  await user.say("Which card?");
  await user.say("Again?");

  expect((await user.items("message")).map(({ view }) => view.text)).toEqual([
    "Which card?",
    "It is [card].",
    "Again?",
    "I cannot say.",
  ]);
  expect(frames).not.toContainEqual(expect.objectContaining({ type: "token" }));
  expect(await everything()).not.toContain(CARD);
});

test("a task's result is checked, and a blocked reply is replaced whole and makes none of its calls", async () => {
  const finish = (summary: string) => ({ name: "finish", input: { summary } });
  const { user, everything } = await guarded(
    [{ text: "You idiot.", calls: [finish("No.")] }, { calls: [finish(`Card ${CARD}`)] }],
    {
      result: z.object({ summary: z.string() }),
      guardrails: { output: [rude, cards] },
    },
  );
  expect((await user.say("Go.")).items.at(-1)?.view.text).toBe("Please keep it polite.");
  expect((await user.say("Go on.")).view.result).toEqual({ summary: "Card [card]" });
  expect(await everything()).not.toMatch(new RegExp(`${CARD}|idiot`));
});

test("a misspelt or misshapen option is refused", () => {
  const define = (guardrails) => () =>
    defineAgent({ name: "a", model: scriptedModel([]), instructions: "", guardrails });
  expect(define({ inputs: [cards] })).toThrow("Did you mean `input`?");
  expect(define({ output: cards })).toThrow("a list of functions");
});
