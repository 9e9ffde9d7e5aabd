import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../../cli/program.ts";

const APP = `import { defineAgent, defineApp } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
const roles = { user: { sessions: "all", chat: true } };
const desk = defineAgent({ name: "desk", instructions: "Help.", model: scriptedModel(() => "Noted."), roles });
export default defineApp({ agents: [desk], retention: "7y" });`;

test("a person is held, exported and erased from the command line", { timeout: 180_000 }, async () => {
  const { folder, node, run } = project();
  const out = async (args) => {
    const { code, stdout, stderr } = await run(args);
    return `${code} ${stdout}${stderr}`.trim();
  };
  writeFileSync(join(folder, "app.ts"), APP);
  await node(["dev", "app.ts"]);
  for (const [session, sub] of [
    ["own", "ada"],
    ["a/b", "ada"],
    ["a/b", "bob"],
  ])
    await out(`send desk ${session} message {"text":"From-${sub}"} --sub ${sub} --wait`);

  expect(await out("subject erase ada")).toMatch(
    /^0 Would erase: 1\nsession +desk\/own\n\nNeeds a decision.*\nsession +desk\/a\/b +shared, with bob\n\nNothing has been erased/,
  );
  expect(await out("subject export ada ada.ndjson")).toBe("0 Exported 1 to ada.ndjson.");
  expect(readFileSync(join(folder, "ada.ndjson"), "utf8")).toMatch(/^(?!.*From-bob).*From-ada/s);
  const { id } = JSON.parse((await run("holds place --subject bob --reason Claim-7 --json")).stdout);
  expect(await out("holds list")).toMatch(/subject bob .*Claim-7/);
  const erase = "subject erase ada --yes --include desk/a/b";
  expect(await out(erase)).toMatch(/^1 Erased: 1\n.*desk\/own\n\nCannot be erased now: 1\n.*legal hold/);
  await out(`holds lift ${id}`);
  expect(await out(erase)).toMatch(/^0 Erased: 1\nsession +desk\/a\/b$/);
  expect(await out("subject erase ada --mentions From-ada")).toBe("0 Nothing is held of this person.");
  expect(await out("retention")).toBe("0 Due 0, under a legal hold 0, failed 0.");
});
