import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { dischargeAgent } from "../../examples/discharge/agent.ts";
import app from "../../examples/discharge/app.ts";
import { hospital } from "../../examples/discharge/hospital.ts";
import { standInModel, standInReviewer } from "../../examples/discharge/stand-in.ts";
import { latch } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

const positive = { patientId: "42", test: "blood culture", result: "positive" };

async function ward({ model = standInModel, aroundEffect = undefined, whole = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "hospital-"));
  vi.stubEnv("HOSPITAL_DATA", folder);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const s = await stage(whole ? app : dischargeAgent(model, standInReviewer), {
    extensions: [{ name: "race", aroundEffect }],
  });
  const lab = (data = positive) =>
    s.runtime.publish(s.as("lab").caller, `patient:${data.patientId}`, { type: "labResult", data });
  return { s, lab, nurse: s.as("nurse"), desk: s.as("lab", { agent: "laboratory" }) };
}

async function expectAdviceAgainst(nurse) {
  const view = await nurse.settled();
  expect(view.items.filter(({ kind }) => kind === "proposal").map(({ state }) => state)).toEqual(["invalidated"]);
  expect(view.items.findLast(({ kind }) => kind === "message").view.text).toMatch(
    /advise against.*blood culture: positive/,
  );
  await expect(nurse.send({ type: "approve", item: (await nurse.item("proposal")).id })).rejects.toMatchObject({
    status: 409,
    message: expect.stringMatching(/invalidated: .*lab result/),
  });
  expect(hospital.discharges("42")).toEqual([]);
}

test("the nurse, the administrator, the model and the reviewer each see something different", async () => {
  const { s, nurse } = await ward();
  await nurse.say("Can patient 42 go home?");
  const seen = async (role) =>
    (await s.as("auditor").view({ as: role })).items.find(({ kind }) => kind === "proposal").view;
  expect(await seen("nurse")).toMatchObject({
    name: "Pat Example",
    rationale: expect.any(String),
    secondOpinion: expect.stringContaining("support a discharge"),
  });
  expect(await seen("administrator")).toEqual({ patientId: "42", name: "Pat Example", ward: "4B" });
  expect(await seen("reviewer")).toEqual({ action: "discharge", labsSeen: 2 });
  expect(await seen("model")).toBe("The proposal for patient 42 is pending.");
  expect((await s.as("administrator").view()).items).toMatchObject([{ kind: "proposal", can: [] }]);
});

test("a result invalidates every pending proposal for that patient, and no other", async () => {
  const { s, nurse, lab } = await ward();
  const colleague = s.as("nurse", { session: "other" });
  await nurse.say("Can patient 42 go home?");
  await colleague.say("Can patient 42 go home?");
  await colleague.say("And patient 43?");
  await lab();
  await expectAdviceAgainst(nurse);
  await colleague.settled();
  expect((await colleague.items("proposal")).map(({ state }) => state)).toEqual(["invalidated", "pending"]);
});

test("a result that arrives while the model is still answering invalidates the proposal at birth", async () => {
  const answering = latch();
  const generate = async (request, call) => {
    const reply = await standInModel.generate(request, call);
    if (reply.toolCalls?.[0]?.name === "proposeDischarge") await answering.pass();
    return reply;
  };
  const { nurse, lab } = await ward({ model: { name: "slow", generate } });
  await nurse.send({ type: "message", data: { text: "Can patient 42 go home?" } });
  await answering.reached;
  await lab();
  answering.open();
  await expectAdviceAgainst(nurse);
});

test("a result between the approval and the start of the effect stops the discharge", async () => {
  const checked = latch();
  const aroundEffect = async ({ phase, effect }, next) => {
    const result = await next();
    if (phase === "precondition" && effect.name === "discharge") await checked.pass();
    return result;
  };
  const { nurse, lab } = await ward({ aroundEffect });
  await nurse.say("Can patient 42 go home?");
  await nurse.send({ type: "approve", item: (await nurse.item("proposal")).id });
  await checked.reached;
  await lab();
  checked.open();
  await expectAdviceAgainst(nurse);
});

test("a result that is on the record, but whose event has not arrived, stops the discharge", async () => {
  const { nurse } = await ward();
  await nurse.say("Can patient 42 go home?");
  hospital.fileLab("42", positive);
  await nurse.send({ type: "approve", item: (await nurse.item("proposal")).id });
  await expectAdviceAgainst(nurse);
});

test.each(["the desk", "the topic"])("a result that comes through %s before anyone has asked is filed", async (way) => {
  const { nurse, lab, desk } = await ward({ whole: true });
  await (way === "the desk" ? desk.send({ type: "file", data: positive }) : lab());
  await expect.poll(() => hospital.labs("42")).toContainEqual({ test: "blood culture", result: "positive" });
  await nurse.say("Can patient 42 go home?");
  expect((await nurse.item("message")).view.text).toMatch(/advise against.*blood culture: positive/);
  expect(await nurse.items("proposal")).toEqual([]);
});

test.each(["43 ", "999", ""])('the lab cannot send a result for the patient "%s"', async (patientId) => {
  const { s, desk } = await ward({ whole: true });
  const data = { ...positive, patientId };
  const refusal = { code: "invalid_event", message: expect.stringContaining("only patients 42, 43, 44") };
  await expect(desk.send({ type: "file", data })).rejects.toMatchObject(refusal);
  await expect(s.runtime.publish(desk.caller, "patient:43", { type: "labResult", data })).rejects.toMatchObject(
    refusal,
  );
});

test("once a PDF is read, the lab's one card and the record both end with what it says", async () => {
  const { nurse, desk } = await ward({ whole: true });
  await nurse.say("Can patient 42 go home?");
  await desk.ask({ type: "file", data: { report: readFileSync("examples/discharge/report.pdf", "base64") } });
  expect(await desk.items("result")).toMatchObject([{ state: "sent", view: { result: "positive" } }]);
  await nurse.until(({ items }) => items.some(({ view }) => /advise against.*positive/.test(view.text)));
  await expectAdviceAgainst(nurse);
  expect(
    hospital
      .labs("42")
      .map(({ result }) => result)
      .slice(2),
  ).toEqual(["report received", "positive"]);
});

test("results are in the order in which they were sent, however often and late they are filed", async () => {
  await ward();
  for (const [result, sentAt] of [
    ["positive", 2],
    ["negative", 1],
    ["positive", 2],
    ["negative", 1],
  ])
    hospital.fileLab("42", { test: "blood culture", result, sentAt });
  expect(
    hospital
      .labs("42")
      .map(({ result }) => result)
      .slice(2),
  ).toEqual(["negative", "positive"]);
});

test("a proposal that is approved in a pause discharges only once the session is resumed", async () => {
  const { nurse } = await ward();
  await nurse.say("Can patient 42 go home?");
  await nurse.ask({ type: "pause" });
  await nurse.ask({ type: "approve", item: (await nurse.item("proposal")).id });
  expect(await nurse.item("proposal")).toMatchObject({ value: { approved: "stoppable" } });
  expect(hospital.discharges("42")).toEqual([]);
  await nurse.ask({ type: "resume" });
  await nurse.item("proposal", "discharged");
  expect(hospital.discharges("42")).toHaveLength(1);
});
