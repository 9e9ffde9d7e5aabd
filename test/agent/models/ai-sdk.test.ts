import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { aiSdkModel, signToken } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { describe, expect, onTestFinished, test } from "vitest";
import { pngOf } from "../../support/images.ts";
import { freePort } from "../../support/servers.ts";
import { folderOf } from "../../support/skills-and-mcp.ts";
import { languageModel, PACKAGES } from "./ai-sdk-packages.mjs";
import { ask, failure, following, hello, user } from "./conversation.ts";
import { localProvider, THOUGHT } from "./local-providers.ts";

describe.each(PACKAGES)("$vendor in specification $version", (used) => {
  const isClaude = used.vendor === "anthropic";
  async function served(alter = undefined, options = {}) {
    const { bodies, baseURL } = await localProvider(used.vendor, alter);
    const given = await languageModel(used, baseURL);
    expect(given.specificationVersion).toBe(used.version);
    return { bodies, model: aiSdkModel(given, options) };
  }

  test("streams its thinking, counts every token, and gets its signature back with its call", async () => {
    const { model } = await served();
    const thoughts = [];
    const reply = await ask(model, hello, { onReasoning: (text) => thoughts.push(text) });

    expect(thoughts).toEqual([THOUGHT]);
    expect(reply).toMatchObject({
      reasoning: THOUGHT,
      toolCalls: [{ name: "refund", arguments: '{"order":"42"}' }],
      usage: {
        inputTokens: 100,
        outputTokens: 25,
        cachedTokens: 60,
        ...(isClaude ? { cacheWriteTokens: 30 } : { reasoningTokens: 20 }),
      },
    });
    expect((await ask(model, following(reply))).text).toBe("Refunded.");
    const unsigned = await failure(ask(model, following({ ...reply, opaque: undefined })));
    expect(unsigned).toMatchObject({ kind: "rejected", providerSaid: expect.stringMatching(/sign/) });
  });

  test("is sent files, and Claude is asked to cache", async () => {
    const { model, bodies } = await served();
    const base64 = pngOf().toString("base64");
    await ask(model, {
      ...hello,
      messages: [{ ...user("See."), files: [{ name: "a.png", mediaType: "image/png", base64 }] }],
    });

    expect(JSON.stringify(bodies[0])).toContain(`"data":"${base64}"`);
    expect(JSON.stringify(bodies[0]).match(/"cache_control"/g)?.length).toBe(isClaude ? 2 : undefined);
  });

  const [cut, overloaded] = [
    ({ events }) => ({ events: events.slice(0, -(isClaude ? 2 : 1)) }),
    { type: "overloaded_error", code: 503, status: "UNAVAILABLE", message: "Overloaded" },
  ];
  const tooLong = isClaude
    ? "prompt is too long: 9 tokens > 8 maximum"
    : "The input token count (9) exceeds the maximum number of tokens allowed (8).";
  test.each([
    ["a cut stream", cut, { kind: "transient", billed: true }],
    [
      "a silence",
      (answer) => ({ ...cut(answer), stall: true }),
      { kind: "transient", message: expect.stringContaining("sent nothing") },
    ],
    ["an overload", () => ({ status: 529, refusal: overloaded }), { reason: "outage", billed: false }],
    [
      "a rate limit",
      () => ({ status: 429, headers: { "retry-after": "7" }, refusal: {} }),
      { reason: "rate_limit", retryAfterMs: 7_000 },
    ],
    ["an overflow", () => ({ refusal: { type: "invalid_request_error", message: tooLong } }), { kind: "too_long" }],
    [
      "a wrong key",
      () => ({ status: 401, refusal: { message: "invalid x-api-key" } }),
      { kind: "rejected", reason: "key" },
    ],
    [
      "an error within the stream",
      (answer) => ({ events: [...cut(answer).events, { type: "error", error: overloaded }] }),
      { kind: "transient" },
    ],
  ])("%s fails the reply", async (title, alter, expected) => {
    const { model } = await served(alter, { idleTimeout: title === "a silence" ? 200 : "1m" });
    expect(await failure(ask(model))).toMatchObject({ name: "ModelError", ...expected });
  });
});

test("each package completes a call whose approval outlasts a kill -9", async () => {
  const folder = folderOf({});
  const [claude, gemini, port] = await Promise.all([localProvider("anthropic"), localProvider("google"), freePort()]);
  const [LEDGER, secret] = [join(folder, "ledger"), "s".repeat(32)];
  const env = {
    LEDGER,
    anthropic: claude.baseURL,
    google: gemini.baseURL,
    TROUPE_DATA: folder,
    TROUPE_JWT_SECRET: secret,
    TROUPE_PORT: `${port}`,
  };
  async function start() {
    const node = spawn(process.execPath, ["dist/cli/main.js", "dev", "test/agent/models/ai-sdk-app.mjs"], {
      env,
      stdio: "ignore",
    });
    onTestFinished(() => void node.kill("SIGKILL"));
    await expect.poll(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).ok, { timeout: 60_000 }).toBe(true);
    return node;
  }
  const client = createClient({
    url: `http://127.0.0.1:${port}`,
    token: await signToken({ sub: "ann", roles: ["user"] }, { secret }),
  });
  const names = PACKAGES.map(({ vendor, version }) => `${vendor}-${version}`);

  const first = await start();
  const approvals = new Map();
  for (const name of names) {
    const { items } = await client.session(name, "s").ask({ type: "message", data: { text: "Refund 42." } });
    approvals.set(name, items.find(({ kind }) => kind === "approval").id);
  }
  first.kill("SIGKILL");
  await once(first, "exit");
  await start();

  for (const [name, item] of approvals) {
    const { state, items } = await client.session(name, "s").ask({ type: "approve", item });
    expect([name, state, items.at(-1).view.text]).toEqual([name, "idle", "Refunded."]);
  }
  expect(readFileSync(LEDGER, "utf8")).toBe(names.map((name) => `${name} 42\n`).join(""));
}, 150_000);

test("a call that the provider ran itself is not run again, and goes back with its result", async () => {
  const prompts = [];
  const search = { toolCallId: "s1", toolName: "search" };
  const parts = [
    { type: "tool-call", ...search, input: '{"q":"hours"}', providerExecuted: true },
    { type: "tool-result", ...search, result: ["until five"] },
    { type: "text-delta", id: "t", delta: "Until five." },
    { type: "finish", finishReason: { unified: "stop" } },
  ];
  const doStream = async ({ prompt }) => ({ stream: prompts.push(prompt) && ReadableStream.from(parts) });
  const model = aiSdkModel({ specificationVersion: "v3", provider: "own", modelId: "m", doStream });

  const reply = await ask(model);
  await ask(model, following(reply));

  expect(reply.toolCalls).toEqual([]);
  expect(prompts[1][2].content).toMatchObject([
    { type: "tool-call", input: { q: "hours" }, providerExecuted: true },
    { type: "tool-result", output: { type: "json", value: ["until five"] } },
    { type: "text", text: "Until five." },
  ]);
});

test("other specifications and unknown options are refused by name", () => {
  const model = { specificationVersion: "v3", provider: "own", modelId: "m", doStream() {} };
  expect(() => aiSdkModel({ ...model, specificationVersion: "v1" })).toThrow("takes v2 to v4");
  expect(() => aiSdkModel(model, { contextwindow: 1 })).toThrow("Did you mean `contextWindow`?");
  expect(() => aiSdkModel(model, { price: { input: 1 } })).toThrow("needs `input` and `output`");
});
