import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { archiveSessions, s3Blobs } from "troupe-runtime";
import { beforeAll, describe, expect, test } from "vitest";
import { as, order, shop } from "../../features/checkpoints/shop.ts";
import { freePort, until } from "../../support/servers.ts";
import { stage } from "../../support/stage.ts";
import { blobsSuite } from "./blobs-suite.ts";

const TOOLS = resolve(".cache/s3-server");
const keys = { accessKeyId: "test-key", secretAccessKey: "test-secret" };
const root = mkdtempSync(join(tmpdir(), "troupe-s3-"));
let endpoint: string;
let opened = 0;
const open = (options = {}) =>
  s3Blobs({ bucket: "shelf", prefix: `tests/${++opened}`, endpoint, credentials: () => keys, ...options });

beforeAll(async () => {
  const rclone = join(TOOLS, "bin/rclone");
  if (!existsSync(rclone))
    execFileSync("micromamba", [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      TOOLS,
      "--override-channels",
      "--channel",
      "conda-forge",
      "rclone",
    ]);
  const address = `127.0.0.1:${await freePort()}`;
  endpoint = `http://${address}`;
  mkdirSync(join(root, "shelf/many/a"), { recursive: true });
  for (let n = 0; n < 1_100; n++) writeFileSync(join(root, `shelf/many/a/${n}`), "");
  const login = `${keys.accessKeyId},${keys.secretAccessKey}`;
  const server = spawn(rclone, ["serve", "s3", root, "--addr", address, "--auth-key", login, "--config", ""], {
    stdio: "ignore",
  });
  await until("rclone serves S3", () => fetch(endpoint));
  return () => {
    server.kill("SIGKILL");
    rmSync(root, { recursive: true, force: true });
  };
});

describe("S3-compatible storage", () => {
  blobsSuite(open);

  test("lists past one page", async () => {
    const listed = await open({ prefix: "many" }).list("a/");
    expect([listed.length, new Set(listed).size]).toEqual([1_100, 1_100]);
  });

  test("tells a missing bucket from a missing key", async () => {
    await expect(open({ bucket: "mistyped" }).get("a/b")).rejects.toThrow(/NoSuchBucket/);
  });

  test("that refuses the credentials leaves the session in the store", async () => {
    const blobs = open({ credentials: () => ({ ...keys, secretAccessKey: "wrong" }) });
    await expect(blobs.get("a/b")).rejects.toThrow(/403 SignatureDoesNotMatch/);
    const s = await stage(shop({ archive: { in: blobs } }).app);
    await s.as("customer").say("Hello");
    await expect(archiveSessions(s.runtime, as("operator"), order)).rejects.toMatchObject({ status: 503 });
    expect((await s.as("customer").view()).items).toHaveLength(2);
  });
});
