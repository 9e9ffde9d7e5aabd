import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ARTIFACT_LIMITS } from "troupe-runtime";
import { expect, test } from "vitest";
import { project } from "../../cli/program.ts";
import { REFUNDS, secret, startApi } from "../../server/api.ts";
import { pngOf } from "../../support/images.ts";

test("an uploaded page is served as a download that cannot run, and only to those in its session", async () => {
  const { as } = await startApi();
  const name = encodeURIComponent('résumé "1".html');
  const headers = { "content-type": "text/html" };
  const { status, body } = await as("customer").call("POST", `${REFUNDS}/artifacts?name=${name}`, "<p>Hi", headers);
  const download = await as("customer").get(`${REFUNDS}/artifacts/${body.id}`);

  expect([status, download.text, download.type]).toEqual([201, "<p>Hi", "text/html"]);
  expect(download.headers.get("content-disposition")).toBe(`attachment; filename*=UTF-8''${name}`);
  expect(download.headers.get("content-security-policy")).toContain("sandbox");
  expect((await as("customer", { sub: "eve" }).get(`${REFUNDS}/artifacts/${body.id}`)).status).toBe(404);
});

test("a file of the largest size goes up and comes back, and one of JSON or of nothing is kept as it is", async () => {
  const { as } = await startApi();
  const files = [
    ["x".repeat(ARTIFACT_LIMITS.bytes), "text/plain"],
    ['{ "a":  1 }', "application/json"],
    ["", "text/plain"],
  ];
  for (const [content, type] of files) {
    const { body } = await as("customer").call("POST", `${REFUNDS}/artifacts?name=a`, content, {
      "content-type": type,
    });
    expect((await as("customer").get(`${REFUNDS}/artifacts/${body.id}`)).text === content).toBe(true);
  }
});

test("the commands upload, download, switch and explain", async () => {
  const { url } = await startApi();
  const { folder, run } = project({ TROUPE_URL: url, TROUPE_JWT_SECRET: secret });
  const bytes = Buffer.concat([pngOf(), randomBytes(1_000)], 1_000);
  writeFileSync(join(folder, "Dent.PNG"), bytes);

  const { id, mediaType } = JSON.parse((await run("upload refunds r Dent.PNG --role customer --json")).stdout);
  await run(`download refunds r ${id} copy.png`);
  expect([mediaType, readFileSync(join(folder, "copy.png"))]).toEqual(["image/png", bytes]);
  expect((await run(`explain refunds/r/${id}`)).stdout).toContain('"Dent.PNG" image/png, 1000 bytes');

  await run("switch off refunds refund --reason Incident");
  expect((await run("switch list")).stdout).toMatch(/refunds +refund +dev .* Incident/);
  expect((await run("switch on refunds refund")).stdout).toContain("Nothing is switched off.");
});
