import type { Ports } from "../actors/ports.ts";
import { SoleOwnership } from "../actors/sole-ownership.ts";
import { LocalBus } from "../bus/local.ts";
import { LocalQueue } from "../effects/local-queue.ts";
import { SOLE_FENCE, SqliteStore } from "../store/sqlite/store.ts";
import type { App } from "./runtime.ts";
import { defaultLogger, Runtime, type RuntimeOptions } from "./runtime.ts";

export interface EmbeddedOptions extends Omit<RuntimeOptions, "roles"> {
  /** The folder of the store. The default is `TROUPE_DATA`, or else `.troupe`. */
  readonly data?: string;
}

export function dataFolder(given?: string): string {
  return given ?? (process.env.TROUPE_DATA || ".troupe");
}

/** The ports of one process: SQLite, and a bus and a queue in memory. */
export async function openEmbedded(options: Pick<EmbeddedOptions, "data" | "clock" | "logger"> = {}): Promise<Ports> {
  const node = "embedded";
  const store = await SqliteStore.open(dataFolder(options.data), (reason) =>
    options.logger?.error({ reason }, "A commit failed"),
  );
  return {
    node,
    store,
    bus: new LocalBus(),
    queue: new LocalQueue(options.clock),
    ownership: new SoleOwnership(node, SOLE_FENCE),
  };
}

/** Runs an app durably inside this process. */
export async function startRuntime(app: App, options: EmbeddedOptions = {}): Promise<Runtime> {
  const settings = { ...options, logger: options.logger ?? defaultLogger() };
  return Runtime.start(app, await openEmbedded(settings), settings);
}
