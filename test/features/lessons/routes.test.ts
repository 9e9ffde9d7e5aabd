import { defineAgent } from "troupe-runtime";
import { createStage } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { serve, signToken } from "../../../src/server/serve.ts";
import { obedient } from "../../support/skills-and-mcp.ts";

test("lessons, capabilities, ratings and run records are managed over HTTP", async () => {
  const s = await createStage(
    defineAgent({ name: "a", model: obedient(), instructions: "Help.", lessons: true, capabilities: {} }),
  );
  const tokens = { secret: "a-secret-that-is-long-enough-for-hs256" };
  const server = await serve(s.runtime, { port: 0, tokens });
  onTestFinished(() => server.close().then(s.close));
  async function request(role: string, method: string, path: string, body?: object) {
    const headers = {
      authorization: `Bearer ${await signToken({ sub: role, roles: [role] }, tokens)}`,
      "content-type": "application/json",
    };
    const response = await fetch(`${server.url}/v1/agents/a${path}`, { method, headers, body: JSON.stringify(body) });
    return response.status === 200 ? response.json() : response.status;
  }

  for (const text of ["One.", "Two.", "Three."]) await request("user", "POST", "/lessons", { text });
  await request("user", "PUT", "/lessons/p1", { text: "Uno." });
  expect(await request("user", "DELETE", "/lessons/p2")).toBe(204);
  expect(await request("user", "GET", "/lessons?limit=1")).toMatchObject({ lessons: [{ text: "Uno." }], next: "1" });
  expect(await request("user", "GET", "/lessons?cursor=1")).toMatchObject({ lessons: [{ text: "Three." }] });
  expect([
    await request("user", "POST", "/lessons", { text: " " }),
    await request("operator", "GET", "/lessons"),
  ]).toEqual([400, 403]);

  expect(await request("user", "PUT", "/capabilities/remember", { on: false })).toBe(403);
  await request("operator", "PUT", "/capabilities/remember", { on: false });
  expect(await request("operator", "GET", "/capabilities")).toEqual({
    capabilities: [{ name: "remember", on: false }],
  });

  const message = (await s.as("user").say("hello")).items.at(-1)?.id;
  await request("user", "POST", "/sessions/test/ratings", { message, score: 1 });
  expect(await request("operator", "GET", "/run-records")).toMatchObject({
    runs: [{ feedback: 1, used: { lessons: [{}, {}] } }],
  });
  expect(await request("user", "DELETE", "/lessons")).toBe(204);
  expect(await request("user", "GET", "/lessons")).toEqual({ lessons: [] });
});
