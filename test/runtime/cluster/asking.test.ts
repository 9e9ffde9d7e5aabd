import { expect, test } from "vitest";
import { systemClock } from "../../../src/agent/engine.ts";
import { order, shop } from "../../features/checkpoints/shop.ts";
import { callerOf, sharedServers } from "../../support/cluster-nodes.ts";

const clusterOf = sharedServers();
const customer = callerOf("customer");
const hello = { type: "message", data: { text: "Hello" } };

/** A node that owns nothing. `lose` says how many seconds each of its requests takes before its answer is lost. */
async function front(lose: (request: number) => number | undefined) {
  const { join } = clusterOf(shop().app);
  await join();
  const elapsed = { ms: 0 };
  const clock = { ...systemClock, now: () => Date.now() + elapsed.ms, monotonic: () => performance.now() + elapsed.ms };
  const { runtime, ports } = await join({ roles: ["api"], clock });
  await runtime.start(customer, order);
  const request = ports.bus.request.bind(ports.bus);
  let requests = 0;
  ports.bus.request = async (...args) => {
    const answer = await request(...args);
    const seconds = lose(requests++);
    if (seconds === undefined) return answer;
    elapsed.ms += seconds * 1_000;
    throw new Error("The answer was lost.");
  };
  return { runtime, elapsed };
}

test("a caller who waits out a long turn is followed through a second move, and heard once", async () => {
  const { runtime } = await front((request) => [0, 20, undefined, 0, 20][request]);
  const { items } = await runtime.ask(customer, order, hello);
  expect(items.map(({ view }) => view.text)).toEqual(["Hello", expect.stringContaining("Heard")]);
  expect((await runtime.settled(customer, order)).items).toEqual(items);
});

test("a caller whose answers are all lost is told so in the end", async () => {
  const { runtime, elapsed } = await front(() => 5);
  await expect(runtime.send(customer, order, hello)).rejects.toMatchObject({ code: "unavailable" });
  expect(elapsed.ms).toBeLessThanOrEqual(15_000);
  elapsed.ms = 0;
  await expect(runtime.ask(customer, order, hello)).rejects.toMatchObject({ code: "unavailable" });
  expect(elapsed.ms).toBeLessThanOrEqual(75_000);
});
