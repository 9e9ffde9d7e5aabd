/** `npm run example:digest`, in one process or, with `-- --cluster`, on two nodes with Redis and NATS. */
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { SignJWT } from "jose";
import { Schedules, type SessionView, startRuntime } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { ADA, WAYS } from "./assistant.ts";

interface Assistant {
  say(session: string, text: string): Promise<Pick<SessionView, "items">>;
  /** Runs the morning schedule now, as the clock would at eight. */
  runSchedule(): Promise<unknown>;
}

const folder = mkdtempSync(join(tmpdir(), "troupe-digest-"));
const postsFile = join(folder, "posts.jsonl");
writeFileSync(postsFile, "");
process.env.DIGEST_POSTS = postsFile;
const person = { ...ADA, tenant: "default" };
const operator = { sub: "olga", roles: ["operator"], tenant: "default" };
const MORNING = "assistant.morning";
const stops: (() => unknown)[] = [() => rmSync(folder, { recursive: true, force: true })];

async function embedded(): Promise<Assistant> {
  const runtime = await startRuntime((await import("./app.ts")).default, { data: folder });
  stops.push(() => runtime.close());
  return {
    say: (session, text) => runtime.ask(person, { agent: "assistant", session }, { type: "message", data: { text } }),
    runSchedule: () => new Schedules(runtime, operator).act(MORNING, "runNow"),
  };
}

async function cluster(): Promise<Assistant> {
  const { freePort, startNats, startRedis } = await import("../../test/support/servers.ts");
  const { NodeProcess } = await import("../../test/support/node-process.ts");
  const [redis, nats] = await Promise.all([startRedis(), startNats()]);
  stops.push(() => Promise.all([redis.stop(), nats.stop()]));
  const env = { REDIS_URL: redis.url, NATS_URL: nats.url, TROUPE_JWT_SECRET: randomBytes(32).toString("hex") };
  const app = fileURLToPath(new URL("app.ts", import.meta.url));
  const nodes = [await freePort(), await freePort()].map((port) => new NodeProcess({ app, port, env }));
  stops.push(() => Promise.all(nodes.map((node) => node.stop("SIGKILL"))));
  await Promise.all(nodes.map((node) => node.start()));
  const clientOf = async (caller: typeof person) => {
    const unsigned = new SignJWT(caller).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h");
    return createClient({ url: nodes[0]?.url ?? "", token: await unsigned.sign(Buffer.from(env.TROUPE_JWT_SECRET)) });
  };
  const [ada, olga] = [await clientOf(person), await clientOf(operator)];
  return {
    say: (session, text) => ada.session("assistant", session).ask({ type: "message", data: { text } }),
    runSchedule: () => olga.request("POST", `/v1/schedules/${MORNING}/run`),
  };
}

const posts = (): string[] => readFileSync(postsFile, "utf8").split("\n").filter(Boolean);

function showPosts(from: number): void {
  for (const line of posts().slice(from)) console.log(`Posted:\n${JSON.parse(line).text.replace(/^/gm, "    ")}`);
}

try {
  console.log(
    process.env.OPENAI_API_KEY
      ? "A real model is the assistant."
      : "No OPENAI_API_KEY: a rule-based stand-in plays the model.",
  );
  const { say, runSchedule } = await (process.argv.includes("--cluster") ? cluster() : embedded());
  const steps = [
    ["An instruction", WAYS.instruction],
    ["A preference", "I prefer a numbered list."],
    ["A skill", WAYS.skill],
    ["A workflow", WAYS.workflow],
  ] as const;
  for (const [at, [title, text]] of steps.entries()) {
    const before = posts().length;
    console.log(`\n${at + 1}. ${title}, in a new session\nAda: ${text}`);
    const { items } = await say(`morning-${at + 1}`, text);
    showPosts(before);
    const reply = items.findLast(({ kind }) => kind === "message")?.view as { text: string };
    console.log(`Assistant: ${reply.text}`);
  }
  const asked = posts().length;
  console.log("\n5. The morning schedule, with nobody asking");
  await runSchedule();
  for (let waited = 0; posts().length === asked && waited < 120_000; waited += 100) await sleep(100);
  showPosts(asked);
  console.log(
    `\nThree digests were asked for, and ${asked} were posted. The schedule posted ${posts().length - asked}.`,
  );
} finally {
  for (const stop of stops.reverse()) await stop();
}
