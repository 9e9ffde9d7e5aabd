import { archiveSessions, defineApp, defineSession, folderBlobs, startRuntime } from "troupe-runtime";
import { expect, test } from "vitest";
import { z } from "zod";
import { checkStored } from "../../../src/features/checkpoints/check.ts";
import { openCopy } from "../../../src/features/checkpoints/open-store.ts";
import { orders } from "./orders.ts";
import { as, order, shop, tempFolder } from "./shop.ts";

const desk = { agent: "desk", session: "one" };

async function stored(app, fill) {
  const data = tempFolder();
  const runtime = await startRuntime(app, { data });
  await fill(runtime);
  await runtime.close();
  return async (next) => {
    const lines = [];
    for await (const { findings } of checkStored(next, await openCopy(data)))
      lines.push(...findings.map(({ severity, message }) => `${severity}: ${message}`));
    return lines.join("\n");
  };
}

test("it names what new code would do to open, closed and archived items", async () => {
  const app = { archive: { in: folderBlobs(tempFolder()) } };
  const check = await stored(orders(1, { app }), async (runtime) => {
    await runtime.send(as("clerk"), desk, { type: "place" });
    await runtime.ask(as("clerk"), desk, { type: "accept", item: "i1" });
    await runtime.send(as("clerk"), desk, { type: "place" });
    await archiveSessions(runtime, as("operator"), desk);
  });
  const onlyOpen = { 2: ({ state }) => (state === "waiting" ? { state: "inReview", data: { cents: 1 } } : {}) };
  expect(await check(orders(2, { app }))).toBe("");
  expect(await check(orders(2, { app, item: { migrations: onlyOpen } }))).toMatch(/^error: The order "i1" .* cents/);
  expect(await check(orders(2, { app, item: { version: 1 } }))).toMatch(/^error: The order "i2" .*waiting/);
  expect(await check(orders(1, { app, item: { data: z.object({ note: z.string() }) } }))).toMatch(
    /^warning: .*"i2" does not fit its schema/,
  );
  expect(await check(orders(2))).toMatch(/^error: .*has no `archive`/);
  expect(await check(defineApp({ ...app, agents: [defineSession({ name: "other", roles: {} })] }))).toMatch(
    /agent is no longer defined/,
  );
});

test("it warns of an open call whose tool is gone, and starts none of the app's extensions", async () => {
  const check = await stored(shop().app, (runtime) =>
    runtime.ask(as("customer"), order, { type: "message", data: { text: "Refund 7" } }),
  );
  const extensions = [{ name: "eager", setUp: expect.unreachable, start: expect.unreachable }];
  expect(await check(shop({ extensions }).app)).toBe("");
  expect(await check(shop({ agent: { tools: {} } }).app)).toMatch(/^warning: .*tool "refund" is no longer defined/);
});
