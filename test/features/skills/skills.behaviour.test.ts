import "../../support/bubblewrap.ts";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { defineAgent, loadSkill, runRecords } from "troupe-runtime";
import { expect, test } from "vitest";
import { folderOf, lastRequest, lastText, obedient, skillText, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

async function using(...skills: string[]) {
  const model = obedient();
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", skills }));
  return { s, model, user: s.as("user") };
}

test("the model sees a name and a description, then the body, then a file, and the run records the version", async () => {
  const folder = folderOf({ "SKILL.md": skillText("digest", "THE BODY"), "references/form.md": "THE FORM\r\nline" });
  const { s, model, user } = await using(folder, folderOf({ "SKILL.md": skillText("other") }));

  await user.say("hello");
  expect(lastRequest(model).instructions).toContain("- digest: About digest.\n- other: About other.");
  expect(JSON.stringify(model.requests)).not.toMatch(/THE BODY|form\.md/);
  expect(toolNames(model)).toEqual(["load_skill"]);
  await s.advance("1s");
  await user.say('call load_skill {"skill":"digest"}');
  expect(lastText(model)).toBe("THE BODY\n\nFiles of this skill: references/form.md");
  expect(toolNames(model)).toEqual(["load_skill", "read_skill_file", "run_skill_script"]);
  await s.restart({ down: "1s" });
  await user.say('call read_skill_file {"skill":"digest","path":"./references/FORM.md"}');
  expect(lastText(model)).toBe("THE FORM\nline");

  const used = [{ name: "digest", version: loadSkill(folder).version }];
  const { runs } = await runRecords(s.runtime, s.as("operator").caller, "a");
  expect(runs.map((run) => run.used?.skills)).toEqual([used, used, undefined]);
});

test("no path and no link leads out of the skill's folder", async () => {
  const root = folderOf({
    "s/SKILL.md": skillText("s"),
    "s/own.txt": "own",
    "s/.env": "OUTSIDE",
    "secret.txt": "OUTSIDE",
    "s2/x": "OUTSIDE",
  });
  symlinkSync(join(root, "secret.txt"), join(root, "s/link.txt"));
  symlinkSync(root, join(root, "s/up"));
  symlinkSync(join(root, "s"), join(root, "s/loop"));
  const { model, user } = await using(join(root, "s"));

  for (const path of [
    "../secret.txt",
    join(root, "secret.txt"),
    "link.txt",
    "up/secret.txt",
    "..\\secret.txt",
    "../s2/x",
    ".env",
  ]) {
    await user.say(`call read_skill_file ${JSON.stringify({ skill: "s", path })}`);
    expect(lastText(model)).toContain("has no file");
  }
  expect(JSON.stringify(model.requests)).not.toContain("OUTSIDE");
});

test("a script runs in the sandbox beside its files, also with CRLF, and its arguments stay text", async () => {
  process.env.TROUPE_TEST_HOST_ONLY = "host";
  const script = '#!/bin/sh\r\necho "$(cat data.txt) $1 [$TROUPE_TEST_HOST_ONLY]"\r\n';
  const { model, user } = await using(
    folderOf({ "SKILL.md": skillText("s"), "scripts/go.sh": script, "data.txt": "data" }),
  );
  await user.say('call run_skill_script {"skill":"s","path":"scripts/go.sh","args":["$(id); x"]}');
  expect(JSON.parse(lastText(model))).toEqual({ exitCode: 0, stdout: "data $(id); x []\n", stderr: "" });
});
