/** The chaos run's app, on a node that notes its own memory after each full collection. */
import { appendFileSync } from "node:fs";

export { default } from "../chaos/app.ts";

setInterval(() => {
  globalThis.gc?.();
  const { rss, heapUsed } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  const sample = { seconds: process.uptime(), rss, heap: heapUsed, cpuSeconds: (user + system) / 1e6 };
  appendFileSync(process.env.SOAK_SAMPLES as string, `${JSON.stringify(sample)}\n`);
}, 15_000).unref();
