import { describe, expect, test } from "vitest";

const never = new AbortController().signal;
const ref = (effect) => ({ session: "session", effect: `${effect}` });

export function collector(room = async () => {}) {
  const effects = [];
  return { effects, room, accept: ({ effect }) => void effects.push(effect) };
}

export function queueSuite(openPair) {
  describe("the effect queue", () => {
    test("delivers each effect to a consumer of its own queue, even one that starts later", async () => {
      const [here, there] = await openPair();
      const [tools, models] = [collector(), collector()];
      const sent = Array.from({ length: 600 }, (_, n) => `${n}`);
      for (const n of sent) here.queue.push("tools", ref(n));
      here.queue.push("model: {gpt} é", ref("m"));
      await there.queue.consume("tools", tools);
      await there.queue.consume("model: {gpt} é", models);
      await expect.poll(() => [tools.effects, models.effects]).toEqual([sent, ["m"]]);
    });

    test("gives a consumer nothing more until it has room", async () => {
      const [here, there] = await openPair();
      let makeRoom = () => {};
      const full = new Promise((resolve) => (makeRoom = resolve));
      const slow = collector(async () => (slow.effects.length > 0 ? full : undefined));
      const witness = collector();
      await there.queue.consume("slow", slow);
      await there.queue.consume("witness", witness);
      here.queue.push("slow", ref(1));
      await expect.poll(() => slow.effects).toEqual(["1"]);
      here.queue.push("slow", ref(2));
      here.queue.push("witness", ref(3));
      await expect.poll(() => witness.effects).toEqual(["3"]);
      expect(slow.effects).toEqual(["1"]);
      makeRoom();
      await expect.poll(() => slow.effects).toEqual(["1", "2"]);
    });

    test("leaves later effects to the next consumer once one has stopped", async () => {
      const [here, there] = await openPair();
      const [first, second] = [collector(), collector()];
      const stop = await there.queue.consume("tools", first);
      await stop();
      here.queue.push("tools", ref(1));
      await here.queue.consume("tools", second);
      await expect.poll(() => second.effects).toEqual(["1"]);
      expect(first.effects).toEqual([]);
    });

    test("never grants more permits than the limit, across nodes", async () => {
      const nodes = await openPair();
      let running = 0;
      const levels = await Promise.all(
        Array.from({ length: 30 }, async (_, n) => {
          const release = await nodes[n % 2].queue.permit("model", { concurrency: 3 }, new AbortController().signal);
          const level = ++running;
          await new Promise((resolve) => setTimeout(resolve, 5));
          running--;
          release();
          return level;
        }),
      );
      expect(Math.max(...levels)).toBe(3);
    });

    test("stops waiting for a permit when the signal aborts, and loses no permit by it", async () => {
      const [here, there] = await openPair();
      const limit = { concurrency: 1 };
      const release = await here.queue.permit("tool", limit, never);
      const controller = new AbortController();
      const waiting = there.queue.permit("tool", limit, controller.signal);
      await there.queue.permit("another tool", limit, never);
      controller.abort();
      await expect(waiting).rejects.toThrow();
      release();
      expect(await there.queue.permit("tool", limit, never)).toBeTypeOf("function");
    });

    test("holds back the start that is one past the rate until the next second", async () => {
      const nodes = await openPair();
      const began = Date.now();
      await Promise.all([0, 1, 0, 1].map((n) => nodes[n].queue.permit("rated", { perSecond: 3 }, never)));
      expect(Date.now() - began).toBeGreaterThan(950);
    });
  });
}
