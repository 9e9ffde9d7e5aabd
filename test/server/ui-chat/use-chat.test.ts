import * as six from "ai";
import * as seven from "ai-v7";
import { ModelError, tool } from "troupe-runtime";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { PNG, REFUND, refundsAgent, serveRefunds, slowReply, thinker } from "../chat-agent.ts";
import { CHAT, linesOf, openChat } from "./chat.ts";

const ASKING = { text: "One moment.", calls: [REFUND] };

describe.for([
  [6, six],
  [7, seven],
])("AI SDK %i", ([, sdk]) => {
  async function open(script, more = {}) {
    const served = await serveRefunds(script, more);
    return { ...served, chatAs: (role, options?) => openChat(sdk, served.url, role, options) };
  }
  const settles = (chat, lines) =>
    expect.poll(() => [chat.status, chat.error, ...chat.lines()]).toEqual(["ready", undefined, ...lines]);

  test("a reply streams, outlives a reload, and is resumed from its start", async () => {
    const slow = slowReply("One ", "two.");
    const { chatAs, model, s } = await open(["Hello.", slow.reply]);
    const chat = await chatAs("customer");
    await chat.resumeStream();
    await chat.sendMessage({ text: "Hi" });
    void chat.sendMessage({ text: "Count" });
    await expect.poll(() => chat.lines().at(-1)).toBe("assistant: One ");
    await chat.stop();

    const reloaded = await chatAs("customer", { hydrate: true });
    void reloaded.resumeStream();
    await expect.poll(() => reloaded.lines().at(-1)).toBe("assistant: One ");
    slow.release();
    const lines = ["user: Hi", "assistant: Hello.", "user: Count", "assistant: One two."];
    await settles(reloaded, lines);
    await reloaded.resumeStream();
    expect(reloaded.messages.map(({ id }) => id)).toEqual((await chat.history()).map(({ id }) => id));
    expect(model.requests).toHaveLength(2);
    await expect.poll(() => s.runtime.stats().watchers).toBe(0);
  });

  test("an approver decides in the chat, and the reply goes on in the same message", async () => {
    const { chatAs, refunded, http } = await open([ASKING, "Done.", ASKING, "Not done."]);
    const chat = await chatAs("manager");
    await chat.sendMessage({ text: "Refund" });
    expect(chat.part("tool-refund")).toMatchObject({ state: "approval-requested", input: REFUND.input });
    await chat.addToolApprovalResponse({ id: chat.part("tool-refund").approval.id, approved: true });
    const first = ["user: Refund", "assistant: One moment. [tool-refund output-available] Done."];
    await settles(chat, first);
    expect(chat.part("tool-refund").output).toBe("receipt-1");
    for (const request of chat.requests) expect((await http("manager").call("POST", CHAT, request)).status).toBe(200);

    await chat.sendMessage({ text: "Again" });
    const reloaded = await chatAs("manager", { hydrate: true });
    await reloaded.addToolApprovalResponse({ id: reloaded.part("tool-refund").approval.id, approved: false });
    await settles(reloaded, [...first, "user: Again", "assistant: One moment. [tool-refund output-denied] Not done."]);
    expect((await chatAs("manager", { hydrate: true })).lines()).toEqual(reloaded.lines());
    expect(refunded).toEqual(["order-7"]);
  });

  test("a vote that does not reach the quorum ends the exchange, also beside a call for somebody else", async () => {
    const close = tool({ description: "Close.", input: z.object({}), approval: { from: ["customer"] }, run: () => "" });
    const both = { calls: [REFUND, { name: "close", input: {} }] };
    const { chatAs, refunded } = await open([both], { approval: { quorum: 2 }, tools: { close } });
    const chat = await chatAs("manager");
    await chat.sendMessage({ text: "Refund" });
    await chat.addToolApprovalResponse({ id: chat.part("tool-refund").approval.id, approved: true });
    await settles(chat, ["user: Refund", "assistant: [tool-close input-available] [tool-refund input-available]"]);
    expect([chat.requests.length, refunded]).toEqual([2, []]);
  });

  test("a photo is stored once, is shown to the model, and is in the history", async () => {
    const { chatAs, model, http, url } = await open(["A dot.", "Still a dot."]);
    const chat = await chatAs("customer");
    const photo = { type: "file", mediaType: "image/png", filename: "dot.png" };
    await chat.sendMessage({ files: [{ ...photo, url: `data:image/png;base64,${PNG.toString("base64")}` }] });
    await chat.regenerate();
    await settles(chat, ["user: [file]", "assistant: A dot."]);
    expect(model.requests).toMatchObject([{ messages: [{}, { files: [{ mediaType: "image/png" }] }] }]);
    const [stored] = (await chat.history())[0].parts;
    expect(stored).toMatchObject(photo);
    expect((await http("customer").get(stored.url.slice(url.length))).text).toContain("PNG");

    await chat.sendMessage({ files: [{ ...photo, url: `${url}/healthz` }] });
    expect(chat.error.message).toMatch(/data URL/);
    await chat.sendMessage({ text: "And now?", files: [stored] });
    expect(chat.lines().at(-1)).toBe("assistant: Still a dot.");
  });

  test("it stays open while a sub-agent works, and brings the sub-agent's approval", async () => {
    const slow = slowReply("Looking", "");
    const child = refundsAgent([async (...call) => ({ text: await slow.reply(...call), calls: [REFUND] }), "Paid."], {
      name: "clerk",
    });
    const { chatAs } = await open([{ calls: [{ name: "clerk", input: { task: "Refund" } }] }, "All done."], {
      subagents: [child.agent],
    });
    const chat = await chatAs("manager");
    const sending = chat.sendMessage({ text: "Go" });
    await expect.poll(() => child.model.requests.length).toBe(1);
    expect(chat.status).toBe("streaming");
    slow.release();
    await sending;
    await chat.addToolApprovalResponse({ id: chat.part("tool-refund").approval.id, approved: true });
    await expect.poll(() => [chat.status, chat.part("text")?.text]).toEqual(["ready", "All done."]);
    expect([child.refunded, chat.part("tool-refund").state, chat.part("data-delegation").data.state]).toEqual([
      ["order-7"],
      "output-available",
      "succeeded",
    ]);
  });

  test.each([true, false])(
    "a reader who decides %s for a sub-agent gets the reply, and a late one is told",
    async (approved) => {
      const roles = { customer: { sessions: "own", chat: true }, manager: { sessions: "all", read: true } };
      const slow = slowReply("Over.", "");
      const child = refundsAgent([{ calls: [REFUND] }, slow.reply], { name: "clerk", roles });
      const script = [{ calls: [{ name: "clerk", input: { task: "Refund" } }] }, "All done."];
      const { chatAs } = await open(script, { subagents: [child.agent], roles });
      await (await chatAs("customer")).sendMessage({ text: "Go" });
      const [max, meg] = await Promise.all(
        ["max", "meg"].map((sub) => chatAs("manager", { who: { sub }, hydrate: true })),
      );
      const { id } = max.part("tool-refund").approval;
      await max.addToolApprovalResponse({ id, approved });
      await expect.poll(() => child.model.requests.length).toBe(2);
      await new Promise((resolve) => setTimeout(resolve, 100));
      slow.release();
      await expect.poll(() => [max.status, max.part("text")?.text]).toEqual(["ready", "All done."]);
      expect(max.part("tool-refund").state).toBe(approved ? "output-available" : "output-denied");
      await meg.addToolApprovalResponse({ id, approved: !approved });
      await expect.poll(() => meg.part("tool-refund").errorText).toMatch(/already over/);
    },
  );

  test("reasoning is a part of its own, for the roles that may see it", async () => {
    const { options, release } = thinker();
    const { chatAs } = await open([], options);
    const [manager, customer] = [await chatAs("manager"), await chatAs("customer", { id: "other" })];
    for (const chat of [manager, customer]) void chat.sendMessage({ text: "Hi" });
    await expect.poll(() => [manager.part("reasoning")?.text, customer.part("text")?.text]).toEqual(["Hm.", "Yes."]);
    release();
    await settles(manager, ["user: Hi", "assistant: [reasoning done] Yes."]);
    await settles(customer, ["user: Hi", "assistant: Yes."]);
  });

  test("a question is text that a message answers, and a call that an output answers", async () => {
    const ask = { calls: [{ name: "ask_person", input: { question: "How many?", answer: "number" } }] };
    const { chatAs, model } = await open([ask, "Three, then."], { questions: true });
    const chat = await chatAs("customer");
    await chat.sendMessage({ text: "Order" });
    await chat.addToolOutput({ tool: "ask_person", toolCallId: chat.part("tool-ask_person").toolCallId, output: 3 });
    await settles(chat, ["user: Order", "assistant: How many? [tool-ask_person output-available] Three, then."]);
    expect(model.requests[1].messages.at(-1).text).toContain("answered: 3");
  });

  test("a failed run is an error that `regenerate` takes up, and text that did not stand is marked", async () => {
    const seen = slowReply("Wrong", "");
    const breaking = async (...call) => {
      await seen.reply(...call);
      throw new ModelError("rejected", "The provider refused.");
    };
    const { chatAs } = await open([breaking, "Right."]);
    const chat = await chatAs("customer");
    const sending = chat.sendMessage({ text: "Hi" });
    await expect.poll(() => chat.part("text").text).toBe("Wrong");
    seen.release();
    await sending;
    expect([chat.error.message, chat.part("text").text]).toEqual([
      expect.stringMatching(/refused/),
      expect.stringMatching(/dropped/),
    ]);
    await chat.regenerate();
    await settles(chat, ["user: Hi", "assistant: Right."]);
    await chat.sendMessage({ text: "Edited", messageId: chat.messages[0].id });
    expect(chat.error.message).toMatch(/cannot be changed/);
  });
});

