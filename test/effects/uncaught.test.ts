import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";

test("a tool's uncaught exception fails that call alone, and the program's own still ends the process", async () => {
  const program = fileURLToPath(new URL("uncaught-app.mjs", import.meta.url));
  const folder = mkdtempSync(join(tmpdir(), "troupe-uncaught-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));

  const run = promisify(execFile)(process.execPath, [program], { env: { ...process.env, TMPDIR: folder } });

  await expect(run).rejects.toMatchObject({
    code: 1,
    stdout: "drop failed\npay succeeded\n",
    stderr: expect.stringContaining("The program's own bug."),
  });
});
