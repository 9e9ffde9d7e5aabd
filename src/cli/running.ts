/** `troupe serve`, from loading the app to the last drain, and what `troupe dev` shares with it. */
import { type Logger, pino } from "pino";
import { isFromEffect } from "../effects/uncaught.ts";
import { type Duration, toMs } from "../machines/duration.ts";
import { NODE_ROLES, type NodeRole, type Runtime } from "../runtime/runtime.ts";
import { checkTokenSettings, tokenSettings } from "../server/keys.ts";
import { nodeSettings } from "../server/node-settings.ts";
import { type ServeOptions, serve } from "../server/serve.ts";
import { loadApp } from "./app-module.ts";

/** A runtime and its server. `close` drains the one and then stops the other. */
export interface ServingNode {
  readonly runtime: Runtime;
  readonly url: string;
  close(): Promise<void>;
}

export async function runNode(path: string, roles: readonly string[] = NODE_ROLES, queues?: string[]): Promise<void> {
  const known: readonly string[] = NODE_ROLES;
  if (roles.length === 0 || roles.some((role) => !known.includes(role))) {
    throw new Error(`--roles takes one or more of ${NODE_ROLES.join(", ")}, with commas between.`);
  }
  if (queues && (queues.length === 0 || !roles.includes("workers"))) {
    throw new Error("--queues takes one or more names, on a node with the workers role.");
  }
  if (roles.includes("api")) checkTokenSettings(tokenSettings());
  const drainMs = drainTimeoutMs();
  const logger = nodeLogger("info");
  const { startClusterNode } = await import("../runtime/cluster/node.ts");
  const { app } = await loadApp(path);
  const { runtime, problems } = await startClusterNode({
    ...nodeSettings(),
    app,
    logger,
    roles: roles as NodeRole[],
    queues,
  });
  const node = await serveNode(runtime, { problems }, drainMs);
  stopOnSignal(logger, () => node);
  logger.info({ url: node.url, roles, node: runtime.ports.node }, "The node is serving");
}

export async function serveNode(
  runtime: Runtime,
  options: ServeOptions,
  timeout: number | undefined,
): Promise<ServingNode> {
  const server = await serve(runtime, options).catch(async (error: unknown) => {
    await runtime.close({ timeout });
    throw error;
  });
  return { runtime, url: server.url, close: () => runtime.close({ timeout, beforeDisconnect: server.close }) };
}

/** Keeps the process up until a signal comes, and then drains the node that `current` gives. */
export function stopOnSignal(logger: Logger, current: () => Omit<ServingNode, "url">): void {
  // A promise that one tool forgot to await must not take every other session down.
  process.on("unhandledRejection", (err) => logger.error({ err }, "A promise was rejected and nothing awaited it"));
  // Nor must a callback that throws. The worker fails the call that it came from, where that can be told.
  process.on("uncaughtException", (err) => {
    if (!isFromEffect()) logger.error({ err }, "An exception was thrown outside any request or effect");
  });
  // With nobody left to read the log, logging that failure would fail again, without end.
  process.stderr.on("error", () => {});
  let firstMs: number | undefined;
  const stop = (signal: NodeJS.Signals): void => {
    const isFirst = firstMs === undefined;
    firstMs ??= performance.now();
    // One Ctrl-C arrives twice under npm, which passes on what the terminal has already sent.
    if (signal === "SIGINT" && performance.now() - firstMs > 500) process.exit(130);
    if (!isFirst) return;
    const { runtime, close } = current();
    logger.info({ signal }, "The node is draining");
    const { running } = runtime.stats();
    if (signal === "SIGINT" && running > 0)
      console.error(`Waiting for ${running} running effects. Ctrl-C again stops now.`);
    close().then(
      () => process.exit(0),
      (err: unknown) => {
        logger.error({ err }, "The node did not stop cleanly");
        process.exit(1);
      },
    );
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
}

export function nodeLogger(usualLevel: string): Logger {
  const level = process.env.TROUPE_LOG_LEVEL?.trim().toLowerCase() || usualLevel;
  const levels = [...Object.keys(pino.levels.values), "silent"];
  if (!levels.includes(level)) throw new Error(`TROUPE_LOG_LEVEL must be one of ${levels.join(", ")}.`);
  return pino({ level }, process.stderr);
}

export function drainTimeoutMs(): number | undefined {
  const setting = process.env.TROUPE_DRAIN_TIMEOUT?.trim();
  if (!setting) return undefined;
  if (/^[\d.]*[1-9][\d.]*$/.test(setting)) throw new Error(`TROUPE_DRAIN_TIMEOUT needs a unit, such as ${setting}s.`);
  return toMs(setting as Duration, "TROUPE_DRAIN_TIMEOUT");
}
