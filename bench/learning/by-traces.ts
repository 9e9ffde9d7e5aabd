/** Learns a family from traces alone, with no runtime, and judges the result by shadowing. It takes milliseconds. */
import type { CountedTrace } from "../../src/features/proposals/crystallise.ts";
import { shadow } from "../../src/features/proposals/shadow.ts";
import { study } from "../../src/features/proposals/study.ts";
import type { Toolbox } from "../../src/features/proposals/trace.ts";
import type { Case, Family } from "./families.ts";
import { LEARNING_RUNS, type Tally } from "./tally.ts";

const AFTER_RUNS = 18;

export function learnByTraces(family: Family, laterRuns: number): Tally {
  const tools: Toolbox = (name) => {
    const { reads = false, required = {} } = family.tools[name] ?? {};
    return { reads, fields: {}, required: Object.keys(required) };
  };
  const traceOf = ({ id, request, calls, results }: Case): CountedTrace => ({
    id,
    by: id,
    request,
    calls: calls.map((call) => ({ ...call, output: results[call.tool] ?? "Done." })),
    turns: calls.length + 1 + Number(family.hasSkill),
  });
  const skill = family.hasSkill ? { name: "settle", description: "Settle a case.", body: "Settle it." } : undefined;
  const methodOf = (name: string) => ({ name, kind: skill ? ("skill" as const) : ("task" as const), base: "" });
  const tally: Tally = { family, later: [] };
  const cases: Case[] = [];
  while (cases.length < LEARNING_RUNS) {
    cases.push(family.nextCase());
    const setting = { tools, afterRuns: AFTER_RUNS, judge: "judge", methodOf };
    const [proposal] = study({ skill, traces: cases.map(traceOf), fresh: [], pending: {} }, setting).proposals;
    if (proposal?.form.kind !== "workflow") continue;
    const derived = { steps: proposal.form.workflow.steps, inputs: proposal.shadowing?.inputs ?? {} };
    const later = Array.from({ length: laterRuns }, family.nextCase).map((one) => {
      const trace = traceOf(one);
      const { verdict, causes } = shadow(derived, trace, tools);
      return { one, differed: verdict === "differed", handedBack: causes.length > 0, byHand: trace.turns };
    });
    return { family, evidence: cases, later };
  }
  return tally;
}
