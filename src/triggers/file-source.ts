/** Watches files. A version of a file is one delivery, so a scan after a restart repeats nothing and misses no write. */
import type { Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, relative, sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { watch } from "chokidar";
import { idOf } from "../agent/assignments/assignment.ts";
import { type Runtime, systemCaller } from "../agent/engine.ts";
import { locate } from "../store/app-folder.ts";
import { receiveOrDeadLetter, type Source } from "./outside.ts";
import type { FileChange, FileTrigger } from "./trigger.ts";
import { WATCH } from "./watch-session.ts";

/** How long a file must rest before it counts as written. */
const REST_MS = 300;
const RETRY_MS = 500;

interface Version {
  readonly bytes: number;
  readonly modifiedMs: number;
}

/** Resolves, with its stop function, once the first scan is done. */
export async function followFiles(runtime: Runtime, source: Source<FileTrigger>): Promise<() => Promise<void>> {
  const { agent, name, trigger } = source;
  const root = locate(trigger.path);
  await stat(root);
  const ref = { agent: WATCH, session: `${agent}.${name}.${idOf(trigger.path).slice(0, 8)}` };
  const begin = { type: "begin", data: { at: Date.now() } };
  const system = systemCaller(trigger.tenant ?? "default");
  const since = (await runtime.send(system, ref, begin)).reply as number;
  const versions = new Map<string, Version>();
  /** At most one entry per file, so it grows no larger than the folder. */
  const waiting = new Map<string, FileChange["change"]>();
  let scanning = true;
  let draining = false;
  let stopped = false;

  async function deliver(file: string, change: FileChange["change"]): Promise<void> {
    const { bytes, modifiedMs } = versions.get(file) ?? { bytes: 0, modifiedMs: 0 };
    const path = relative(root, file).split(sep).join("/") || basename(file);
    const payload: FileChange = { change, path, bytes, modifiedAt: new Date(modifiedMs).toISOString() };
    const id = idOf(change, path, bytes, modifiedMs);
    // The key in the delivery's own session is not enough: retention or an erasure may have removed that session.
    const receipt = { ...ref, session: `${ref.session}.${id}` };
    if (!(await runtime.admin.peek({ tenant: system.tenant, ...receipt }))) {
      await receiveOrDeadLetter(runtime, source, { id, payload, about: { file } });
      await runtime.send(system, receipt, begin);
    }
    if (change === "removed" && !waiting.has(file)) versions.delete(file);
  }

  async function drain(): Promise<void> {
    draining = true;
    for (const [file, change] of waiting) {
      if (stopped) break;
      waiting.delete(file);
      await deliver(file, change).catch(() => {
        if (!waiting.has(file)) waiting.set(file, change);
        return sleep(RETRY_MS);
      });
    }
    draining = false;
  }

  function changed(file: string, change: FileChange["change"]): void {
    waiting.set(file, change);
    if (!draining) void drain();
  }

  function written(file: string, stats: Stats | undefined): void {
    if (!stats) return;
    versions.set(file, { bytes: stats.size, modifiedMs: stats.mtimeMs });
    if (!scanning || stats.ctimeMs >= since) changed(file, "written");
  }

  const watcher = watch(root, {
    alwaysStat: true,
    followSymlinks: false,
    awaitWriteFinish: { stabilityThreshold: REST_MS, pollInterval: REST_MS / 3 },
    // Editors, `.git` and the embedded store keep their working files under such names.
    ignored: (file) => file !== root && basename(file).startsWith("."),
  })
    .on("add", written)
    .on("change", written)
    .on("unlink", (file) => changed(file, "removed"))
    .on("error", (err) => runtime.logger.error({ agent, trigger: name, err }, "Files could not be watched"));
  await new Promise<void>((ready) => watcher.once("ready", ready));
  scanning = false;
  return () => {
    stopped = true;
    return watcher.close();
  };
}
