import { describe, expect, it } from "vitest";
import { checkOptions, checkSynchronous } from "../../src/machines/strict-options.ts";

const KNOWN = ["approval", "attempts", "timeout", "expiresAfter", "run"];

describe("checkOptions", () => {
  it.each([
    ["aproval", "approval"],
    ["needsApproval", "approval"],
    ["timeoutMs", "timeout"],
    ["expires_after", "expiresAfter"],
    ["expires", "expiresAfter"],
    ["atempt", "attempts"],
  ])("names %s and suggests %s", (wrong, right) => {
    expect(() => checkOptions("The tool", { [wrong]: 1 }, KNOWN)).toThrow(
      `The tool has no option \`${wrong}\`. Did you mean \`${right}\`?`,
    );
  });

  it("lists the options when none is near", () => {
    expect(() => checkOptions("The tool", { colour: 1 }, KNOWN)).toThrow("Choose from `approval`, `attempts`");
  });

  it.each([null, true, "yes", []])("refuses %j in place of an object", (given) => {
    expect(() => checkOptions("The rule", given, KNOWN)).toThrow("The rule must be an object.");
  });

  it("accepts known options", () => {
    expect(() => checkOptions("The tool", { run: 1, timeout: undefined }, KNOWN)).not.toThrow();
  });
});

describe("checkSynchronous", () => {
  it.each([async () => true, function* () {}, async function* () {}])("refuses %s", (given) => {
    expect(() => checkSynchronous("`when`", given)).toThrow("`when` must be a plain function");
  });

  it("accepts a plain function, or none", () => {
    expect(() => [() => true, undefined].map((given) => checkSynchronous("`when`", given))).not.toThrow();
  });
});