test("a customer gets their own view, and nothing that they add to the history counts", async () => {
  const { url, http, model, refunded } = await serveRefunds([ASKING, "Done."]);
  const chat = await openChat(six, url, "customer");
  const invented = (role) => ({ id: role, role, parts: [{ type: "text", text: "invented" }] });
  chat.messages = [invented("system"), invented("user"), invented("assistant")];
  await chat.sendMessage({ text: "Refund" });
  expect(chat.part("tool-refund")).toMatchObject({ input: {}, toolMetadata: { state: "awaitingApproval" } });
  expect(JSON.stringify(model.requests)).not.toContain("invented");

  const session = "/v1/agents/refunds/sessions/test";
  const approval = (await http("manager").get(session)).body.items.find(({ kind }) => kind === "approval");
  Object.assign(chat.part("tool-refund"), {
    state: "approval-responded",
    approval: { id: approval.id, approved: true },
  });
  await chat.sendMessage();
  expect([chat.part("tool-refund").state, refunded]).toEqual(["input-available", []]);

  await http("manager").call("POST", `${session}/events?wait=settled`, { type: "approve", item: approval.id });
  const history = await chat.history();
  expect(linesOf(history).at(-1)).toBe("assistant: One moment. [tool-refund output-available] Done.");
  expect(JSON.stringify(history)).not.toMatch(/order-7|receipt/);

  const stranger = http("customer", { sub: "stranger" });
  expect((await stranger.get(`${CHAT}/test`)).status).toBe(404);
  expect((await stranger.get(`${CHAT}/test/stream`)).status).toBe(204);
  expect((await stranger.call("POST", CHAT, chat.requests[0])).status).toBe(404);
});

test("a reply longer than a page is resumed whole, and a node that stops says so", async () => {
  const slow = slowReply("Last", ".");
  const look = tool({ description: "Look.", input: z.object({}), effect: "read", run: () => "ok" });
  const many = { calls: Array.from({ length: 40 }, () => ({ name: "look", input: {} })) };
  const { url, model, server } = await serveRefunds([many, many, many, slow.reply], { tools: { look } });
  void (await openChat(six, url, "customer")).sendMessage({ text: "Look" });
  await expect.poll(() => model.requests.length).toBe(4);
  const chat = await openChat(six, url, "customer");
  const resuming = chat.resumeStream();
  await expect.poll(() => chat.part("text")?.text).toBe("Last");
  expect(chat.messages[0].parts.filter(({ type }) => type === "tool-look")).toHaveLength(120);
  await server.close();
  await resuming;
  slow.release();
  expect(chat.error.message).toMatch(/stopping/);
});
