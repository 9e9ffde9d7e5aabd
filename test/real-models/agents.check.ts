import { defineAgent, openaiModel, runRecords, tool, uploadArtifact } from "troupe-runtime";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { workspace } from "../deploy/programs.ts";
import { pngOf } from "../support/images.ts";
import { stage } from "../support/stage.ts";
import { startLlamaCpp, startOllama, WINDOW_TOKENS } from "./servers.ts";

const programs = workspace();
const urls: Record<string, string> = {};
beforeAll(async () => {
  urls["llama.cpp"] = await startLlamaCpp(programs);
  urls.Ollama = await startOllama(programs);
});
afterAll(() => programs.close());

const ref = { agent: "a", session: "test" };

test("the template really refuses a user after a tool result", async () => {
  const tool_calls = [{ id: "a", type: "function", function: { name: "f", arguments: "{}" } }];
  const user = { role: "user", content: "Hi." };
  const messages = [user, { role: "assistant", tool_calls }, { role: "tool", tool_call_id: "a", content: "1" }, user];
  const response = await fetch(`${urls["llama.cpp"]}/chat/completions`, {
    method: "POST",
    body: JSON.stringify({ messages }),
  });
  expect(await response.text()).toContain("cannot follow a tool result");
});

describe.each([
  ["llama.cpp", "chat"],
  ["llama.cpp", "responses"],
  ["Ollama", "chat"],
] as const)("%s on the %s API", (server, api) => {
  async function using(config = {}) {
    const refunded: string[] = [];
    const real = openaiModel("tiny", { baseUrl: urls[server], api, body: { temperature: 0 } });
    const requests = [];
    const model = { ...real, generate: (request, call) => requests.push(request) && real.generate(request, call) };
    const refund = tool({
      description: "Give money back.",
      input: z.object({ order: z.string() }),
      approval: { from: ["user"] },
      run: ({ order }) => `Gave back ${refunded.push(order)}.`,
    });
    const events = { shipped: { from: ["user"], data: z.unknown() } };
    const s = await stage(
      defineAgent({ name: "a", model, instructions: "Help.", tools: { refund }, events, ...config }),
    );
    return { s, user: s.as("user"), refunded, requests };
  }
  const outcome = ({ state, view, items }) =>
    view?.error ?? [state, items.findLast(({ kind }) => kind === "message").view.text];

  test("an event and a message arrive during an approval, and the approved call runs once after a restart", async () => {
    const { s, user, refunded } = await using();
    expect((await user.say("REFUND 42.")).state).toBe("waiting");
    expect(outcome(await user.ask({ type: "shipped", data: { order: 42 } }))).toEqual(["waiting", "Done."]);
    await user.send({ type: "pause" });
    for (const text of ["Any news?", "Hello?"]) await user.send({ type: "message", data: { text } });
    expect(outcome(await user.ask({ type: "resume" }))).toEqual(["waiting", "Done."]);
    await s.restart();

    expect(outcome(await user.ask({ type: "approve", item: (await user.item("approval")).id }))).toEqual([
      "idle",
      "Done.",
    ]);

    expect(refunded).toEqual(["42"]);
    const { runs } = await runRecords(s.runtime, s.as("operator").caller, "a");
    expect(runs[0]?.inputTokens).toBeGreaterThan(1_000);
  });

  test("tools with tuples, patterns, records and recursion are taken", async () => {
    const tree = z.object({
      get children() {
        return z.array(tree);
      },
    });
    const input = z.object({
      pair: z.tuple([z.string(), z.number()]),
      code: z.string().regex(/\d+x/),
      mail: z.email(),
      day: z.iso.date(),
      anything: z.array(z.unknown()),
      counts: z.record(z.string(), z.number()),
      choice: z.union([z.literal("a"), z.null()]),
      tree,
    });
    const { user } = await using({ tools: { odd: tool({ description: "Odd.", input, run: () => "" }) } });
    expect(outcome(await user.say("Hello."))).toEqual(["idle", "Done."]);
  });

  test.each([
    ["application/pdf", Buffer.from("%PDF-1.4\n%%EOF")],
    // Ollama refuses no image: a model that cannot see is simply not given it.
    ...(server === "Ollama" ? [] : [["image/png", pngOf()]]),
  ])("a file of type %s that the server refuses is left out, and the session goes on", async (mediaType, bytes) => {
    const { s, user } = await using();
    const { id } = await uploadArtifact(s.runtime, user.caller, ref, bytes, { name: "file", mediaType });

    expect(outcome(await user.ask({ type: "message", data: { text: "See this.", files: [id] } }))).toEqual([
      "idle",
      "Done.",
    ]);

    expect((await user.item("leftOut")).view.text).toContain("refused a file");
    expect(outcome(await user.say("And now?"))).toEqual(["idle", "Done."]);
  });

  test("a history that outgrows a window which nobody stated is compacted, and not cut", async () => {
    const { user, requests } = await using();
    const note = "a b c d e f g h ".repeat(WINDOW_TOKENS / 64);
    for (let n = 0; n < 14; n++) expect(outcome(await user.say(note))).toEqual(["idle", "Done."]);
    expect(requests.at(-1).messages[0].text).toMatch(/^<summary>/);
  });

  test("the cap on a reply holds, and a capped reply is no answer", async () => {
    const { user } = await using({ maxOutputTokens: 20 });
    expect(outcome(await user.say("RAMBLE"))).toMatchObject({ message: expect.stringContaining("output token limit") });
  });
});
