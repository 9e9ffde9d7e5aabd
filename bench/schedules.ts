/** The CPU that an embedded node uses while nothing is due: with no schedules, and with 100,000. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { defineAgent, defineApp, Schedules, startRuntime } from "../src/index.ts";

const { values } = parseArgs({ options: { count: { type: "string" }, seconds: { type: "string" } } });
const count = Number(values.count ?? 100_000);
const seconds = Number(values.seconds ?? 20);
const CALLERS = 256;
/** Lets the garbage of what went before be collected first. */
const SETTLE_MS = 10_000;

const model = { name: "unused", generate: () => Promise.reject(new Error("No schedule should be due.")) };
const app = defineApp({ agents: [defineAgent({ name: "clerk", instructions: "Work.", model })] });
const data = mkdtempSync(join(tmpdir(), "troupe-schedules-"));

async function measure(schedules: number): Promise<void> {
  const runtime = await startRuntime(app, { data });
  await delay(SETTLE_MS);
  const before = process.cpuUsage();
  await delay(seconds * 1000);
  const { user, system } = process.cpuUsage(before);
  const cpuPercent = Number(((user + system) / (seconds * 10_000)).toFixed(3));
  console.log(JSON.stringify({ schedules, seconds, cpuPercent, awakeSessions: runtime.stats().awake }));
  await runtime.close();
}

async function create(): Promise<void> {
  const runtime = await startRuntime(app, { data });
  const startedAt = performance.now();
  let made = 0;
  const caller = async (): Promise<void> => {
    while (made < count) {
      const schedules = new Schedules(runtime, { tenant: "default", sub: `person-${made++}`, roles: ["user"] });
      await schedules.create({ agent: "clerk", name: "digest", instruction: "Summarise.", every: "1d" });
    }
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
  console.log(
    JSON.stringify({ created: count, perSecond: Math.round((count * 1000) / (performance.now() - startedAt)) }),
  );
  await runtime.close();
}

try {
  console.log(JSON.stringify({ cpu: cpus()[0]?.model, node: process.version }));
  await measure(0);
  await create();
  await measure(count);
} finally {
  rmSync(data, { recursive: true, force: true });
}
