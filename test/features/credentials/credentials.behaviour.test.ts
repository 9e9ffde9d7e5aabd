import { pino } from "pino";
import { defineAgent, defineApp, defineItem, explain, ToolError, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { lastSeen } from "../../support/refunds.ts";
import { stage } from "../../support/stage.ts";

const SECRET = "planted-9f2c71e0b5";
const receipt = defineItem({
  kind: "receipt",
  data: z.object({ text: z.string() }),
  views: { model: ({ data }) => data.text },
});

async function called(options, credentials = { bank: { of: "app", issue: () => SECRET } }) {
  const logs: string[] = [];
  const model = scriptedModel(({ messages }) => (messages.length === 1 ? { calls: [{ name: "pay" }] } : "Done."));
  const pay = tool({ description: "Pay.", input: z.object({}), credentials: { bank: "pay:write" }, ...options });
  const agent = defineAgent({ name: "a", model, instructions: "x", tools: { pay }, items: [receipt] });
  const s = await stage(defineApp({ agents: [agent], credentials, environment: { id: "eu-1", trust: "production" } }), {
    logger: pino({ level: "debug" }, { write: (line) => void logs.push(line) }),
  });
  await s.as("user", { sub: "ada" }).say("Pay");
  const everything = async () =>
    JSON.stringify([
      await s.runtime.admin.dump({ tenant: "default", agent: "a", session: "test" }),
      logs,
      model.requests,
    ]);
  return { s, model, everything };
}

const fail = (error) => Promise.reject(error);

test.each([
  ["its result", (secret) => ({ headers: { authorization: `Bearer ${secret}` }, [secret]: 1 })],
  ["an item", (secret) => receipt.create({ text: secret })],
  ["a ToolError", (secret) => fail(new ToolError(`Refused ${secret}`))],
  [
    "an error",
    (secret) => fail(Object.assign(new Error(secret, { cause: new Error(secret) }), { config: { secret } })),
  ],
  ["thrown text", (secret) => fail(secret)],
  ["an artifact", (secret, { artifacts }) => artifacts.put(Buffer.from(secret), { name: secret, showModel: true })],
])("a secret that a tool echoes in %s reaches no journal, log or model", async (_, echo) => {
  const { everything } = await called({ run: (_, context) => echo(context.credentials.get("bank"), context) });
  const text = await everything();
  expect(text).toContain("[redacted]");
  expect(text).not.toContain(SECRET);
  expect(text).not.toContain(btoa(SECRET));
});

test("a precondition and a reconcile get the credential too, and cannot echo it", async () => {
  const stopped = await called({ precondition: (_, { credentials }) => `No: ${credentials.get("bank")}`, run() {} });
  expect(lastSeen(stopped.model)).toContain("No: [redacted]");

  const { s, everything } = await called({
    run: () => fail(new Error("Reset")),
    reconcile: (_, { credentials }) => ({
      outcome: "succeeded",
      output: receipt.create({ text: credentials.get("bank") }),
    }),
  });
  expect((await s.as("auditor").item("receipt")).view.text).toBe("[redacted]");
  expect(await everything()).not.toContain(SECRET);
});

test("a call gets only what it declared, and cannot echo the app's other fixed secrets", async () => {
  const run = (_, { credentials }) => {
    expect(() => credentials.get("bank")).toThrow('did not declare the credential "bank"');
    return `Found in a file: ${SECRET}`;
  };
  const { model } = await called({ credentials: undefined, run }, { bank: SECRET });
  expect(lastSeen(model)).toContain("Found in a file: [redacted]");
});

test("a person's credential is issued for whom the run acts for, and the call records environment, trust and scope", async () => {
  const got = [];
  const issue = ({ caller, scope, capability, environment }) =>
    `${caller.sub} ${scope} ${capability} ${environment.id}`;
  const run = (_, { credentials }) => got.push(credentials.get("bank"));
  const { s } = await called({ run }, { bank: { of: "caller", issue } });
  const operator = s.as("operator");
  const { facts } = await explain(s.runtime, operator.caller, `a/test/${(await operator.item("toolCall")).id}`);

  expect(got).toEqual(["ada pay:write pay eu-1"]);
  expect(facts[0].detail).toMatchObject({
    for: "ada",
    environment: { id: "eu-1", trust: "production" },
    credentials: [{ name: "bank", scope: "pay:write", of: "caller" }],
  });
});

test.each([
  ["is not set", undefined, "is not set"],
  ["is too short to redact", { of: "app", issue: () => "1234" }, "shorter than 8"],
  ["cannot be issued", { of: "app", issue: () => fail(new Error("vault at 10.1.2.3")) }, "could not be issued"],
])("a call whose credential %s fails without running", async (_, bank, told) => {
  const ran = [];
  const { s, model } = await called({ attempts: 1, run: () => ran.push(1) }, { bank });
  expect((await s.as("operator").item("toolCall")).state).toBe("failed");
  expect(ran).toEqual([]);
  expect(lastSeen(model)).toContain(told);
  expect(lastSeen(model)).not.toContain("vault");
});

test("an app is refused whose tool declares a credential that it lacks, or whose secret is too short", async () => {
  await expect(called({ run() {} }, {})).rejects.toThrow('needs "bank"');
  await expect(called({ run() {} }, { bank: "short" })).rejects.toThrow("8 characters");
});
