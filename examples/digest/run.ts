/** `npm run example:digest`, in one process or, with `-- --cluster`, on two nodes with Redis and NATS. */
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { SignJWT } from "jose";
import { type SessionView, startRuntime } from "troupe-runtime";
import { createClient } from "troupe-runtime/client";
import { WAYS } from "./assistant.ts";

type Say = (session: string, text: string) => Promise<Pick<SessionView, "items">>;

const folder = mkdtempSync(join(tmpdir(), "troupe-digest-"));
const postsFile = join(folder, "posts.jsonl");
writeFileSync(postsFile, "");
process.env.DIGEST_POSTS = postsFile;
const person = { sub: "ada", roles: ["user"], tenant: "default" };
const stops: (() => unknown)[] = [() => rmSync(folder, { recursive: true, force: true })];

async function embedded(): Promise<Say> {
  const runtime = await startRuntime((await import("./app.ts")).default, { data: folder });
  stops.push(() => runtime.close());
  return (session, text) => runtime.ask(person, { agent: "assistant", session }, { type: "message", data: { text } });
}

async function cluster(): Promise<Say> {
  const { freePort, startNats, startRedis } = await import("../../test/support/servers.ts");
  const { NodeProcess } = await import("../../test/support/node-process.ts");
  const [redis, nats] = await Promise.all([startRedis(), startNats()]);
  stops.push(() => Promise.all([redis.stop(), nats.stop()]));
  const env = { REDIS_URL: redis.url, NATS_URL: nats.url, TROUPE_JWT_SECRET: randomBytes(32).toString("hex") };
  const app = fileURLToPath(new URL("app.ts", import.meta.url));
  const nodes = [await freePort(), await freePort()].map((port) => new NodeProcess({ app, port, env }));
  stops.push(() => Promise.all(nodes.map((node) => node.stop("SIGKILL"))));
  await Promise.all(nodes.map((node) => node.start()));
  const token = await new SignJWT(person)
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(Buffer.from(env.TROUPE_JWT_SECRET));
  const client = createClient({ url: nodes[0]?.url ?? "", token });
  return (session, text) => client.session("assistant", session).ask({ type: "message", data: { text } });
}

const posts = (): string[] => readFileSync(postsFile, "utf8").split("\n").filter(Boolean);

try {
  console.log(
    process.env.OPENAI_API_KEY
      ? "A real model is the assistant."
      : "No OPENAI_API_KEY: a rule-based stand-in plays the model.",
  );
  const say = await (process.argv.includes("--cluster") ? cluster() : embedded());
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
    for (const line of posts().slice(before)) console.log(`Posted:\n${JSON.parse(line).text.replace(/^/gm, "    ")}`);
    const reply = items.findLast(({ kind }) => kind === "message")?.view as { text: string };
    console.log(`Assistant: ${reply.text}`);
  }
  console.log(`\nThree digests were asked for, and ${posts().length} were posted.`);
} finally {
  for (const stop of stops.reverse()) await stop();
}
