/** Plays two builds: one whose wait is skipped, and one that a second person cancels. */
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { defineApp, openaiModel, serve, startRuntime } from "troupe-runtime";
import { codingAgent } from "./agent.ts";
import { startBuildService } from "./service.ts";
import { standInModel } from "./stand-in.ts";

const { OPENAI_API_KEY, OPENAI_MODEL = "gpt-5-mini" } = process.env;
console.log(
  OPENAI_API_KEY ? "The agent uses a real model." : "No OPENAI_API_KEY: a rule-based stand-in plays the model.",
);

const secret = `whsec_${randomBytes(24).toString("base64")}`;
let finishBuild = (): void => {};
const service = await startBuildService(secret, () => new Promise<void>((resolve) => (finishBuild = resolve)));
const app = defineApp({
  agents: [codingAgent(OPENAI_API_KEY ? openaiModel(OPENAI_MODEL) : standInModel, service.url, secret)],
  notify: ({ text }) => console.log(`   Notification: ${text}`),
});
const data = mkdtempSync(join(tmpdir(), "troupe-builds-"));
const runtime = await startRuntime(app, { data });
const server = await serve(runtime, {
  port: 0,
  host: "127.0.0.1",
  tokens: { secret: randomBytes(32).toString("hex") },
});
service.webhookUrl = `${server.url}/v1/webhooks/coder/reports`;

const session = { agent: "coder", session: "demo" };
const ada = { tenant: "default", sub: "ada", roles: ["engineer"] };
const say = (text: string) => runtime.ask(ada, session, { type: "message", data: { text } });

async function buildIs(state: string): Promise<string> {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await delay(50)) {
    const build = (await runtime.view(ada, session)).items.findLast(({ kind }) => kind === "build");
    if (build?.state === state) return build.id;
  }
  throw new Error(`The build never became ${state}.`);
}

async function showAnswer(): Promise<void> {
  const answer = (await runtime.settled(ada, session)).items.findLast(({ kind }) => kind === "message");
  console.log(`   Agent: ${(answer?.view as { text: string } | undefined)?.text}`);
}

try {
  console.log("\n1. Ada asks for a build, and skips the wait. The conversation goes on.");
  await say("Please build the app.");
  await buildIs("running");
  await runtime.send(ada, session, { type: "skip" });
  await showAnswer();

  console.log("2. The build ends. People are notified, and the agent responds.");
  finishBuild();
  await buildIs("succeeded");
  await showAnswer();

  console.log("3. Ada asks for another, and Grace cancels it.");
  await say("Now build legacy.");
  await runtime.send({ ...ada, sub: "grace" }, session, { type: "cancelBuild", item: await buildIs("running") });
  await buildIs("cancelled");
  await showAnswer();
} finally {
  service.close();
  await runtime.close({ beforeDisconnect: server.close });
  rmSync(data, { recursive: true, force: true });
}
