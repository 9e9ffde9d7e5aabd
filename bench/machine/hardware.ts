import { closeSync, fdatasyncSync, openSync, writeSync } from "node:fs";
import { availableParallelism, cpus, loadavg, release, totalmem } from "node:os";
import { join } from "node:path";
import { median } from "../load/callers.ts";
import { scratchFolder } from "./programs.ts";

export interface Hardware {
  readonly date: string;
  readonly cpu: string;
  readonly cores: number;
  readonly memoryGiB: number;
  readonly linux: string;
  readonly node: string;
  readonly fsyncMs: number;
  /** The one-minute load average before the run began. */
  readonly load: number;
}

function fsyncMs(): number {
  const file = openSync(join(scratchFolder("fsync"), "probe"), "a");
  const samples = Array.from({ length: 200 }, () => {
    const startedAt = performance.now();
    writeSync(file, Buffer.alloc(4096, 1));
    fdatasyncSync(file);
    return performance.now() - startedAt;
  });
  closeSync(file);
  return median(samples);
}

export const describeHardware = (): Hardware => ({
  date: new Date().toISOString().slice(0, 10),
  cpu: cpus()[0]?.model ?? "unknown",
  cores: availableParallelism(),
  memoryGiB: totalmem() / 2 ** 30,
  linux: release().split("-")[0] ?? "",
  node: process.version,
  fsyncMs: fsyncMs(),
  load: loadavg()[0] ?? 0,
});
