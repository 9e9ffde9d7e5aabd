import { expect, test } from "vitest";
import { shop } from "../features/checkpoints/shop.ts";
import { latch } from "../support/latch.ts";
import { stage } from "../support/stage.ts";

test("a check that looked before a slow worker acted is not final, however late it reports", async () => {
  const [acting, looking] = [latch(), latch()];
  let paid = false;
  const refund = {
    approval: undefined,
    timeout: "2s",
    async run() {
      await acting.pass();
      paid = true;
      throw new Error("The connection was reset.");
    },
    reconcile: () => (paid ? { outcome: "succeeded" } : looking.pass().then(() => ({ outcome: "absent" }))),
  };
  const s = await stage(shop({ refund }).app);
  const operator = s.as("operator");
  const errors = async () =>
    (await s.runtime.journal(operator.caller, { agent: "refunds", session: "test" })).filter(
      ({ event }) => event.type === "effect.error",
    );
  await s.as("customer").send({ type: "message", data: { text: "Refund 7" } });
  await acting.reached;
  await s.advance("2s");
  await looking.reached;
  acting.open();
  await expect.poll(errors).toHaveLength(2);
  looking.open();
  const { items } = await operator.until((view) => view.items.some(({ state }) => /succeeded|failed/.test(state)));
  expect(items.find(({ kind }) => kind === "toolCall").state).toBe("succeeded");
});
