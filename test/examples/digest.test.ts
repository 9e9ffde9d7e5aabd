import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

async function node(...args: string[]): Promise<string> {
  const env = { ...process.env, OPENAI_API_KEY: "" };
  return (await promisify(execFile)(process.execPath, args, { env })).stdout;
}

test.each([[[]], [["--cluster"]]])(
  "the digest example %j posts once in each of three ways, and keeps a preference",
  async (flags) => {
    const printed = await node("node_modules/jiti/lib/jiti-cli.mjs", "examples/digest/run.ts", ...flags);
    const [opening, instruction, preference, skill, workflow, scheduled, closing] = printed.split("\n\n");

    expect(opening).toContain("stand-in");
    expect(instruction).toMatch(/Posted:\n {4}- #general.*cactus/s);
    expect(preference).not.toContain("Posted");
    expect(skill).toMatch(
      /Posted:\n {4}1\. #incidents[^\n]*\n {4}2\. #releases[^\n]*\n {4}3\. #general[^\n]*\nAssistant/,
    );
    expect(workflow).toMatch(/Posted:\n {4}1\. #general/);
    expect(scheduled).toMatch(/Posted:\n {4}1\. #incidents/);
    expect(closing).toContain("and 3 were posted. The schedule posted 1.");
  },
  180_000,
);

test("troupe eval compares the example with and without its lesson, and claims nothing of a stand-in", async () => {
  const printed = await node("dist/cli/main.js", "eval", "examples/digest/eval.ts");
  expect(printed).toMatch(/^score +0 +1 +1 +1 to 1 +0\.25$/m);
  expect(printed).toContain("says nothing about quality");
}, 180_000);
