/** Limits that an app's own code or its model reaches, and no single request. */
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { defineAgent, defineSession, loadSkill, natsSubject, workflowFromJson } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { parseSkillFile } from "../../src/features/skills/skill-file.ts";
import { receiveOrDeadLetter } from "../../src/triggers/outside.ts";

const many = (length, make) => Array.from({ length }, (_, n) => make(n));

async function stageOf(agent) {
  const stage = await createStage(agent);
  onTestFinished(() => stage.close());
  return stage;
}

test("a workflow has up to 200 steps", () => {
  const define = (count) =>
    workflowFromJson({ name: "w", steps: many(count, (n) => ({ name: `s${n}`, wait: "1s" })) }, {});
  expect(define(200).name).toBe("w");
  expect(() => define(201)).toThrow(/200 steps/);
});

test("a workflow's description is nested at most 64 levels deep, in its steps or in its data", () => {
  const wrapped = (depth, inner, wrap) => many(depth, Number).reduce(wrap, inner);
  const rest = [{ name: "rest", wait: "1s" }];
  const tries = (depth) => wrapped(depth, rest, (body, n) => [{ name: `t${n}`, try: body, catch: [] }]);
  const deep = wrapped(50_000, {}, (items) => ({ items }));
  expect(workflowFromJson({ name: "w", steps: tries(30) }, {}).name).toBe("w");
  for (const part of [{ steps: tries(31) }, { steps: tries(50_000) }, { result: deep }, { input: deep }])
    expect(() => workflowFromJson({ name: "w", steps: rest, ...part }, {})).toThrow("at most 64 levels");
});

test.each([
  ["lessons", 128, "20000 lessons"],
  ["inbox", 128, "4096 unapplied"],
  ["import", 128, "at most 419430400 bytes"],
])("past the limit of %s, a process with a heap of %d MiB refuses", async (what, heap, reason) => {
  const options = [`--max-old-space-size=${heap}`, "test/limits/filled.mjs", what];
  const [last, next] = JSON.parse((await promisify(execFile)(process.execPath, options)).stdout);
  expect(last).toBe("taken");
  expect(next).toMatch(new RegExp(`^too_large: .*${reason}`));
});

test.each([
  ["2,000 files", (folder) => many(2000, (n) => writeFileSync(join(folder, `${n}`), ""))],
  ["32 MiB", (folder) => truncateSync(join(folder, "data"), 4 * 2 ** 30)],
])("a skill's folder past %s is refused", (_, fill) => {
  const folder = mkdtempSync(join(tmpdir(), "troupe-skill-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "SKILL.md"), "---\nname: big\ndescription: Large.\n---\nRead it.");
  writeFileSync(join(folder, "data"), "");
  expect(loadSkill(folder).name).toBe("big");
  fill(folder);
  expect(() => loadSkill(folder)).toThrow(/too large for a skill/);
});

test("requests past a full mailbox are refused as overloaded, and the rest are stored", async () => {
  const roles = { user: { sessions: "all", start: true } };
  const stage = await stageOf(
    defineSession({ name: "box", roles, events: { put: { from: ["user"] } }, on: { put() {} } }),
  );
  const user = stage.as("user");
  const { seq } = await user.send({ type: "put" });
  const results = await Promise.allSettled(many(6000, () => user.send({ type: "put" })));
  const refusals = results.flatMap((result) => (result.status === "rejected" ? result.reason.code : []));
  expect(new Set(refusals)).toEqual(new Set(["overloaded"]));
  expect(6000 - refusals.length).toBeLessThanOrEqual(4097);
  expect((await user.view()).seq).toBe(seq + 6000 - refusals.length);
});

test("a session has at most 256 children at work", async () => {
  const silent = { name: "silent", generate: () => new Promise(() => {}) };
  const child = defineAgent({ name: "child", model: silent, instructions: "Wait." });
  const calls = (count) => ({ calls: many(count, (n) => ({ name: "child", input: { task: `${n}` } })) });
  const model = scriptedModel([calls(128), calls(128), calls(1), "Full."]);
  const subagents = [{ agent: child, background: true }];
  const stage = await stageOf(defineAgent({ name: "parent", model, instructions: "Delegate.", subagents }));
  await stage.as("user").send({ type: "message", data: { text: "Go." } });
  await expect.poll(() => model.requests.length).toBe(4);
  const results = model.requests[3].messages.filter(({ role }) => role === "tool");
  expect(results.filter(({ text }) => text.startsWith("Error"))).toEqual([results[256]]);
  expect(results[256].text).toContain("256");
});

test("a skill's front matter that is nested too deep is refused at its line", () => {
  const text = `---\ndescription: Deep.\nname: ${"[".repeat(50_000)}\n---\n`;
  expect(() => parseSkillFile("SKILL.md", Buffer.from(text))).toThrow(/^SKILL.md:3: .* at most 64 levels/);
});

test("a trigger's payload that is nested too deep becomes a dead letter, so its source can go on", async () => {
  const trigger = natsSubject({ subject: "alerts", instruction: "Look." });
  const { runtime, as } = await stageOf(defineAgent({ name: "a", model: scriptedModel([]), instructions: "Help." }));
  const payload = JSON.parse("[".repeat(1e5) + "]".repeat(1e5));
  await receiveOrDeadLetter(runtime, { agent: "a", name: "alerts", trigger }, { id: "1", payload, about: {} });
  expect(JSON.stringify(await runtime.list(as("operator").caller, "attention"))).toContain("too_large");
});
