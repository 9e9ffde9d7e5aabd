import { resolve } from "node:path";
import { expect, test } from "vitest";
import { project } from "../cli/program.ts";

test("a feature from outside the source keeps its state through kill -9, and adds a route and commands", async () => {
  const { node, run } = project();
  const dev = ["dev", resolve("examples/action-limit/app.ts")];
  const page = async () => (await run("send pager night message Help --wait")).stdout.trim();

  const first = await node(dev);
  expect(await page()).toMatch(/Paged\./);
  await first.stop("SIGKILL");

  const { url } = await node(dev);
  expect(await page()).toMatch(/used all of its actions/);
  expect((await run("limit stopped")).stdout).toBe("pager night\n");
  expect((await run("limit stopped --role user")).stderr).toMatch(/needs the role operator/);
  expect((await (await fetch(`${url}/openapi.json`)).json()).paths).toHaveProperty(["/v1/action-limit/stopped"]);

  expect((await run("limit allow pager night 1")).stdout).toBe("Allowed.\n");
  expect((await run("limit stopped")).stdout).toBe("None.\n");
  expect((await page()).match(/Paged\./g)).toHaveLength(2);
});
