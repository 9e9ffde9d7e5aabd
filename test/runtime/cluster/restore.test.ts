import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { dumpKeys, loadKeys } from "../../stored-data/redis-dump.ts";
import { callerOf, sharedServers } from "../../support/cluster-nodes.ts";
import { redisCommand } from "../../support/servers.ts";
import { call, lastOf, textOf } from "../../support/session-queries.ts";

const newCluster = sharedServers();
const [user, manager, operator] = ["user", "manager", "operator"].map((role) => callerOf(role));
const message = (text) => ({ type: "message", data: { text } });

function bank() {
  const paid: string[] = [];
  const model = scriptedModel((request) => (/Pay\.|did not happen/.test(lastOf(request)) ? call("pay") : "Noted."));
  const pay = tool({
    description: "Pay.",
    input: z.object({}),
    approval: { from: ["manager"] },
    run: (_, { address }) => void paid.push(address.session),
  });
  const roles = { user: { sessions: "all", chat: true }, manager: { sessions: "all" } };
  const agent = defineAgent({ name: "bank", instructions: "Help.", model, roles, tools: { pay } });
  const cluster = newCluster(defineApp({ agents: [agent] }));
  const { url } = cluster.servers.redis;
  const restore = async (backup) => {
    await redisCommand(cluster.servers.redis, "flushall");
    await loadKeys(url, backup);
  };
  return { ...cluster, model, paid, restore, backUp: () => dumpKeys(url, (key) => !key.includes(":jobs")) };
}

test("a worker that lives through a restore sends the model what the store holds, and not what it had cached", async () => {
  const { join, model, backUp, restore } = bank();
  const ref = { agent: "bank", session: "chat" };
  const before = await join({ roles: ["api", "actors"] });
  await join({ roles: ["workers"] });
  await before.runtime.ask(user, ref, message("Hello."));
  const backup = await backUp();
  await before.runtime.ask(user, ref, message("Send the money."));
  await before.runtime.ask(user, ref, message("Send it today."));

  await before.runtime.halt();
  await restore(backup);
  const after = await join({ roles: ["api", "actors"] });
  await after.runtime.ask(user, ref, message("Do NOT send the money."));

  expect(textOf(model.requests.at(-1)).match(/Hello|(NOT )?send \w+/gi)).toEqual(["Hello", "NOT send the"]);
});

test("after a restore, an action of an earlier run is unknown and not repeated, until it is found not to have happened", async () => {
  const { join, paid, backUp, restore } = bank();
  let { runtime } = await join();
  const refOf = (session) => ({ agent: "bank", session });
  const latest = async (session, kind, caller = operator) =>
    (await runtime.view(caller, refOf(session))).items.findLast((item) => item.kind === kind);
  const approve = async (session) =>
    runtime.ask(manager, refOf(session), { type: "approve", item: (await latest(session, "approval", manager)).id });
  const resolve = async (session, outcome) =>
    runtime.ask(operator, refOf(session), {
      type: "resolve",
      item: (await latest(session, "toolCall")).id,
      data: { outcome },
    });
  for (const session of ["done", "undone"]) await runtime.ask(user, refOf(session), message("Pay."));
  await runtime.ask(user, refOf("idle"), message("Hello."));
  const backup = await backUp();
  await approve("done");

  await runtime.halt();
  await restore(backup);
  ({ runtime } = await join({ restoredAt: Date.now() }));
  for (const session of ["done", "undone"]) await approve(session);

  expect(paid).toEqual(["done"]);
  const { entries } = await runtime.list(operator, "attention");
  expect(entries.map(({ summary }) => summary.need)).toEqual(["unknown", "unknown"]);
  await resolve("done", "succeeded");
  await resolve("undone", "failed");
  await approve("undone");
  await runtime.ask(user, refOf("idle"), message("Pay."));
  await approve("idle");
  expect(paid).toEqual(["done", "undone", "idle"]);
});
