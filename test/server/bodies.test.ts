import { buffer } from "node:stream/consumers";
import { route } from "troupe-runtime";
import { expect, test } from "vitest";
import { startApi } from "./api.ts";

const row = { method: "POST", summary: "For this test.", access: "token" } as const;
const routes = [
  route({
    ...row,
    path: "/v1/raw",
    body: "raw",
    maxBodyBytes: 8,
    handle: ({ body }) => new Response(body, { status: 201 }),
  }),
  route({ ...row, path: "/v1/stream", body: "stream", handle: async ({ body }) => (await buffer(body)).length }),
  route({ ...row, path: "/v1/standard", body: "raw", handle: ({ request }) => request().json() }),
  route({ ...row, path: "/v1/silent", handle() {} }),
];

test("a route can take its body as bytes, as a stream or as a standard request", async () => {
  const { call } = (await startApi({ extensions: [{ name: "bodies", routes }] })).as("guest");
  const json = { "content-type": "application/json" };
  expect(await call("POST", "/v1/raw", "{ not", json)).toMatchObject({ status: 201, text: "{ not" });
  expect((await call("POST", "/v1/raw", "123456789")).body.detail).toMatch(/larger than 8 bytes/);
  expect((await call("POST", "/v1/stream", Buffer.alloc(5_000_000), json)).body).toBe(5_000_000);
  expect((await call("POST", "/v1/standard", { a: 1 })).body).toEqual({ a: 1 });
  expect((await call("POST", "/v1/silent")).status).toBe(204);
});
