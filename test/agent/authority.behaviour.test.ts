import { defineAgent, defineItem, ModelError, prompt, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { latch } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

const call = (name: string) => ({ calls: [{ name, input: {} }] });
const message = (text: string) => ({ type: "message", data: { text } });
/** Calls the tool that the newest message, event or result names after "do ". */
const obeying = ({ messages }) => {
  const name = /do (\w+)/.exec(messages.at(-1).text)?.[1];
  return name ? call(name) : "Fine.";
};

const job = defineItem({
  kind: "job",
  data: z.object({}),
  events: { finish: { from: ["lab"] } },
  machine: (chart) => chart({ initial: "open", states: { open: { on: { finish: "done" } }, done: { type: "final" } } }),
  views: { model: ({ state }) => (state === "done" ? "Now do note." : "Begun."), lab: () => ({}) },
});

async function desk({ script = obeying, approval = {}, slow = async () => {}, ...more } = {}) {
  const ran: string[] = [];
  const noting = (name: string, result: () => unknown, options = {}) =>
    tool({
      description: name,
      input: z.object({}),
      run(_, { caller }) {
        ran.push(`${name} for ${caller.sub}`);
        return result();
      },
      ...options,
    });
  const model = scriptedModel(script);
  const text = z.object({ text: z.string().optional() });
  const s = await stage(
    defineAgent({
      name: "desk",
      model,
      instructions: "Help.",
      roles: {
        customer: { sessions: "own", chat: true },
        manager: { sessions: "all", chat: true },
        finance: { sessions: "all" },
        lab: { sessions: "all" },
        reader: { sessions: "all", read: true },
      },
      events: {
        form: { from: ["manager"], data: text },
        report: { from: ["lab"], data: text },
        changed: { from: ["lab", "manager"], data: text },
        poke: { from: ["manager", "lab"] },
      },
      on: { poke: (step) => prompt(step, "do note") },
      items: [job],
      tools: {
        note: noting("note", () => "Noted."),
        pay: noting("pay", () => "Paid, so do note.", {
          approval: { from: ["finance"], invalidatedBy: ["changed"], ...approval },
        }),
        slow: noting("slow", () => slow().then(() => "Late, so do note.")),
        begin: noting("begin", () => job.create({})),
      },
      ...more,
    }),
  );
  const [ann, mia, finance, lab] = [
    s.as("customer", { sub: "ann" }),
    s.as("manager", { sub: "mia" }),
    s.as("finance"),
    s.as("lab"),
  ];
  await ann.start();
  const approve = async (voter = finance) =>
    voter.ask({ type: "approve", item: (await voter.item("approval", "pending")).id });
  return { s, ran, model, ann, mia, finance, lab, approve };
}

describe("a turn answers one sender", () => {
  test("while another's run waits for an approval, whose result is then followed up for that other", async () => {
    const { ran, ann, mia, approve } = await desk();
    await mia.say("do pay");
    await ann.say("do note");
    await approve();
    expect(ran).toEqual(["note for ann", "pay for mia", "note for mia"]);
  });

  test("and a message waits, unseen, until the results of another's calls have been followed up", async () => {
    const running = latch();
    const { ran, ann, mia, model } = await desk({ slow: running.pass });
    await ann.send(message("do slow"));
    await running.reached;
    await mia.send(message("do note"));
    expect((await mia.items("message")).at(-1).state).toBe("queued");
    running.open();
    await mia.settled();
    expect(ran).toEqual(["slow for ann", "note for ann", "note for mia"]);
    expect(model.requests.map(({ messages }) => JSON.stringify(messages).includes("mia"))).toEqual([
      false,
      false,
      false,
      true,
      true,
    ]);
  });

  test("after a pause, in the order of arrival and across a restart, with a run for each", async () => {
    const { s, ran, ann, mia } = await desk();
    await ann.send({ type: "pause" });
    for (const seat of [mia, ann, mia]) await seat.send(message("do note"));
    await s.restart();
    await ann.ask({ type: "resume" });
    expect(ran).toEqual(["note for mia", "note for ann", "note for mia"]);
    expect((await s.as("operator").items("run")).map(({ view }) => view.as)).toEqual(["mia", "ann", "mia"]);
  });

  test("when one's message resumes another's failed run, which keeps one record", async () => {
    let down = true;
    const { s, ran, ann, mia } = await desk({
      script: (request) => (down ? new ModelError("rejected", "No.") : obeying(request)),
    });
    expect((await ann.say("do note")).state).toBe("failed");
    down = false;
    await mia.say("Hello.");
    expect(ran).toEqual(["note for ann"]);
    const runs = (await s.as("operator").items("run")).map(({ view }) => `${view.as} ${view.outcome}`);
    expect(runs).toEqual(["ann completed", "mia completed"]);
  });

  test("so `interrupt` does not hand one's unanswered request to another", async () => {
    const thinking = latch();
    const script = async (request) => thinking.pass().then(() => obeying(request));
    const { ran, ann, mia } = await desk({ script, whileBusy: "interrupt" });
    await ann.send(message("do note"));
    await thinking.reached;
    await mia.send(message("Hello."));
    thinking.open();
    await mia.settled();
    expect(ran).toEqual(["note for ann"]);
  });

  test("also when a message comes in place of the answer to another's question", async () => {
    const ask = { calls: [{ name: "ask_person", input: { question: "Which?" } }] };
    const script = (request) => (request.messages.length === 1 ? ask : obeying(request));
    const { ran, ann, mia } = await desk({ script, questions: true });
    await mia.say("Hello.");
    await ann.say("do note");
    expect(ran).toEqual(["note for ann"]);
  });
});

test("a request that was cancelled unanswered is closed before another sender's turn", async () => {
  const { ann, mia, model } = await desk();
  await ann.send({ type: "pause" });
  await ann.send(message("do pay"));
  await ann.send({ type: "cancel" });
  await mia.say("Hello.");
  expect(model.requests[0].messages).toMatchObject([
    { role: "user" },
    { role: "assistant", text: expect.stringContaining("withdrawn") },
    { role: "user" },
  ]);
});

test("whoever answers a question is barred under `notRequester` from what follows", async () => {
  const ask = { calls: [{ name: "ask_person", input: { question: "Which?" } }] };
  const script = (request) => (request.messages.length === 1 ? ask : obeying(request));
  const { ann, mia, approve } = await desk({
    script,
    questions: true,
    approval: { from: ["manager"], notRequester: true },
  });
  await ann.say("Hello.");
  await mia.ask({ type: "answer", item: (await mia.item("question")).id, data: { value: "do pay" } });
  await expect(approve(mia)).rejects.toMatchObject({ code: "forbidden" });
});

describe("an event", () => {
  test("that another sender's turn must see bars its own sender from what that turn proposes", async () => {
    const running = latch();
    const script = (request) => (request.messages.at(-1).text.includes("changed") ? call("pay") : obeying(request));
    const { ann, mia, approve } = await desk({
      script,
      slow: running.pass,
      approval: { from: ["manager"], notRequester: true },
    });
    await ann.send(message("do slow"));
    await running.reached;
    await mia.send({ type: "changed" });
    running.open();
    await mia.settled();
    await expect(approve(mia)).rejects.toMatchObject({ code: "forbidden" });
  });

  test("from a role that chats is its sender's request, and any other acts for the starter", async () => {
    const { ran, mia, lab } = await desk();
    await mia.ask({ type: "form", data: { text: "do note" } });
    await lab.ask({ type: "report", data: { text: "do note" } });
    await mia.ask({ type: "poke" });
    await lab.ask({ type: "poke" });
    expect(ran).toEqual(["note for mia", "note for ann", "note for mia", "note for ann"]);
  });

  test("that invalidates an approval, or changes an item, acts for whoever asked for that", async () => {
    const { ran, ann, mia, lab } = await desk();
    await mia.say("do begin");
    await mia.say("do pay");
    await lab.ask({ type: "changed", data: { text: "do note" } });
    await ann.say("Hello.");
    await lab.ask({ type: "finish", item: (await lab.item("job")).id });
    expect(ran).toEqual(["begin for mia", "note for mia", "note for mia"]);
  });

  test("from a manager that invalidates a customer's approval leaves the follow-up the customer's", async () => {
    const script = (request) =>
      request.messages.at(-1).text.includes("invalidated") ? call("note") : obeying(request);
    const { ran, ann, mia } = await desk({ script });
    await ann.say("do pay");
    await ann.say("Well?");
    await mia.ask({ type: "changed" });
    expect(ran).toEqual(["note for ann"]);
  });

  test("that changes nothing is no person's request, though that person's run is waiting", async () => {
    const policy = ({ trigger }) => (trigger.type === "person" ? "allow" : "deny");
    const { ran, ann, lab, approve } = await desk({ policy });
    await ann.say("do pay");
    await lab.ask({ type: "report", data: { text: "do note" } });
    expect(ran).toEqual([]);
    await approve();
    expect(ran).toEqual(["pay for ann", "note for ann"]);
  });

  test("bars its sender under `notRequester`, and so does not bar someone who only chatted earlier", async () => {
    const { s, ran, mia, lab, approve } = await desk({ approval: { from: ["lab", "manager"], notRequester: true } });
    await mia.say("Hello.");
    await lab.ask({ type: "report", data: { text: "do pay" } });
    await expect(approve(s.as("lab"))).rejects.toMatchObject({ code: "forbidden" });
    await approve(mia);
    expect(ran[0]).toBe("pay for ann");
  });
});

test("a removed member's waiting call ends, and their waiting message is dropped", async () => {
  const { s, ran, ann, finance } = await desk();
  const guest = s.as("customer", { sub: "guest" });
  await ann.send({ type: "addMember", data: { sub: "guest" } });
  await guest.say("do pay");
  await ann.send({ type: "pause" });
  await ann.send(message("Hello."));
  await guest.send(message("do note"));
  await ann.send({ type: "removeMember", data: { sub: "guest" } });
  expect((await ann.ask({ type: "resume" })).state).toBe("idle");
  expect((await finance.item("approval")).state).toBe("invalidated");
  expect(ran).toEqual([]);
});

test("a role with `read` sees the conversation and can send nothing", async () => {
  const { s, ann } = await desk();
  await ann.say("do note");
  const reader = s.as("reader");
  expect(await reader.view()).toMatchObject({
    can: [],
    items: [{ kind: "message" }, { kind: "toolCall" }, { kind: "message" }],
  });
  await expect(reader.say("do pay")).rejects.toMatchObject({ code: "forbidden" });
});
