import { defineAgent, defineApp } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { serve, signToken } from "../../src/server/serve.ts";
import { sharedServers } from "../support/cluster-nodes.ts";
import { sees, visit } from "./people.ts";

const clusterOf = sharedServers();

test("the nodes page follows a cluster's members and their shards", async () => {
  const agent = defineAgent({ name: "idle", model: scriptedModel([]), instructions: "Wait." });
  const { join } = clusterOf(defineApp({ agents: [agent] }));
  const [first, second] = [await join(), await join()];
  const tokens = { secret: "a secret that only this browser test uses" };
  const server = await serve(first.runtime, { port: 0, tokens });
  onTestFinished(() => server.close());
  const page = await visit(
    `${server.url}/#/system?token=${await signToken({ sub: "otto", roles: ["operator"] }, tokens)}`,
  );
  const shardCounts = () => page.getByRole("table", { name: "Nodes" }).locator("td:last-child").allInnerTexts();
  await expect.poll(shardCounts).toEqual(["4", "4"]);
  await sees(page.getByRole("row", { name: /^default/ }), "0");
  await second.runtime.close();
  await expect.poll(shardCounts).toEqual(["8"]);
  await sees(page, "8 of 8 have an owner.");
});
