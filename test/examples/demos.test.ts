import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test.each([
  ["builds", /stand-in.*under way.*app succeeded.*cancelled by grace/s],
  ["procurement", /stand-in.*"payment":"P-1".*pay: succeeded/s],
])("the %s example runs to its end with no API key", async (name, story) => {
  const env = { ...process.env, OPENAI_API_KEY: "" };
  const { stdout } = await promisify(execFile)("npx", ["jiti", `examples/${name}/demo.ts`], { env });
  expect(stdout).toMatch(story);
});
