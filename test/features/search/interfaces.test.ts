import { defineAgent, defineApp, defineWorkflow, serve, tool } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { whereOf } from "../../../src/features/search/commands.ts";
import { project } from "../../cli/program.ts";
import { secret, tokenFor } from "../../server/api.ts";
import { stage } from "../../support/stage.ts";

const types = new Map(Object.entries({ amount: "number", code: "text", waitingSince: "date", urgent: "boolean" }));
const where = (...conditions) => whereOf(conditions, types, Date.parse("2031-05-04T00:00:00Z"));

test("conditions on the command line are read by their attributes' types", () => {
  expect(where("amount>5000", "amount <= 9e3", "code=007", "waitingSince<2d ago", "urgent=true")).toEqual({
    amount: { gt: 5000, lte: 9000 },
    code: "007",
    waitingSince: { lt: "2031-05-02T00:00:00.000Z" },
    urgent: true,
  });
  expect(() => where("amount")).toThrow(/no condition/);
  expect(() => where("code=a", "code=b")).toThrow(/cannot be combined/);
});

test("the client and the command line find an agent's and a workflow's sessions", async () => {
  const input = z.object({ amount: z.number() });
  const attributes = { amount: { type: "number", visibleTo: ["manager"], value: ({ input }) => input.amount } };
  const manager = { sessions: "all" };
  const claims = defineAgent({
    name: "claims",
    instructions: "Pay.",
    model: scriptedModel(() => ({ calls: [{ name: "pay" }] })),
    roles: { customer: { sessions: "own", chat: true }, manager },
    tools: { pay: tool({ description: "Pay.", input: z.object({}), approval: { from: ["manager"] }, run() {} }) },
    input,
    attributes,
  });
  const audit = defineWorkflow({
    name: "audit",
    roles: { customer: { sessions: "own", start: true }, manager },
    steps: (flow) => flow.wait("later", "1d"),
    input,
    attributes,
  });
  const { runtime } = await stage(defineApp({ agents: [claims, audit] }));
  const server = await serve(runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const { url } = server;
  const [customer, boss] = await Promise.all(
    ["customer", "manager"].map(async (role) => createClient({ url, token: await tokenFor(role) })),
  );
  for (const agent of ["claims", "audit"])
    for (const amount of [100, 9000]) await customer.session(agent, `c${amount}`).start({ amount });
  await customer.session("claims", "c9000").send({ type: "message", data: { text: "Pay me." } });

  const waiting = async () => (await boss.search("claims", { where: { waitingSince: { gt: new Date(0) } } })).sessions;
  await expect.poll(waiting).toMatchObject([{ id: "c9000", state: "waiting", attributes: { amount: 9000 } }]);
  await expect(customer.search("claims", { sort: "amount" })).rejects.toMatchObject({ status: 400 });
  const { run } = project({ TROUPE_URL: url, TROUPE_JWT_SECRET: secret });
  expect((await run("search audit amount=100 --role manager")).stdout).toMatch(/^c100 .*\n$/);
  expect((await run("search audit --sort -amount --limit 1 --role manager")).stdout).toMatch(
    /^c9000 {2}later .*amount=9000\nFor more, add --cursor/,
  );
});
