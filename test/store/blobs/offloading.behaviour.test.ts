import { randomBytes } from "node:crypto";
import {
  archiveSessions,
  downloadArtifact,
  eraseSession,
  folderBlobs,
  forkSession,
  importSessions,
  uploadArtifact,
} from "troupe-runtime";
import { expect, test } from "vitest";
import { as, exportOf, importer, order, shop, tempFolder } from "../../features/checkpoints/shop.ts";
import { latch } from "../../support/latch.ts";
import { stage } from "../../support/stage.ts";

const photo = randomBytes(900_000);
const upload = (runtime, to = order) => uploadArtifact(runtime, as("customer"), to, photo, { name: "photo.bin" });
const hasPhoto = async (runtime, id, from = order) =>
  photo.equals((await downloadArtifact(runtime, as("auditor"), from, id)).bytes);
const AFTER_A_DAY = Date.now() + 86_400_000;

/** An app with a blob store whose requests a test can fail or hold up, through `before`. */
async function setUp(options = {}) {
  const folder = folderBlobs(tempFolder(), { shared: true });
  const before: Record<string, (() => unknown) | undefined> = {};
  const guarded = ["put", "get", "list", "remove"].map((name) => [
    name,
    async (...args) => {
      await before[name]?.();
      return folder[name](...args);
    },
  ]);
  const { app } = shop({ blobs: Object.fromEntries(guarded), ...options });
  return { s: await stage(app), app, before, folder, stored: () => folder.list("values/") };
}

const fail = () => Promise.reject(new Error("The blob store is down."));

test("an upload and a large message go to the blob store, and small records do not", async () => {
  const { s, folder, stored } = await setUp();
  await s.as("customer").say("Hello");
  expect(await stored()).toEqual([]);
  const { id } = await upload(s.runtime);
  const letter = "A long letter. ".repeat(5_000);
  await s.as("customer").say(letter);
  await s.restart();
  expect(await hasPhoto(s.runtime, id)).toBe(true);
  expect(JSON.stringify(await s.as("customer").view())).toContain(letter);
  const blobs = await Promise.all((await stored()).map((key) => folder.get(key)));
  expect(Buffer.concat(blobs).length).toBeGreaterThan(photo.length + letter.length);
});

test("a fork, an export and the archive carry the bytes, and an erasure leaves none", async () => {
  const { s, app, stored } = await setUp({ archive: { in: folderBlobs(tempFolder(), { shared: true }) } });
  const { id } = await upload(s.runtime);
  const own = (await stored()).length;
  // Another store uses the same place, for a copy of the same session.
  const other = await stage(app);
  await importSessions(other.runtime, importer, [await exportOf(s.runtime, order)]);
  const fork = await forkSession(s.runtime, as("operator"), order, {});
  await archiveSessions(s.runtime, as("operator"), order);
  expect(await stored()).toHaveLength(2 * own);
  expect([await hasPhoto(s.runtime, id), await hasPhoto(s.runtime, id, fork)]).toEqual([true, true]);
  await eraseSession(s.runtime, as("operator"), order);
  expect(await hasPhoto(other.runtime, id)).toBe(true);
  await eraseSession(other.runtime, as("operator"), order);
  expect(await stored()).toEqual([]);
});

test("a slow blob store holds up no other session, and an upload is not acknowledged before its bytes are stored", async () => {
  const { s, before } = await setUp();
  const put = latch();
  before.put = put.pass;
  let acknowledged = false;
  const uploading = upload(s.runtime).finally(() => {
    acknowledged = true;
  });
  await put.reached;
  await s.runtime.ask(as("customer"), { ...order, session: "other" }, { type: "message", data: { text: "Hi" } });
  expect(acknowledged).toBe(false);
  put.open();
  expect(await hasPhoto(s.runtime, (await uploading).id)).toBe(true);
});

test("while the blob store is down an upload is refused and a download says so, and both work afterwards", async () => {
  const { s, before } = await setUp();
  before.put = fail;
  await expect(upload(s.runtime)).rejects.toMatchObject({ code: "unavailable" });
  before.put = undefined;
  const { id } = await upload(s.runtime);
  before.get = fail;
  await expect(hasPhoto(s.runtime, id)).rejects.toMatchObject({ code: "unavailable" });
  before.get = undefined;
  await s.runtime.ports.store.sweep(AFTER_A_DAY);
  expect(await hasPhoto(s.runtime, id)).toBe(true);
});

test("blobs that an interrupted erasure or upload left behind are removed later", async () => {
  const { s, before, stored } = await setUp();
  await upload(s.runtime);
  before.remove = fail;
  await eraseSession(s.runtime, as("operator"), order);
  before.remove = undefined;
  expect(await stored()).not.toEqual([]);
  await s.restart();
  await expect.poll(() => s.runtime.ports.store.sweep().then(stored)).toEqual([]);

  // Every second blob fails, so the commit that would refer to the others never happens.
  let puts = 0;
  before.put = () => (++puts % 2 === 0 ? fail() : undefined);
  const source = await stage(shop().app);
  await upload(source.runtime);
  await importSessions(s.runtime, importer, [await exportOf(source.runtime, order)]).catch(() => {});
  await expect.poll(stored).not.toEqual([]);
  await s.runtime.ports.store.sweep();
  expect(await stored()).not.toEqual([]);
  await expect.poll(() => s.runtime.ports.store.sweep(AFTER_A_DAY).then(stored)).toEqual([]);
});

test("a damaged blob is never taken for the value, and does not stop an export of the other sessions", async () => {
  const { s, folder, stored } = await setUp();
  const { id } = await upload(s.runtime);
  await s.as("customer", { session: "whole" }).say("Still here");
  await folder.put((await stored())[0], Buffer.from('"AAAA"'));
  await expect(hasPhoto(s.runtime, id)).rejects.toThrow(/is missing/);
  expect(`${await exportOf(s.runtime)}`).toMatch(/unreadable.*Still here/s);
});
