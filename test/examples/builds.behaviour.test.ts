import { defineApp } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { codingAgent } from "../../examples/builds/agent.ts";
import { startBuildService } from "../../examples/builds/service.ts";
import { standInModel } from "../../examples/builds/stand-in.ts";
import { serve } from "../../src/server/serve.ts";
import { latch } from "../support/latch.ts";
import { mailbox } from "../support/session-queries.ts";
import { stage } from "../support/stage.ts";

const secret = `whsec_${btoa("a secret for the tests")}`;

async function building(target: string) {
  const lastStage = latch();
  const service = await startBuildService(secret, lastStage.pass);
  onTestFinished(service.close);
  const box = mailbox();
  const s = await stage(defineApp({ agents: [codingAgent(standInModel, service.url, secret)], notify: box.notify }));
  async function listen() {
    const server = await serve(s.runtime, { port: 0, tokens: { secret: "s".repeat(32) } });
    onTestFinished(() => server.close());
    service.webhookUrl = `${server.url}/v1/webhooks/coder/reports`;
  }
  await listen();
  const ada = s.as("engineer", { sub: "ada" });
  await ada.say(`Please build ${target}.`);
  const build = await ada.item("build", "running");
  const hears = (text: string) =>
    ada.until(({ state, items }) => state === "idle" && items.at(-1).view.text?.includes(text));
  return { s, ada, build, service, listen, hears, finish: lastStage.open, ...box };
}

test("the agent waits for a build, sees its progress, and reports its failure", async () => {
  const { ada, build, finish, hears, sent } = await building("legacy");
  expect(build.view.lastLine).toBe("Compiling legacy");
  expect((await ada.view()).state).toBe("waiting");

  finish();

  await hears("The build of legacy failed. Its last line: 1 check failed");
  expect(sent).toEqual([]);
});

test("after a skip the conversation goes on, and a result that comes during a restart notifies and wakes the agent", async () => {
  const { s, ada, finish, hears, listen, sent } = await building("app");
  await ada.send({ type: "skip" });
  await hears("is under way");
  await ada.say("What else can you do?");
  await hears("I can build");

  await s.runtime.halt();
  finish();
  await s.restart();
  await listen();

  await hears("The build of app succeeded.");
  await expect
    .poll(() => sent)
    .toMatchObject([{ type: "backgroundEnded", text: "coder: the build has ended: succeeded." }]);
});

test.each([
  ["in Troupe", ({ s, build }) => s.as("engineer", { sub: "grace" }).send({ type: "cancelBuild", item: build.id })],
  ["at the build service", ({ service, build }) => service.cancel(build.view.buildId, "grace")],
])("when a second person cancels the build %s, the agent and every watcher see it", async (_, cancel) => {
  const run = await building("app");
  const frames = [];
  await run.s.runtime.watch(
    run.ada.caller,
    { agent: "coder", session: "test" },
    { frame: (frame) => frames.push(frame), end() {} },
  );

  await cancel(run);

  await run.hears("was cancelled by grace");
  await expect
    .poll(() => frames.flatMap(({ items = [] }) => items).findLast(({ kind }) => kind === "build")?.state)
    .toBe("cancelled");
});
