import { defineSession, systemCaller } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { rateLimitsFrom } from "../../../src/runtime/admission/rate-limits.ts";
import { stage } from "../../support/stage.ts";

const door = defineSession({
  name: "door",
  roles: { user: { sessions: "all", start: true } },
  events: { knock: { from: ["user"] } },
  on: { knock() {} },
});
const knock = { type: "knock" };

test("each caller and each tenant has a rate of its own, which the app's own events do not use", async () => {
  const s = await stage(door, { rateLimits: rateLimitsFrom({ TROUPE_CALLER_RATE: "2/h", TROUPE_TENANT_RATE: "3/h" }) });
  const codeOf = (sub, tenant = "a") =>
    s
      .as("user", { sub, tenant })
      .send(knock)
      .then(
        () => "ok",
        ({ status }) => status,
      );

  const codes = [];
  for (const sub of ["ann", "ann", "ann", "ann", "bob", "bob"]) codes.push(await codeOf(sub));

  expect(codes).toEqual(["ok", "ok", 429, 429, "ok", 429]);
  await expect(s.runtime.publish({ sub: "ann", tenant: "a", roles: ["user"] }, "news", knock)).rejects.toMatchObject({
    status: 429,
  });
  expect(await codeOf("ann", "b")).toBe("ok");
  await s.runtime.send(systemCaller("a"), { agent: "door", session: "test" }, knock);
  await s.advance("30m");
  expect([await codeOf("ann"), await codeOf("ann")]).toEqual(["ok", 429]);
});

test("a rate that cannot be read is refused", async () => {
  expect(() => rateLimitsFrom({ TROUPE_TENANT_RATE: "20" })).toThrow("such as 20/s");
  await expect(stage(door, { rateLimits: { perCaller: { perMinute: 5 } } })).rejects.toThrow("rateLimits");
});
