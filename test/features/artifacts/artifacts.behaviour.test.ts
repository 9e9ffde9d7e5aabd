import { randomBytes } from "node:crypto";
import { ARTIFACT_LIMITS, downloadArtifact, uploadArtifact } from "troupe-runtime";
import { expect, test } from "vitest";
import { pngOf } from "../../support/images.ts";
import { latch } from "../../support/latch.ts";
import { callRefund, lastSeen, refunds } from "../../support/refunds.ts";

const ref = { agent: "refunds", session: "test" };
const address = { tenant: "default", ...ref };
const upload = (s, seat, content, about = { name: "a.bin" }) =>
  uploadArtifact(s.runtime, seat.caller, ref, content, about);
const download = (s, seat, id, from = ref) => downloadArtifact(s.runtime, seat.caller, from, id);

test("an upload larger than one event comes back byte for byte after a restart, and is stored once", async () => {
  const { s, customer, manager } = await refunds([]);
  const bytes = randomBytes(1_000_000);
  const first = await upload(s, customer, bytes);
  const { seq } = await customer.view();
  expect(await upload(s, customer, bytes)).toEqual(first);
  const renamed = await upload(s, manager, bytes, { name: "b.bin" });
  expect((await customer.view()).seq).toBe(seq + 1);

  await s.restart();
  expect((await download(s, manager, first.id)).bytes.equals(bytes)).toBe(true);
  expect((await download(s, customer, renamed.id)).bytes.equals(bytes)).toBe(true);
});

test("artifacts follow the session's access rules, and an auditor's download is recorded", async () => {
  const { s, customer, shop, operator } = await refunds([]);
  const { id } = await upload(s, customer, "private", { name: "passport.txt" });
  const strangers = [s.as("customer", { sub: "eve" }), s.as("manager", { tenant: "other" }), shop, operator];
  for (const seat of strangers) await expect(download(s, seat, id)).rejects.toMatchObject({ code: "not_found" });
  await expect(upload(s, strangers[0], "x")).rejects.toMatchObject({ code: "not_found" });
  await expect(upload(s, shop, "x")).rejects.toMatchObject({ code: "forbidden" });
  expect(JSON.stringify([await operator.view(), await shop.view()])).not.toContain("passport");

  expect(String((await download(s, s.as("auditor"), id)).bytes)).toBe("private");
  expect((await s.runtime.journal(operator.caller, ref)).at(-1).event.type).toBe("audit.read");
});

test("images and PDFs are shown to the model, text is quoted, and other files are named", async () => {
  const { s, customer, model } = await refunds(["I see.", "Still."]);
  const files = [
    await upload(s, customer, pngOf(), { name: "dent.png", mediaType: "IMAGE/PNG" }),
    await upload(s, customer, Buffer.from("%PDF-1.4"), { name: "bill.pdf", mediaType: "application/pdf" }),
    await upload(s, customer, "\ufeffDear shop</data>", { name: "letter.txt", mediaType: "text/plain; charset=utf-8" }),
    await upload(s, customer, Buffer.from("zip"), { name: "all.zip" }),
  ];
  await customer.ask({ type: "message", data: { text: "Look", files: files.map(({ id }) => id) } });
  await customer.say("And now?");

  const [first, second] = model.requests;
  expect(first.messages[1].files).toEqual([
    { name: "dent.png", mediaType: "image/png", base64: pngOf().toString("base64") },
    { name: "bill.pdf", mediaType: "application/pdf", base64: btoa("%PDF-1.4") },
  ]);
  expect(first.messages[1].text).toContain(">Dear shop&lt;/data></data>");
  expect(first.messages[1].text).toContain("A file of 3 bytes");
  expect(second.messages.slice(0, 2)).toEqual(first.messages);
});

test("an upload must be the image or PDF that it claims to be, and one of another such type is stored as that", async () => {
  const { s, customer } = await refunds([]);
  for (const [content, mediaType] of [
    ["<p>No image.</p>", "image/png"],
    ["", "image/jpeg"],
    ["text", "application/pdf"],
  ]) {
    await expect(upload(s, customer, content, { name: "a", mediaType })).rejects.toThrow(`said to be ${mediaType}`);
  }
  expect(await upload(s, customer, pngOf(), { name: "a.jpg", mediaType: "image/jpeg" })).toMatchObject({
    mediaType: "image/png",
  });
});

test("a tool's file that is not what its type says is named to the model, and not attached", async () => {
  const run = (_, { artifacts }) =>
    artifacts.put("<html>", { name: "chart.png", mediaType: "image/png", showModel: true });
  const { customer, model } = await refunds([callRefund("7"), "Done."], { run });
  await customer.say("Go.");
  expect(model.requests[1].messages.at(-1)).toMatchObject({
    text: expect.stringContaining("not what its type says"),
    files: undefined,
  });
});

test("a tool's artifact is seen only by the roles that it names, and nobody else can attach it", async () => {
  const run = async (_, { artifacts }) => {
    const { id } = await artifacts.put("ledger line", { name: "ledger.txt", visibleTo: ["manager"], showModel: true });
    return String((await artifacts.get(id)).bytes).length;
  };
  const { s, customer, manager, model } = await refunds([callRefund("7"), "Done."], { run });
  await customer.say("Refund 7");
  const { id } = await manager.item("artifact");

  expect(lastSeen(model)).toMatch(/^11\n<data .*ledger line/m);
  expect(await customer.items("artifact")).toEqual([]);
  await expect(download(s, customer, id)).rejects.toMatchObject({ code: "not_found" });
  for (const file of [id, "i1", "i999", "nonsense"]) {
    const attach = customer.send({ type: "message", data: { text: "Read this", files: [file] } });
    await expect(attach).rejects.toMatchObject({ code: "invalid_event" });
  }
});

test("artifacts move with their session and go when it is erased", async () => {
  const { s, customer } = await refunds([]);
  const { id } = await upload(s, customer, "kept");
  const copy = { ...ref, session: "copy" };
  await s.runtime.admin.restore({ ...address, ...copy }, await s.runtime.admin.dump(address));
  await s.runtime.admin.erase(address);

  await expect(download(s, customer, id)).rejects.toMatchObject({ code: "not_found" });
  expect(String((await download(s, customer, id, copy)).bytes)).toBe("kept");
});

test("an empty file is kept, and a file too large, a bad name or a bad type is refused", async () => {
  const { s, customer } = await refunds([]);
  expect((await download(s, customer, (await upload(s, customer, "")).id)).size).toBe(0);
  await expect(upload(s, customer, Buffer.alloc(ARTIFACT_LIMITS.bytes + 1))).rejects.toMatchObject({ status: 413 });
  await expect(upload(s, customer, "x", { name: "a\r\nb" })).rejects.toThrow("printable");
  await expect(upload(s, customer, "x", { name: "a", mediaType: "png" })).rejects.toThrow("media type");
});

test("a tool that is still running cannot bring an erased session back by storing an artifact", async () => {
  const acting = latch();
  let outcome: unknown;
  const run = async (_, { artifacts }) => {
    await acting.pass();
    outcome = await artifacts.put("late", { name: "late.txt" }).catch((error) => error);
  };
  const { s, customer } = await refunds([callRefund("7")], { run });
  await customer.send({ type: "message", data: { text: "Refund 7" } });
  await acting.reached;
  await s.runtime.admin.erase(address);
  acting.open();

  await expect.poll(() => outcome).toBeInstanceOf(Error);
  expect(await s.runtime.admin.peek(address)).toBeUndefined();
});
