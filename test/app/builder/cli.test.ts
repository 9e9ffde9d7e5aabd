import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { project } from "../../cli/program.ts";
import { secret } from "../../server/api.ts";
import { stage } from "../../support/stage.ts";
import { shop } from "./shop.ts";

const SOURCE = readFileSync("test/app/builder/helpdesk.yaml", "utf8");

test("the command line applies, exports and rolls back, and names the line of a fault", async () => {
  const server = await serve((await stage(shop().app)).runtime, { port: 0, tokens: { secret } });
  onTestFinished(() => server.close());
  const { folder, run } = project({ TROUPE_URL: server.url, TROUPE_JWT_SECRET: secret });
  const apply = (file, bytes) => {
    writeFileSync(join(folder, file), bytes);
    return run(`builder apply ${file}`);
  };
  expect((await apply("A.YML", `\uFEFF${SOURCE.replaceAll("\n", "\r\n")}`)).stdout).toBe(
    "Version 1 of helpdesk is now live.\n",
  );
  const exported = (await run("builder export helpdesk")).stdout;
  expect(parse(exported)).toEqual(parse(SOURCE));
  expect((await apply("b.yaml", exported)).stdout).toContain("already live");
  expect((await apply("c.json", JSON.stringify({ ...parse(SOURCE), maxTurns: 3 }))).stdout).toContain("Version 2");
  expect((await run("builder rollback helpdesk 1")).stdout).toContain("Version 1 of helpdesk is now live.");
  expect(await apply("d.yaml", SOURCE.replace("- lookup", "- shell"))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(
      'd.yaml:11:5: tools.0: "shell" is not among the registered tools (lookup, refund).',
    ),
  });
  expect((await apply("e.yaml", Buffer.from(SOURCE, "latin1"))).stderr).toContain("e.yaml:3: This is not UTF-8.");
  expect((await run("machine helpdesk ticket")).stdout).toMatch(
    /createMachine\(\{\s+"id": "ticket",\s+"initial": "open"/,
  );
});
