import { performance } from "node:perf_hooks";
import { expect, onTestFinished, test, vi } from "vitest";
import { WriteBatching } from "../../src/http/write-batching.ts";
import { REFUNDS, say, startApi } from "./api.ts";

test("only a node with no time to spare holds tokens", () => {
  onTestFinished(() => void vi.restoreAllMocks());
  const isBusyAt = (utilization) => {
    vi.spyOn(performance, "eventLoopUtilization").mockReturnValue({ utilization, idle: 0, active: 0 });
    return new WriteBatching().isBusy;
  };
  expect([0.1, 0.8, 0.95].map(isBusyAt)).toEqual([false, false, true]);
});

test("held tokens arrive whole, by themselves, and never after the commit that ends them", async () => {
  const busy = vi.spyOn(WriteBatching.prototype, "isBusy", "get").mockReturnValue(true);
  onTestFinished(() => busy.mockRestore());
  let model: { say(text: string): void; end(text: string): void };
  const script = (_, { onToken }) =>
    new Promise((end) => {
      model = { say: onToken, end };
    });
  const customer = (await startApi({ script })).as("customer");
  await customer.send(REFUNDS, say("Smile"));
  const { events } = await customer.stream(REFUNDS);
  await expect.poll(() => model).toBeDefined();
  const text = () => events.flatMap(({ event, data }) => (event === "token" ? data.text : [])).join("");

  for (const half of "😀".split("")) model.say(half);
  await expect.poll(text).toBe("😀");
  model.say("!");
  model.end("😀!");
  await expect.poll(() => events.at(-1).data.state).toBe("idle");
  expect([text(), busy.mock.calls.length > 0]).toEqual(["😀!", true]);
});
