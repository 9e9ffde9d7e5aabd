/**
 * `npm run build && npx jiti test/stored-data/write.ts [busy]` writes a data set of the current storage format.
 * It never replaces one: each stands for data that users hold, and every later release must open it.
 */
import { mkdirSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { pino } from "pino";
import { lessonsOf, Schedules } from "troupe-runtime";
import { createStage, type StageOptions } from "troupe-runtime/testing";
import { openCluster } from "../../dist/runtime/cluster/open.js";
import { openEmbedded } from "../../dist/runtime/embedded.js";
import { STORAGE_FORMAT } from "../../dist/store/store.js";
import { startNats, startRedis } from "../support/servers.ts";
import { FIRST_MESSAGE, LESSON, shop, WRITTEN_AT } from "./app.ts";
import { playBusyDay } from "./busy/story.ts";
import { dumpKeys } from "./redis-dump.ts";

async function playQuietDay(ports: StageOptions["ports"]): Promise<void> {
  const stage = await createStage(shop().app, { now: WRITTEN_AT, ports });
  const ann = (session: string, agent = "desk") => stage.as("customer", { sub: "ann", session, agent });
  await lessonsOf(stage.runtime, ann("chat").caller, "desk").add(LESSON);
  await ann("chat").ask(...FIRST_MESSAGE);
  for (const session of ["approved", "invalidated", "expired"]) {
    await ann(session).say(`Please refund ${session}`);
    const max = stage.as("manager", { sub: "max", session });
    await max.ask({ type: "approve", item: (await max.item("approval")).id });
  }
  await ann("unknown").say("Please charge card");
  await ann("unknown").item("toolCall", "unknown");
  await ann("parcel", "delivery").start({ order: "parcel" });
  await ann("parcel", "delivery").until(({ state }) => state === "cool");
  const schedules = new Schedules(stage.runtime, ann("chat").caller);
  await schedules.create({ agent: "desk", name: "mine", every: "2d", instruction: "Please count parcels" });
  await stage.runtime.close();
  await stage.close();
}

const busy = process.argv[2] === "busy";
const write = busy ? playBusyDay : playQuietDay;
const folder = fileURLToPath(new URL(`${busy ? "busy/" : ""}format-${STORAGE_FORMAT}`, import.meta.url));
mkdirSync(folder);
// A node is named for its host, and its name is stored with the effects that it ran.
os.hostname = () => "node";
syncBuiltinESMExports();

await write((clock) => openEmbedded({ data: join(folder, "sqlite"), clock }));

const [redis, nats] = await Promise.all([startRedis(), startNats()]);
const roles = ["api", "actors", "workers"];
await write(() =>
  openCluster({ redisUrl: redis.url, natsUrl: nats.url, shards: 4, roles, logger: pino({ enabled: false }) }),
);
// Jobs and leases may be lost at any time, so they are no part of the format.
const commands = await dumpKeys(redis.url, (key) => /^troupe:\{(\d+\}|cluster\}layout)/.test(key));
writeFileSync(join(folder, "redis.json"), `[\n${commands.map((command) => JSON.stringify(command)).join(",\n")}\n]\n`);
await Promise.all([redis.stop(), nats.stop()]);
