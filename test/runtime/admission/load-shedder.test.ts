import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { LIMITS } from "../../../src/machines/limits.ts";
import { LoadShedder } from "../../../src/runtime/admission/load-shedder.ts";

const IDLE = { utilization: 0.2, memory: 0.3, lagMs: 1 };
const LAGGING = { utilization: 1, memory: 0.3, lagMs: 400 };

beforeEach(() => void vi.useFakeTimers({ toFake: ["performance"] }));
afterEach(() => void vi.useRealTimers());

function node() {
  let take: (sample: typeof IDLE) => void;
  const shedder = new LoadShedder(
    () => 0,
    (given) => {
      take = given;
    },
  );
  const all = [];
  const send = (tenant, sub, count = 1) =>
    Array.from({ length: count }, () => {
      const request = { state: "waiting", leave: () => {} };
      request.leave = shedder.admit({ tenant, sub }, (refusal) => {
        request.state = refusal ? "refused" : "admitted";
      });
      all.push(request);
      return request;
    });
  const pass = (samples, sample) => {
    for (let n = 0; n < samples; n++) {
      vi.advanceTimersByTime(100);
      take(sample);
    }
  };
  return { send, pass, count: (state) => all.filter((request) => request.state === state).length };
}

test("a burst is let in a part at a time, and wholly on a node that has time to spare", () => {
  const { send, pass, count } = node();
  send("a", "ann", 2_000);
  expect([count("admitted"), count("refused")]).toEqual([512, 0]);

  pass(30, IDLE);

  expect(count("admitted")).toBe(2_000);
});

test.each([
  ["lags", LAGGING],
  ["is short of memory", { ...IDLE, memory: 0.95 }],
])("a node that %s takes on less, and refuses at once what would wait long", (_, sample) => {
  const { send, pass, count } = node();
  const first = send("a", "ann", 1_000);
  pass(10, sample);
  const admitted = count("admitted");

  for (const request of first.slice(0, 200)) request.leave();

  expect(admitted).toBeLessThan(530);
  expect(count("admitted")).toBe(admitted);
  expect(send("a", "ann")[0].state).toBe("refused");
  pass(100, sample);
  expect(count("waiting")).toBe(0);
});

test.each([
  ["tenant", "quiet", "ann"],
  ["caller of the same tenant", "noisy", "bob"],
])("with no room left to wait, the heaviest is refused, and another %s is served next", (_, tenant, sub) => {
  const { send, count } = node();
  const noisy = send("noisy", "ann", 512 + LIMITS.crowd + 10);
  expect(count("refused")).toBe(10);

  const [light] = send(tenant, sub);
  expect([light.state, count("refused")]).toEqual(["waiting", 11]);

  for (const request of noisy.slice(0, 2)) request.leave();
  expect(light.state).toBe("admitted");
});

test("a few hundred callers who each wait for their answer are never refused, however much the node lags", () => {
  const { send, pass, count } = node();
  const requests = send("a", "ann", 400);

  for (let round = 0; round < 2_000; round++) {
    if (round % 10 === 0) pass(1, LAGGING);
    requests.shift().leave();
    requests.push(...send("a", "ann"));
  }

  expect(count("refused")).toBe(0);
});

test("a request whose caller has gone gives up its place", () => {
  const { send, count } = node();
  const requests = send("a", "ann", 514);

  requests[512].leave();
  requests[0].leave();

  expect(requests.slice(512).map(({ state }) => state)).toEqual(["waiting", "admitted"]);
  expect(count("admitted")).toBe(513);
});
