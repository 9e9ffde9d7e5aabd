import { setMaxListeners } from "node:events";
import { describe, expect, test } from "vitest";

const never = new AbortController().signal;
setMaxListeners(0, never);

/** `openPair` gives the ports of two nodes, or of the same node twice where there is only one. */
export function busSuite(openPair) {
  describe("the bus", () => {
    test("hands requests to a node in the order made, and matches each answer to its request", async () => {
      const [here, there] = await openPair();
      const seen = [];
      await there.bus.serve(there.node, async (message) => ({ echo: message, at: seen.push(message) }));
      const sent = Array.from({ length: 3000 }, (_, n) => n);
      const answers = await Promise.all(sent.map((n) => here.bus.request(there.node, n, never)));
      expect(seen).toEqual(sent);
      expect(answers).toEqual(sent.map((n) => ({ echo: n, at: n + 1 })));
    });

    test("lets a quick answer pass a slow one", async () => {
      const [here, there] = await openPair();
      let finish = (_answer) => {};
      await there.bus.serve(there.node, (message) =>
        message === "slow" ? new Promise((resolve) => (finish = resolve)) : Promise.resolve(undefined),
      );
      const slow = here.bus.request(there.node, "slow", never);
      expect(await here.bus.request(there.node, "quick", never)).toBeUndefined();
      finish("at last");
      expect(await slow).toBe("at last");
    });

    test("answers a node's request to itself", async () => {
      const [here] = await openPair();
      await here.bus.serve(here.node, async (message) => [message]);
      expect(await here.bus.request(here.node, "me", never)).toEqual(["me"]);
    });

    test("rejects a request to a node that is gone", async () => {
      const [here] = await openPair();
      await expect(here.bus.request("nobody", {}, never)).rejects.toThrow();
    });

    test("rejects a request when its signal aborts", async () => {
      const [here, there] = await openPair();
      await there.bus.serve(there.node, () => new Promise(() => {}));
      const controller = new AbortController();
      const waiting = here.bus.request(there.node, {}, controller.signal);
      controller.abort();
      await expect(waiting).rejects.toThrow();
      await expect(here.bus.request(there.node, {}, controller.signal)).rejects.toThrow();
    });

    test("carries requests, answers and publications of several megabytes", async () => {
      const [here, there] = await openPair();
      const large = "漢🎭é".repeat(400_000);
      const heard = [];
      await there.bus.serve(there.node, async (message) => `${message}!`);
      await there.bus.subscribe("large", (message) => heard.push(message === large));
      here.bus.publish("large", large);
      expect((await here.bus.request(there.node, large, never)) === `${large}!`).toBe(true);
      await expect.poll(() => heard).toEqual([true]);
    });

    test("tells every subscriber once and in order, until it unsubscribes", async () => {
      const [here, there] = await openPair();
      const heard = { local: [], remote: [], leaving: [] };
      await here.bus.subscribe("news", (message) => heard.local.push(message));
      await there.bus.subscribe("news", (message) => heard.remote.push(message));
      const leave = await there.bus.subscribe("news", (message) => heard.leaving.push(message));
      for (const n of [1, 2]) here.bus.publish("news", n);
      await expect.poll(() => heard.leaving).toEqual([1, 2]);
      leave();
      here.bus.publish("news", 3);
      await expect.poll(() => heard).toEqual({ local: [1, 2, 3], remote: [1, 2, 3], leaving: [1, 2] });
    });

    test("treats a channel's name as text, never as a pattern", async () => {
      const [here, there] = await openPair();
      const channels = ["a.b", "a.*", "a.>", ">", "a b", "A.B", "a..", "x".repeat(9000), "x".repeat(9001)];
      const heard = [];
      for (const channel of channels) await there.bus.subscribe(channel, (from) => heard.push([channel, from]));
      for (const channel of channels) here.bus.publish(channel, channel);
      await expect.poll(() => heard).toEqual(channels.map((channel) => [channel, channel]));
    });
  });
}
