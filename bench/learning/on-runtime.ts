/** Learns a family on a real node: the agent works, a reviewer accepts the first proposal, and the agent works on. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { defineAgent, INBOX, type ModelRequest, tool } from "../../src/index.ts";
import { createStage, type ScriptedReply, scriptedModel } from "../../src/testing/index.ts";
import { type Call, type Case, type Family, FREE_TEXT } from "./families.ts";
import { LEARNING_RUNS, type Tally } from "./tally.ts";

const AT_ONCE = 20;
const TYPES = { string: z.string(), number: z.number(), boolean: z.boolean() };
const lead = { sub: "lead", roles: ["lead"], tenant: "default" };
const methods = { agent: "_methods-desk", session: "agent" };

interface Work {
  readonly one: Case;
  readonly made: Call[];
  modelCalls: number;
  handedBack: boolean;
}

export async function learnOnRuntime(family: Family, laterRuns: number): Promise<Tally> {
  const works = new Map<string, Work>();

  /** It uses a workflow wherever one is offered, and carries on by hand only if it is told to. */
  function think({ messages, tools }: ModelRequest): ScriptedReply {
    const work = works.get(/C\d+x\d+/.exec(messages[0]?.text ?? "")?.[0] ?? "") as Work;
    const { one, made } = work;
    const call = (name: string, input: unknown): ScriptedReply => ({ calls: [{ name, input }] });
    work.modelCalls++;
    if (tools.some(({ name }) => name === "finish")) return call("finish", { fields: { message: "It is settled." } });
    const workflow = tools.find(({ name }) => name.startsWith("run_"));
    if (messages.length === 1 && workflow) return call(workflow.name, { request: one.request, fields: one.given });
    if (messages.length === 1 && family.hasSkill) return call("load_skill", { skill: "settle" });
    work.handedBack ||= messages.some(({ text }) => text.includes("Carry on yourself"));
    const next = one.calls.find((planned) => !made.some((done) => done.tool === planned.tool));
    return next && (!workflow || work.handedBack) ? call(next.tool, next.input) : "Done.";
  }

  const tools = Object.entries(family.tools).map(([name, { reads, required }]) => {
    const fields = Object.fromEntries(Object.entries(required).map(([field, type]) => [field, TYPES[type]]));
    const run = (input: Call["input"]): unknown => {
      const work = works.get(String(input.caseId)) as Work;
      work.made.push({ tool: name, input });
      return work.one.results[name] ?? "Done.";
    };
    const input = z.object(reads ? fields : { ...fields, note: z.string().optional() });
    return [name, tool({ description: name, input, effect: reads ? "read" : "once", run })];
  });
  const folder = mkdtempSync(join(tmpdir(), "troupe-skill-"));
  writeFileSync(
    join(folder, "SKILL.md"),
    "---\nname: settle\ndescription: Settle a case.\n---\nSettle it by the rules.\n",
  );
  const stage = await createStage(
    defineAgent({
      name: "desk",
      instructions: "Settle cases.",
      model: scriptedModel(think),
      roles: { user: { sessions: "own", chat: true }, lead: { sessions: "own" } },
      tools: Object.fromEntries(tools),
      skills: family.hasSkill ? [folder] : undefined,
      proposals: { reviewers: ["lead"] },
    }),
  );
  const { runtime } = stage;

  async function play(): Promise<Work> {
    const work: Work = { one: family.nextCase(), made: [], modelCalls: 0, handedBack: false };
    works.set(work.one.id, work);
    await stage.as("user", { sub: work.one.id, session: work.one.id }).say(work.one.request);
    return work;
  }

  /** Waits until the runs so far have been studied, so that a seed always gives the same figures. */
  async function studied(runs: number): Promise<void> {
    for (;;) {
      const stored = await runtime.admin.peek({ tenant: lead.tenant, ...methods });
      const { recent = [], studies = {} } = (stored?.state ?? {}) as {
        recent?: [];
        studies?: Record<string, { running: boolean }>;
      };
      if (recent.length >= runs && !Object.values(studies).some(({ running }) => running)) return;
      await new Promise((next) => setTimeout(next, 2));
    }
  }

  const actionsIn = (calls: readonly Call[]): unknown[] =>
    calls
      .filter((call) => !family.tools[call.tool]?.reads)
      .map((call) => [
        call.tool,
        Object.entries(call.input)
          .filter(([field]) => !FREE_TEXT.includes(field))
          .sort(),
      ]);

  try {
    const evidence: Case[] = [];
    while (evidence.length < LEARNING_RUNS) {
      await studied(evidence.push((await play()).one));
      const [proposal] = (await runtime.list(lead, INBOX)).entries;
      if (!proposal) continue;
      await runtime.send(lead, methods, { type: "approve", item: proposal.item });
      const played: Work[] = [];
      while (played.length < laterRuns)
        played.push(...(await Promise.all(Array.from({ length: Math.min(AT_ONCE, laterRuns - played.length) }, play))));
      const later = played.map(({ one, made, modelCalls, handedBack }) => ({
        one,
        handedBack,
        modelCalls,
        byHand: one.calls.length + 1 + Number(family.hasSkill),
        differed: !isDeepStrictEqual(actionsIn(made), actionsIn(one.calls)),
      }));
      return { family, evidence, later };
    }
    return { family, later: [] };
  } finally {
    await stage.close();
    rmSync(folder, { recursive: true });
  }
}
