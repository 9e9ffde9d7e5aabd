import {
  DefinitionError,
  defineAgent,
  defineWorkflow,
  fileChange,
  natsSubject,
  schedule,
  tool,
  webhook,
} from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";

const pay = tool({ description: "Pay.", input: z.object({}), run: () => "Paid." });
const flowOf = (steps, more = {}) => defineWorkflow({ name: "flow", steps, ...more });
const paying = (flow) => flow.tool("pay", pay);
const parentOf = (subagents) => defineAgent({ name: "boss", instructions: "Go.", model: scriptedModel([]), subagents });
const approval = { from: ["user"] };
const secret = `whsec_${Buffer.alloc(32, 1).toString("base64")}`;

test.each<[string, () => unknown]>([
  ["no option `event`. Did you mean `events`?", () => flowOf(paying, { event: {} })],
  ["no option `approval`", () => flowOf((flow) => flow.tool("pay", pay, { approval }))],
  ["no option `retries`", () => flowOf((flow) => flow.agent("ask", parentOf([]), { retries: 3 }))],
  ["no option `delay`", () => flowOf((flow) => flow.tool("pay", pay, { retry: { attempts: 2, delay: "1s" } }))],
  ["Did you mean `quorum`?", () => flowOf((flow) => flow.approval("sign", { ...approval, qourum: 2 }))],
  ["Did you mean `start`?", () => flowOf(paying, { roles: { user: { sessions: "own", starts: true } } })],
  ["its condition must be a plain function", () => flowOf((flow) => flow.branch("if", async () => false, paying))],
  ["its condition must be a function", () => flowOf((flow) => flow.branch("if", undefined, paying))],
  ["`input` must be a function", () => flowOf((flow) => flow.tool("pay", pay, { input: { cents: 5 } }))],
  ["`result` must be a plain function", () => flowOf(paying, { result: async () => 1 })],
  ["returns its flow", () => flowOf((flow) => flow.branch("if", Boolean, (yes) => void paying(yes)))],
  [
    '"sign" is not in the flow that is returned',
    () => flowOf((flow) => flow.approval("sign", approval) && paying(flow)),
  ],
  [
    "`schedules` has no option `aproval`",
    () => defineAgent({ name: "a", instructions: "Go.", model: scriptedModel([]), schedules: { aproval: approval } }),
  ],
  [
    "`lessons` has no option `reviewer`",
    () => defineAgent({ name: "a", instructions: "Go.", model: scriptedModel([]), lessons: { reviewer: "user" } }),
  ],
  ["make its tool with `tool`", () => flowOf((flow) => flow.tool("pay", () => "Paid."))],
  ["no option `aproval`. Did you mean `approval`?", () => parentOf([{ agent: flowOf(paying), aproval: approval }])],
  ["write `{ agent: flow, approval }`", () => parentOf([{ ...flowOf(paying), approval }])],
  ["Did you mean `timeZone`?", () => schedule({ cron: "0 9 * * *", timezone: "Europe/Paris" })],
  ["Did you mean `roles`?", () => schedule({ every: "1d", runAs: { sub: "a", role: "user" } })],
  ["`map` must be a plain function", () => webhook({ secret, map: async () => false })],
  ["no option `filter`", () => natsSubject({ subject: "a", filter: () => false })],
  ["`payload` must be a zod schema", () => fileChange({ path: ".", payload: {} })],
])("a definition is refused with: %s", (message, define) => {
  expect(define).toThrow(DefinitionError);
  expect(define).toThrow(message);
});
