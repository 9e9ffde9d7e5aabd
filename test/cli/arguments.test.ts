import { expect, test } from "vitest";
import { jsonArgument } from "../../src/cli/command.ts";

test("a JSON argument that is nested too deep is refused with the limit", () => {
  const nested = (levels) => "[".repeat(levels) + "]".repeat(levels);
  expect(jsonArgument("DATA", nested(2))).toEqual([[]]);
  expect(() => jsonArgument("DATA", nested(20_000))).toThrow("may be nested at most 64 levels deep.");
});
