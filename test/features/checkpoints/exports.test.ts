import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { exportSessions, importSessions } from "troupe-runtime";
import { beforeAll, expect, test } from "vitest";
import { readExport, writeExport } from "../../../src/features/checkpoints/export-format.ts";
import { serve, signToken } from "../../../src/server/serve.ts";
import { createStage } from "../../../src/testing/stage.ts";
import { stage } from "../../support/stage.ts";
import { as, exportOf, importer, order, shop } from "./shop.ts";

let bytes: Buffer;
beforeAll(async () => {
  const s = await createStage(shop().app);
  await s.as("customer").say("Refund 7, s'il vous plaît \u2028 🎭");
  bytes = await exportOf(s.runtime, order);
  await s.close();
});

async function read(chunks, maxBytes = undefined) {
  const sessions = [];
  for await (const session of readExport(chunks, maxBytes)) sessions.push(session);
  return sessions;
}

test("an export reads the same however it is split, and with CRLF or a byte order mark", async () => {
  const whole = await read([bytes]);
  expect(await buffer(writeExport(whole))).toEqual(bytes);
  expect(await read([Buffer.from(`\ufeff${String(bytes).replaceAll("\n", "\r\n")}`)])).toEqual(whole);
  const cuts = fc.array(fc.nat(bytes.length)).map((places) => [0, ...places.sort((a, b) => a - b)]);
  const property = fc.asyncProperty(
    cuts,
    async (at) => void expect(await read(at.map((from, n) => bytes.subarray(from, at[n + 1])))).toEqual(whole),
  );
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("an export that is cut short, has a byte changed or is too large is refused", async () => {
  const property = fc.asyncProperty(fc.nat(bytes.length - 2), async (at) => {
    await expect(read([bytes.subarray(0, at)])).rejects.toMatchObject({ status: 400 });
    await expect(read([Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1)])).rejects.toMatchObject({ status: 400 });
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
  for (const chunks of [[bytes], [Buffer.alloc(5_000, "x")]])
    await expect(read(chunks, 2_000)).rejects.toMatchObject({ status: 413 });
});

test("a session that is malformed, of another tenant or of no agent is refused, and leaves nothing", async () => {
  const s = await stage(shop().app);
  const approval = (dump) => dump.journal.flatMap(({ items = [] }) => items).findLast(({ index }) => index);
  const changes = [
    [/format/, (dump) => dump.format++],
    [/journal is not whole/, (dump) => dump.journal.pop()],
    [/items do not match/, (dump) => dump.head.items++],
    [/journal\.0\.key/, (dump) => Object.assign(dump.journal[0], { key: "j2" })],
    [/effects\.0\.id/, (dump) => dump.effects.push({ id: "head" })],
    [/index/, (dump) => Object.assign(approval(dump), { index: { "default/i/refunds/other": "" } })],
    [/index/, (dump) => Object.assign(approval(dump).index, { [Object.keys(approval(dump).index)[0]]: "{" })],
    [/index/, (dump) => Object.assign(approval(dump).index, { [Object.keys(approval(dump).index)[0]]: "" })],
    [
      /index/,
      (dump) => Object.assign(approval(dump).index, { [Object.keys(approval(dump).index)[0]]: '["~except",5]' }),
    ],
    [/journal\.0\.effects/, (dump) => Object.assign(dump.journal[0], { effects: [null] })],
    [/address/, (dump) => Object.assign(dump, { address: null })],
    [/exported from another tenant/, (dump) => Object.assign(dump.address, { tenant: "other" })],
    [/someone of another tenant/, (dump) => Object.assign(dump.head.root.data.$loop.run.as, { tenant: "other" })],
    [/no agent "gone"/, (dump) => Object.assign(dump.address, { agent: "gone" })],
  ];
  for (const [reason, change] of changes) {
    const [dump] = await read([bytes]);
    change(dump);
    const { imported, refused } = await importSessions(s.runtime, importer, writeExport([dump]));
    expect({ imported, refused }).toMatchObject({ imported: 0, refused: [{ reason: expect.stringMatching(reason) }] });
  }
  expect((await s.runtime.sessions(as("operator"), "refunds")).sessions).toEqual([]);
  await s.as("customer").say("Hello");
  expect((await importSessions(s.runtime, importer, [bytes])).refused).toMatchObject([
    { reason: expect.stringMatching(/already exists/) },
  ]);
});

test("a backup holds only its tenant, reads a session only when it is taken, and names a damaged one", async () => {
  const s = await stage(shop().app);
  for (const session of ["a", "b", "c"]) await s.as("customer", { session }).say("Hello");
  await s.as("customer", { tenant: "default-2" }).say("Hello");
  const { store } = s.runtime.ports;
  const readCold = store.read.bind(store);
  const touched = new Set();
  store.read = (slot, names) => touched.add(slot.key) && readCold(slot, slot.key.endsWith("/b") ? ["gone"] : names);
  const seen = [];
  for await (const exported of readExport(await exportSessions(s.runtime, as("auditor"), { agent: "refunds" })))
    seen.push([exported.address?.session ?? `unreadable ${exported.unreadable.session}`, touched.size]);
  expect(seen).toEqual([
    ["a", 1],
    ["unreadable b", 2],
    ["c", 3],
  ]);
});

test("over HTTP, each act needs its own role and reaches only the caller's tenant", async () => {
  const s = await stage(shop().app);
  await s.as("customer").say("Refund 7");
  const tokens = { secret: "a secret that is long enough for this test" };
  const server = await serve(s.runtime, { port: 0, tokens });
  const status = async (caller, method, path, body = undefined) => {
    const response = await fetch(server.url + path, {
      method,
      body,
      headers: { authorization: `Bearer ${await signToken(caller, tokens)}` },
    });
    await response.arrayBuffer();
    return response.status;
  };
  const S = "/v1/agents/refunds/sessions/test";
  const rows = [
    ["GET", `${S}/export`, "auditor", 200],
    ["GET", "/v1/export", "auditor", 200],
    ["POST", "/v1/import", "troupe:import", 200, bytes],
    ["POST", `${S}/release`, "operator", 200],
    ["POST", "/v1/release", "operator", 200],
    ["POST", `${S}/forks`, "operator", 201],
    ["POST", `${S}/archive`, "operator", 409],
    ["DELETE", S, "operator", 200],
  ];
  for (const [method, path, role, expected, body] of rows) {
    for (const other of ["customer", "manager", "operator", "auditor", "troupe:import"])
      if (other !== role) expect(await status(as(other), method, path, body), `${other} ${path}`).toBe(403);
    if (path.startsWith(S) && expected < 400) expect(await status(as(role, "other"), method, path)).toBe(404);
    expect(await status(as(role), method, path, body), path).toBe(expected);
  }
  expect(await status(importer, "POST", "/v1/import", `not an export\n${"x".repeat(3_000_000)}`)).toBe(400);
  const [{ session }] = (await s.runtime.list(as("operator"), "acts")).entries;
  expect(await status(as("operator"), "DELETE", `/v1/agents/_acts/sessions/${session}`)).toBe(403);
  await server.close();
});
