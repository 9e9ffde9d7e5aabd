import { defineAgent, ModelError, runRecords } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { latch } from "../../support/latch.ts";
import { stage } from "../../support/stage.ts";

const ref = { agent: "a", session: "test" };
const usage = { inputTokens: 100, outputTokens: 10 };
const perToken = (price: number) => ({ input: price * 1e6, output: price * 1e6 });

async function using(model, config = {}) {
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", ...config }));
  const user = s.as("user");
  await user.start();
  /** What a watcher in this role has on screen of the texts that are still provisional. */
  async function screen(role = "user") {
    const shown = new Map<string, string>();
    const frame = ({ type, stream, text }) => {
      if (type === "token") shown.set(stream, (shown.get(stream) ?? "") + text);
      if (type === "reset") shown.delete(stream);
    };
    await s.runtime.watch(s.as(role).caller, ref, { frame, end() {} });
    return () => [...shown.values()];
  }
  return { s, user, screen };
}

test("a watcher loses the failed model's half sentence, and the record names and prices the model that answered", async () => {
  const [broke, held] = [latch(), latch()];
  const failing = async (_, { onToken }) => {
    onToken("We close at nine");
    await broke.pass();
    return new ModelError("transient", "Down.");
  };
  const answering = async (_, { onToken }) => {
    onToken("Five");
    await held.pass();
    return { text: "Five.", usage };
  };
  const { s, user, screen } = await using([
    scriptedModel(failing, { name: "first", price: perToken(1) }),
    scriptedModel(answering, { name: "second", price: perToken(3) }),
  ]);
  const shown = await screen();

  await user.send({ type: "message", data: { text: "When?" } });
  await expect.poll(shown).toEqual(["We close at nine"]);
  broke.open();
  await expect.poll(shown).toEqual(["Five"]);
  held.open();

  const records = async () => (await runRecords(s.runtime, s.as("operator").caller, "a")).runs;
  await expect.poll(records).toMatchObject([{ model: "second", cost: 330, turns: 1 }]);
});

test("a budget is charged at the price of the model that answered", async () => {
  const first = scriptedModel(() => new ModelError("rejected", "No key.", { reason: "key" }), {
    name: "first",
    price: perToken(0),
  });
  const second = scriptedModel(() => "Hello.", { name: "second", price: perToken(1), maxOutputTokens: 1_000 });
  const { user } = await using([first, second], { budget: { perRun: { money: 10 } } });

  expect((await user.say("Hello.")).state).toBe("paused");
  expect([first.requests.length, second.requests.length]).toEqual([1, 0]);
});

test("a fallback with a smaller window is sent a context that fits it", async () => {
  let down = false;
  const first = scriptedModel(() => (down ? new ModelError("transient", "Down.") : "Ok."), { name: "large" });
  const second = scriptedModel(() => "Short.", { name: "small", contextWindow: 1_000 });
  const { user } = await using([first, second]);
  for (let n = 0; n < 5; n++) await user.say("word ".repeat(300));
  down = true;

  expect((await user.say("And?")).items.at(-1)?.view.text).toBe("Short.");
  expect(second.requests.at(-1)?.messages[0]?.text).toMatch(/^<summary>/);
});

test("thinking streams to the roles that are named, and to nobody else", async () => {
  const held = latch();
  const generate = async (_, { onToken, onReasoning }) => {
    onReasoning("Hmm.");
    onToken("Yes.");
    await held.pass();
    return { text: "Yes." };
  };
  const roles = { user: { sessions: "own", chat: true }, lead: { sessions: "all", chat: true } };
  const { user, screen } = await using(
    { name: "m", generate },
    { roles, reasoningVisibleTo: ["lead"], budget: { perRun: { turns: 5 } } },
  );
  const [users, leads] = [await screen(), await screen("lead")];

  await user.send({ type: "message", data: { text: "Well?" } });

  await expect.poll(leads).toEqual(["Hmm.", "Yes."]);
  await expect.poll(users).toEqual(["Yes."]);
  held.open();
});
