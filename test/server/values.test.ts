import { defineItem, defineSession, serve } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { jsonArgument, numberArgument } from "../../src/http/command.ts";
import { payloadOf } from "../../src/http/webhook-signatures.ts";
import { stage } from "../support/stage.ts";
import { callerAt, secret, tokenFor } from "./api.ts";

const data = z.object({
  at: z.date(),
  id: z.bigint(),
  tags: z.set(z.string()),
  stock: z.map(z.string(), z.bigint()),
  bytes: z.instanceof(Uint8Array),
});
const entry = defineItem({ kind: "entry", data, views: { user: (item) => item.data } });
const ledger = defineSession({
  name: "ledger",
  roles: { user: { sessions: "own", start: true } },
  events: { add: { from: ["user"], data }, echo: { from: ["user"], data: z.unknown() } },
  items: [entry],
  on: {
    add: (step, event) => void step.add(entry.create(event.data)),
    echo: (step, event) => step.reply(event.data),
  },
});

async function startLedger() {
  const server = await serve((await stage(ledger)).runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  return { url: server.url, token: await tokenFor("user") };
}

test("what JSON lacks goes in through the client, and comes back in one form by reading and by streaming", async () => {
  const session = createClient(await startLedger()).session("ledger", "a");
  const [tags, stock] = [new Set(["a"]), new Map([["nails", 2n]])];
  await session.send({ type: "add", data: { at: new Date(0), id: 2n ** 70n, tags, stock, bytes: Buffer.from("hi") } });
  const view = {
    at: "1970-01-01T00:00:00.000Z",
    id: "1180591620717411303424",
    tags: ["a"],
    stock: [["nails", "2"]],
    bytes: "aGk=",
  };
  expect((await session.view()).items[0].view).toEqual(view);
  const live = session.watch();
  onTestFinished(() => live.close());
  expect((await live.until((state) => state.session)).session.items[0].view).toEqual(view);
});

test("a number in a body, an argument or a webhook arrives exactly or is refused", async () => {
  const { url, token } = await startLedger();
  const echo = (json) => callerAt(url, token).send("/v1/agents/ledger/sessions/a", `{"type":"echo","data":${json}}`);
  const [whole, decimal] = ["9007199254740993", "0.12345678901234567890"];
  expect((await echo(`[${whole}, 0.1]`)).body.reply).toEqual([whole, 0.1]);
  for (const json of [decimal, "1e400"]) expect((await echo(json)).body.detail).toMatch(/at data .* rounding/);
  expect(jsonArgument("It", whole)).toBe(BigInt(whole));
  expect(() => jsonArgument("It", decimal)).toThrow(/rounding/);
  expect(numberArgument("It", "12.5")).toBe(12.5);
  for (const text of [whole, decimal, "", "0x10"]) expect(() => numberArgument("It", text)).toThrow(/15 digits/);
  expect(payloadOf(Buffer.from(`[${whole},${decimal}]`))).toEqual([BigInt(whole), decimal]);
});
