import { defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { systemClock } from "../../../src/actors/clock.ts";
import { virtualClock } from "../../../src/testing/virtual-clock.ts";
import { callerOf, sharedServers } from "../../support/cluster-nodes.ts";

const newCluster = sharedServers();
const user = callerOf("user");
const ref = { agent: "payer", session: "s" };
const ask = { type: "message", data: { text: "Pay." } };

/** An owner, and a worker whose `once` tool has started and waits for the test to end it. */
async function paying({ owner: ownerOptions = {}, worker: workerOptions = {}, limit = undefined } = {}) {
  const starts = [];
  const run = (_, { signal }) => new Promise((end) => starts.push({ signal, end }));
  const agent = defineAgent({
    name: "payer",
    model: scriptedModel(({ messages }) => (messages.length === 1 ? { calls: [{ name: "pay", input: {} }] } : "Ok.")),
    instructions: "Pay.",
    tools: { pay: tool({ description: "Pay.", input: z.object({}), run, limit }) },
  });
  const { join } = newCluster(defineApp({ agents: [agent] }));
  const owner = await join({ roles: ["api", "actors"], ...ownerOptions });
  const worker = await join({ roles: ["workers"], ...workerOptions });
  await owner.runtime.send(user, ref, ask);
  await expect.poll(() => starts.length).toBe(1);
  const callState = async (of = ref) =>
    (await owner.runtime.view(user, of)).items.find(({ kind }) => kind === "toolCall")?.state;
  const events = async () => (await owner.runtime.journal(callerOf("operator"), ref)).map(({ event }) => event.type);
  return { owner, worker, join, starts, callState, events };
}

test("a step of the owner's time of day ends no lease", async () => {
  let stepMs = 0;
  const clock = { ...systemClock, now: () => Date.now() + stepMs };
  const { owner, starts, callState, events } = await paying({ owner: { clock } });

  stepMs = 3_600_000;
  await owner.runtime.wakeDue();
  await owner.runtime.wakeDue();
  starts[0].end("Paid.");

  await expect.poll(callState).toBe("succeeded");
  expect(await events()).not.toContain("effect.lost");
});

test("a started tool whose lease lapses is not aborted, and its result ends the doubt", async () => {
  const tuning = { leaseMs: 400 };
  const { worker, starts, callState } = await paying({ owner: { tuning }, worker: { tuning } });
  const cut = vi.spyOn(worker.ports.bus, "request").mockRejectedValue(new Error("The network is down."));
  await expect.poll(callState).toBe("unknown");

  cut.mockRestore();
  const heard = vi.spyOn(worker.ports.bus, "request");
  await expect.poll(() => heard.mock.settledResults.length).toBeGreaterThan(2);

  expect(starts[0].signal.aborted).toBe(false);
  starts[0].end("Paid.");
  await expect.poll(callState).toBe("succeeded");
  expect(starts).toHaveLength(1);
});

test("a drain waits minutes for a running tool, and gives back a call that waits for its permit", async () => {
  const clock = virtualClock();
  const { owner, worker, join, starts, callState } = await paying({ worker: { clock }, limit: { concurrency: 1 } });
  const second = { ...ref, session: "second" };
  await owner.runtime.send(user, second, ask);
  await expect.poll(() => callState(second)).toBe("running");
  await expect.poll(() => worker.runtime.stats().running).toBe(2);

  const closed = worker.runtime.close();
  await expect.poll(() => worker.runtime.stats().running).toBe(1);
  clock.advance("4m");
  await join({ roles: ["workers"] });

  expect(starts[0].signal.aborted).toBe(false);
  starts[0].end("Paid.");
  await closed;
  expect(await callState()).toBe("succeeded");
  await expect.poll(() => starts.length).toBe(2);
});
