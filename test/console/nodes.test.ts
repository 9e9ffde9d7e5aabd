import { builder, defineAgent, defineApp } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { serve, signToken } from "../../src/server/serve.ts";
import { sharedServers } from "../support/cluster-nodes.ts";
import { act, sees, visit } from "./people.ts";
import { obey } from "./shop.ts";

const clusterOf = sharedServers();
const tokens = { secret: "a secret that only these browser tests use" };

test("the nodes page follows a cluster's members and their shards", async () => {
  const agent = defineAgent({ name: "idle", model: scriptedModel([]), instructions: "Wait." });
  const { join } = clusterOf(defineApp({ agents: [agent] }));
  const [first, second] = [await join(), await join()];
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

test("what is published or rolled back on one node is live on the other, and in a colleague's page there", async () => {
  const models = { scripted: { ...scriptedModel(obey), name: "scripted" } };
  const roles = { customer: { sessions: "own", chat: true } };
  const idle = defineAgent({ name: "idle", model: scriptedModel([]), instructions: "Wait." });
  const { join } = clusterOf(defineApp({ agents: [idle], extensions: [builder({ models, roles })] }));
  const [first, second] = [await join(), await join()];
  const [one, other] = await Promise.all([first, second].map(({ runtime }) => serve(runtime, { port: 0, tokens })));
  onTestFinished(async () => void (await Promise.all([one.close(), other.close()])));
  const open = async (server, sub: string, page: string) =>
    visit(`${server.url}/#/${page}?token=${await signToken({ sub, roles: ["builder"] }, tokens)}`);
  let sessions = 0;
  async function whoOn(server) {
    const token = () => signToken({ sub: "carla", roles: ["customer"] }, tokens);
    const session = createClient({ url: server.url, token }).session("helper", `s${sessions++}`);
    return (await session.ask({ type: "message", data: { text: "Who are you?" } })).items.at(-1).view.text;
  }

  const bea = await open(one, "bea", "builder/helper");
  await bea.getByLabel("Instructions").fill("I am the first.");
  await act(bea, "Publish");
  await sees(bea, "Version 1 is live.");
  await expect.poll(() => whoOn(other)).toBe("I am the first.");

  const cole = await open(other, "cole", "builder/helper");
  await cole.getByLabel("Instructions").fill("I am the second.");
  await act(cole, "Publish");
  await sees(bea, "Version 2 is live.");
  await expect.poll(() => whoOn(one)).toBe("I am the second.");

  await act(bea, "Roll back");
  await sees(cole, "Version 1 is live.");
  await expect.poll(() => whoOn(other)).toBe("I am the first.");
});
