import { defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { Pacer } from "../../src/actors/pacer.ts";
import { stage } from "../support/stage.ts";

const FLOOD = 2_000;

/** Sessions with a timer, and the tenants of those whose timer has fired, in order. */
async function alarms() {
  const heard: string[] = [];
  const alarm = defineSession({
    name: "alarm",
    roles: { user: { sessions: "all", start: true } },
    machine: (chart) => chart({ initial: "set", states: { set: { after: { "1h": "rung" } }, rung: {} } }),
  });
  const observer = { entry: ({ tenant }, { event }) => event.type === "timer.fired" && heard.push(tenant) };
  const s = await stage(alarm, { extensions: [{ name: "listener", observer }] });
  return { s, heard };
}

test("one tenant's timer does not wait behind another's flood of earlier ones", async () => {
  const { s, heard } = await alarms();
  await Promise.all(
    Array.from({ length: FLOOD }, (_, n) => s.as("user", { tenant: "noisy", session: `s${n}` }).start()),
  );
  await s.advance("1s");
  await s.as("user", { tenant: "quiet" }).start();

  await s.restart({ down: "2h" });

  await expect.poll(() => heard.length).toBe(FLOOD + 1);
  expect(heard.indexOf("quiet")).toBeLessThan(FLOOD / 2);
});

test("a flood of deliveries runs a part at a time and in order, and another tenant's goes next", async () => {
  const pacer = new Pacer();
  const begun: string[] = [];
  const deliver = (tenant, n) => pacer.run(tenant, async () => void begun.push(`${tenant} ${n}`));

  const all = [...Array.from({ length: FLOOD }, (_, n) => deliver("noisy", n)), deliver("quiet", 0)];

  expect(begun).toHaveLength(256);
  await Promise.all(all);
  expect(begun.splice(257, 1)).toEqual(["quiet 0"]);
  expect(begun).toEqual(Array.from({ length: FLOOD }, (_, n) => `noisy ${n}`));
});
