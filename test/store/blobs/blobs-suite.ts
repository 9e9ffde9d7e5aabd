import { randomBytes } from "node:crypto";
import { archiveSessions, eraseSession } from "troupe-runtime";
import { expect, test } from "vitest";
import { folderOf } from "../../../src/store/blobs/blobs.ts";
import { as, order, shop } from "../../features/checkpoints/shop.ts";
import { stage } from "../../support/stage.ts";

export function blobsSuite(open) {
  test("gives back the bytes last put, and nothing once they are removed", async () => {
    const blobs = open();
    const bytes = randomBytes(300_000);
    expect(await blobs.get("a/b")).toBeUndefined();
    await blobs.put("a/b", Buffer.from("first"));
    await blobs.put("a/b", bytes);
    expect(bytes.equals(await blobs.get("a/b"))).toBe(true);
    await blobs.remove("a/b");
    await blobs.remove("a/b");
    expect([await blobs.get("a/b"), await blobs.list("a/")]).toEqual([undefined, []]);
  });

  test("lists one folder and not its neighbours", async () => {
    const blobs = open();
    for (const key of ["a/1", "a/deep/2", "ab/3"]) await blobs.put(key, Buffer.from(key));
    expect((await blobs.list("a/")).sort()).toEqual(["a/1", "a/deep/2"]);
    expect(await blobs.list("none/")).toEqual([]);
  });

  test.each(["../a", "a/../b", "/a", "a//b", "a?b", ""])("refuses the key %j", async (key) => {
    await expect(open().put(key, Buffer.from("x"))).rejects.toThrow(/cannot name a blob/);
  });

  test("holds an archived session until it is approved, and none of it once it is erased", async () => {
    const blobs = open();
    const { app, paid } = shop({ archive: { in: blobs } });
    const s = await stage(app);
    const copies = () => blobs.list(folderOf({ tenant: "default", ...order }));
    await s.as("customer").say("Refund 7");
    const { id } = await s.as("manager").item("approval");
    await archiveSessions(s.runtime, as("operator"), order);
    await s.restart();
    await s.as("manager").ask({ type: "approve", item: id });
    await archiveSessions(s.runtime, as("operator"), order);
    expect([paid, await copies()]).toEqual([["7"], [expect.stringMatching(/\.ndjson\.gz$/)]]);
    await eraseSession(s.runtime, as("operator"), order);
    expect(await copies()).toEqual([]);
  });
}
