import { defineApp, startRuntime } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { checkStored } from "../../../src/features/checkpoints/check.ts";
import { openCopy } from "../../../src/features/checkpoints/open-store.ts";
import { refundsAgent } from "../../support/refunds-agent.ts";
import { as, tempFolder } from "./shop.ts";

function appWith(refund = {}, agent = {}) {
  const model = scriptedModel([{ calls: [{ name: "refund", input: { orderId: "order-7" } }] }]);
  const tool = { run: () => "Refunded.", approval: { from: ["manager"] }, ...refund };
  return defineApp({ agents: [refundsAgent(tool, { model, ...agent })] });
}

test("it lists the approvals that a deploy would ask again or end, and quotes no input", async () => {
  const data = tempFolder();
  const runtime = await startRuntime(appWith(), { data });
  await runtime.ask(as("customer"), { agent: "refunds", session: "one" }, { type: "message", data: { text: "Go." } });
  await runtime.close();
  const check = async (app) => {
    const messages: string[] = [];
    for await (const { findings } of checkStored(app, await openCopy(data)))
      messages.push(...findings.map(({ message }) => message));
    return messages;
  };

  expect(await check(appWith())).toEqual([]);
  expect(await check(appWith({ approval: { from: ["shop"], quorum: 2 } }))).toEqual([
    'The approval "i3" of "refund" would be asked again, of shop, with a quorum of 2.',
  ]);
  expect(await check(appWith({}, { policy: () => ({ approval: { from: ["shop"] } }) }))).toEqual([
    'The waiting call "i2" of "refund" would now need the approval of shop, with a quorum of 1.',
  ]);
  expect(await check(appWith({ input: z.object({ orderId: z.number() }) }))).toEqual([
    'The approval "i3" of "refund" would end, and its call would not run.',
  ]);
});
