/** The chaos run's app, on a node that notes its own memory after each full collection. */
import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";

export { default } from "../chaos/app.ts";

/** SQLite keeps up to this much of its file in memory, and a modest load takes twenty minutes to write as much. */
const PAGE_CACHE_BYTES = 64 * 2 ** 20;
const data = process.env.TROUPE_DATA;

setInterval(() => {
  globalThis.gc?.();
  const { rss, heapUsed } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  const pageCache = data ? Math.min(statSync(join(data, "troupe.db")).size, PAGE_CACHE_BYTES) : 0;
  const sample = { seconds: process.uptime(), rss: rss - pageCache, heap: heapUsed, cpuSeconds: (user + system) / 1e6 };
  appendFileSync(process.env.SOAK_SAMPLES as string, `${JSON.stringify(sample)}\n`);
}, 15_000).unref();
