import { defineAgent, type ModelRequest, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { never } from "../../support/latch.ts";
import { lastRequest, lastText, obedient, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const filler = (n: number, chars = 900) => `note ${n} ${"x".repeat(chars)}`;
const shown = ({ messages }: ModelRequest) => messages.map(({ text }) => text).join("\n");

/** An agent whose summaries leave everything out. `acting` has only the requests that are not for a summary. */
async function forgetful(contextWindow: number) {
  const acting = obedient();
  const model = scriptedModel(
    async (request, call) => {
      if (request.instructions.startsWith("Summarise")) return "Nothing of note.";
      const { text, toolCalls } = await acting.generate(request, call);
      return request.messages.at(-1)?.text.includes(">hang<") ? never() : { text, calls: toolCalls };
    },
    { contextWindow },
  );
  const input = z.object({ to: z.string() });
  const s = await stage(
    defineAgent({
      name: "a",
      model,
      instructions: "Help.",
      roles: { user: { sessions: "all", chat: true }, bank: { sessions: "all" } },
      events: { chargedBack: { from: ["bank"], data: z.unknown() }, ping: { from: ["bank"], data: z.unknown() } },
      tools: {
        pay: tool({ description: "Pay.", input, run: ({ to }) => ({ receipt: `R-${to}` }) }),
        wire: tool({ description: "Wire.", input, approval: { from: ["user"] }, run: ({ to }) => `Wired as W-${to}.` }),
        look: tool({ description: "Look.", input, effect: "read", run: () => "looked" }),
      },
    }),
  );
  const user = s.as("user");
  const chatter = async () => {
    for (let n = 0; n < 4; n++) await user.say(filler(n, contextWindow));
  };
  return { s, acting, user, bank: s.as("bank"), chatter };
}

test("a fact that the model has not seen stays word for word, while the long messages after it are shortened", async () => {
  const { acting, user, bank, chatter } = await forgetful(4_000);
  await chatter();
  await user.send({ type: "pause" });
  const reason = "z".repeat(2_000);
  await bank.send({ type: "chargedBack", data: { reason } });
  for (const n of [1, 2]) await user.send({ type: "message", data: { text: filler(n, 9_000) } });
  const before = acting.requests.length;

  expect((await user.ask({ type: "resume" })).state).toBe("idle");

  expect(acting.requests[before]?.messages.map(({ text }) => text)).toContainEqual(
    expect.stringMatching(new RegExp(`^<event type="chargedBack".*${reason}`)),
  );
});

test("of a backlog that is larger than the window, the model still sees the latest fact of every type", async () => {
  const { acting, user, bank } = await forgetful(2_000);
  await user.say("hello");
  await user.send({ type: "pause" });
  await bank.send({ type: "chargedBack", data: { order: 42 } });
  for (let n = 0; n < 60; n++) await bank.send({ type: "ping", data: filler(n, 200) });

  expect((await user.ask({ type: "resume" })).state).toBe("idle");

  expect(shown(acting.requests[1] as ModelRequest)).toMatch(/type="chargedBack".*\{"order":42\}/);
  expect(shown(acting.requests[1] as ModelRequest)).toMatch(/\d+ earlier ones of "ping" are only in the summary/);
});

test("completed actions keep their ids and outcomes through several compactions and a restart, and reads do not", async () => {
  const { s, acting, user, chatter } = await forgetful(4_000);
  await user.say('call pay {"to":"ACME"}');
  await user.say('call look {"to":"ACME"}');
  await user.say('call wire {"to":"Initech"}');
  await chatter();
  await user.ask({ type: "approve", item: (await user.item("approval")).id });
  await s.restart();
  await chatter();
  await chatter();

  const [pay, , wire] = await user.items("toolCall");
  expect(shown(lastRequest(acting)).match(/^- i\d+, .*?(?=<\/summary>|$)/gm)).toEqual([
    `- ${pay?.id}, pay {"to":"ACME"}, succeeded: {"receipt":"R-ACME"}`,
    `- ${wire?.id}, wire {"to":"Initech"}, succeeded: Wired as W-Initech.`,
  ]);
  expect(toolNames(acting)).not.toContain("earlier_actions");
});

test("with more actions than the context can list, the model is told how many and can search them", async () => {
  const { acting, user, chatter } = await forgetful(2_000);
  for (let n = 0; n < 40; n++) await user.say(`call pay {"to":"payee-${n}-"}`);
  await chatter();
  const summary = lastRequest(acting).messages[0]?.text ?? "";
  const omitted = Number(/(\d+) earlier ones are not listed/.exec(summary)?.[1]);
  expect(omitted + (summary.match(/^- i\d+, pay/gm)?.length ?? 0)).toBe(40);
  expect(toolNames(acting)).toContain("earlier_actions");

  await user.say('call earlier_actions {"contains":"payee-0-"}');

  expect(lastText(acting)).toMatch(/^- i\d+, pay \{"to":"payee-0-"\}, succeeded: \{"receipt":"R-payee-0-"\}$/);
});

test("a fact that came before somebody withdrew a request is still unseen at the next person's turn", async () => {
  const { s, acting, user, bank, chatter } = await forgetful(4_000);
  await chatter();
  await user.send({ type: "message", data: { text: "hang" } });
  await expect.poll(() => lastText(acting)).toContain("hang");
  await bank.send({ type: "chargedBack", data: 42 });
  await user.ask({ type: "cancel" });

  await s.as("user", { sub: "mia" }).say(filler(9, 12_000));

  expect(shown(lastRequest(acting))).toMatch(/type="chargedBack"[\s\S]*withdrawn/);
});
