import { defineAgent, defineApp, setSwitch, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { switchBoard } from "../../../src/features/policy/switches.ts";
import { callerOf, sharedServers } from "../../support/cluster-nodes.ts";

const clusterOf = sharedServers();
const pay = tool({ description: "Pay.", input: z.object({}), run: () => "paid" });
const model = scriptedModel(({ messages }) =>
  messages.at(-1).role === "user" ? { calls: [{ name: "pay" }] } : "Done.",
);
const app = defineApp({ agents: [defineAgent({ name: "payer", model, instructions: "x", tools: { pay } })] });
const payOff = { agent: "payer", capability: "pay", on: false };

test("a switch thrown on one node is pushed to the worker on another, which reads no store per call", async () => {
  const cluster = clusterOf(app);
  const front = await cluster.join({ roles: ["api", "actors"] });
  const { runtime: worker } = await cluster.join({ roles: ["workers"] });
  // With its clock stopped, the worker's copy never grows old, so only a push can change it.
  const now = worker.clock.now();
  vi.spyOn(worker, "clock", "get").mockReturnValue({ ...worker.clock, now: () => now });
  const peek = vi.spyOn(worker.admin, "peek");
  const pays = async (session) => {
    const message = { type: "message", data: { text: "Pay" } };
    return (await front.runtime.ask(callerOf("user"), { agent: "payer", session }, message)).items[1].state;
  };

  expect([await pays("a"), await pays("b")]).toEqual(["succeeded", "succeeded"]);
  expect(peek).toHaveBeenCalledTimes(1);
  await setSwitch(front.runtime, callerOf("operator"), payOff);
  await expect.poll(() => worker.use(switchBoard).off("default")).toHaveLength(1);
  expect(await pays("c")).toBe("failed");
});

test("a node that missed the push learns of the switch from the store", async () => {
  const cluster = clusterOf(app);
  const front = await cluster.join({ roles: ["api", "actors"] });
  const board = (await cluster.join({ roles: ["workers"] })).runtime.use(switchBoard);
  vi.spyOn(board, "forget").mockImplementation(() => {});

  expect(await board.off("default")).toEqual([]);
  await setSwitch(front.runtime, callerOf("operator"), payOff);
  await expect.poll(() => board.off("default")).toHaveLength(1);
});
