/** After an erasure, no byte of a person's text is left in any store, in the blob store or in the archive. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Redis } from "ioredis";
import {
  archiveSessions,
  eraseSubject,
  folderBlobs,
  forkSession,
  lessonsOf,
  Schedules,
  startRuntime,
  uploadArtifact,
} from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { startClusterNode } from "../../../src/runtime/cluster/node.ts";
import { quiet, startServers } from "../../support/cluster-ports.ts";
import { tempFolder } from "../checkpoints/shop.ts";
import { call, clinic, delegate, desk, operator, person, say } from "./clinic.ts";

function textOfFiles(folder: string): string {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const read = (path: string): Buffer => (path.endsWith(".gz") ? gunzipSync(readFileSync(path)) : readFileSync(path));
  return files.map(({ parentPath, name }) => read(join(parentPath, name)).toString("latin1")).join("\n");
}

async function textOfRedis({ url }): Promise<string> {
  const redis = new Redis(url, { protocol: 2 });
  const readers = {
    string: (key) => redis.get(key),
    hash: (key) => redis.hgetall(key),
    zset: (key) => redis.zrange(key, "0", "-1"),
    list: (key) => redis.lrange(key, 0, -1),
    set: (key) => redis.smembers(key),
    stream: (key) => redis.xrange(key, "-", "+"),
    none: () => "",
  };
  const contents = [];
  for (const key of await redis.keys("*")) contents.push(key, await readers[await redis.type(key)](key));
  redis.disconnect();
  return JSON.stringify(contents);
}

async function onCluster(topology, app, textOf) {
  const servers = await startServers(topology);
  onTestFinished(() => servers.stop());
  const { runtime } = await startClusterNode({ app, settings: { ...servers.settings, shards: 4 }, logger: quiet });
  return { runtime, scan: () => textOf(servers.store) };
}

const stores = {
  async SQLite(app) {
    const data = tempFolder();
    return { runtime: await startRuntime(app, { data }), scan: () => textOfFiles(data) };
  },
  Redis: (app) => onCluster("single", app, textOfRedis),
  PostgreSQL: (app) => onCluster("postgres", app, (server) => server.runProgram("pg_dump", "--data-only", server.url)),
};

const agent = {
  input: z.object({ name: z.string() }).default({ name: "" }),
  attributes: { name: { type: "text", visibleTo: ["doctor"], value: ({ input }) => input.name } },
};

/** Leaves a person's words in every place that keeps any, each marked `<sub>-<place>`. */
async function leaveWords(runtime, sub: string): Promise<string[]> {
  const caller = person(sub, ["patient", "lab"]);
  const marks: string[] = [];
  const mark = (place: string): string => marks[marks.push(`${sub}-${place}-words`) - 1];
  await runtime.start(caller, desk(`${sub}1`), { name: mark("attribute") });
  await delegate(runtime, caller, `${sub}1`, mark("delegated"));
  await say(runtime, caller, `${sub}1`, call("remember", { lesson: mark("lesson") }));
  await forkSession(runtime, operator, desk(`${sub}1`), {});
  await say(runtime, caller, `${sub}2`, `${mark("large")} `.repeat(4_000));
  await uploadArtifact(runtime, caller, desk(`${sub}2`), Buffer.alloc(90_000, sub), { name: mark("filename") });
  await say(runtime, caller, `${sub}3`, call("prescribe", { drug: mark("approval") }));
  await say(runtime, caller, `${sub}4`, mark("archived"));
  await archiveSessions(runtime, operator, desk(`${sub}4`));
  await lessonsOf(runtime, caller, "desk").add(mark("typed"));
  await new Schedules(runtime, caller).create({
    agent: "desk",
    name: "daily",
    every: "1d",
    instruction: mark("schedule"),
  });
  await runtime.publish(caller, `topic:${sub}`, { type: "result", data: { text: mark("published") } });
  await runtime.enqueue(caller, desk(`${sub}1`), { type: "unheard", data: mark("refused") }, { key: "one" });
  await runtime.enqueue(
    person("lab", ["lab"]),
    desk(`${sub}1`),
    { type: "unheard", data: mark("about") },
    { key: "two" },
  );
  const letters = async () =>
    (await runtime.list(operator, "attention", {})).entries.filter(({ summary }) => summary.to?.session === `${sub}1`);
  await expect.poll(letters).toHaveLength(2);
  return [...marks, Buffer.alloc(300, sub).toString("base64")];
}

test.each(Object.keys(stores))(
  "on %s, an erasure leaves none of a person's text, and all of another's",
  async (store) => {
    const files = tempFolder();
    const place = folderBlobs(files, { shared: true });
    const { runtime, scan } = await stores[store](clinic({ agent, blobs: place, archive: { in: place } }));
    onTestFinished(() => runtime.halt());
    const marks = [...(await leaveWords(runtime, "ada")), ...(await leaveWords(runtime, "bob"))];
    const found = async () => {
      const text = `${await scan()}${textOfFiles(files)}`;
      return marks.filter((mark) => text.includes(mark));
    };
    expect(await found()).toEqual(marks);
    expect(await eraseSubject(runtime, operator, { subject: "ada" })).toMatchObject({ undecided: [], blocked: [] });
    expect(await found()).toEqual(marks.slice(marks.length / 2));
  },
);
