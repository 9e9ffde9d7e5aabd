/** `troupe dev` and `troupe serve`, from loading the app to the last drain. */
import { existsSync } from "node:fs";
import { relative, resolve } from "node:path";
import { type Logger, pino } from "pino";
import { z } from "zod";
import { developmentService } from "../agent/models/failure.ts";
import { isFromEffect } from "../effects/uncaught.ts";
import { quoted } from "../http/terminal.ts";
import { type Duration, toMs } from "../machines/duration.ts";
import { rateLimitsFrom } from "../runtime/admission/rate-limits.ts";
import { startRuntime } from "../runtime/embedded.ts";
import type { NodeExtension } from "../runtime/runtime.ts";
import { NODE_ROLES, type NodeRole, type Runtime, type RuntimeOptions } from "../runtime/runtime.ts";
import { checkTokenSettings, signToken, tokenSettings } from "../server/keys.ts";
import { packagePath } from "../server/package.ts";
import { type ServeOptions, type Server, serve } from "../server/serve.ts";
import { loadApp } from "./app-module.ts";
import { announce, localFolder, localKeys } from "./local.ts";
import { advice, startersOf } from "./welcome.ts";

const DEVELOPMENT: NodeExtension = {
  name: "troupe.development",
  setUp: (_, provide) => provide(developmentService, true),
};

export async function runDev(path: string): Promise<{ url: string; data: string; advice: string }> {
  const drainMs = drainTimeoutMs();
  const logger = nodeLogger("warn");
  const { app, welcome } = await loadApp(path);
  const keys = localKeys();
  checkTokenSettings(keys);
  const data = localFolder();
  const runtime = await startRuntime(app, { ...nodeSettings(), data, logger, extensions: [DEVELOPMENT] });
  const { url } = await serveUntilSignal(runtime, { tokens: keys }, drainMs);
  process.once(
    "exit",
    announce({ url, app: resolve(path), pid: process.pid, generatedSecret: keys.generated, starters: startersOf(app) }),
  );
  const token = (role: string, sub: string): Promise<string> => signToken({ sub, roles: [role] }, keys);
  const context = { url, command: commandHere(), token };
  return { url, data, advice: welcome && keys.secret ? await welcome(context) : advice(app, context) };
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
  const { url } = await serveUntilSignal(runtime, { problems }, drainMs);
  logger.info({ url, roles, node: runtime.ports.node }, "The node is serving");
}

async function serveUntilSignal(runtime: Runtime, options: ServeOptions, timeout: number | undefined): Promise<Server> {
  const { logger } = runtime;
  const server = await serve(runtime, options).catch(async (error: unknown) => {
    await runtime.close({ timeout });
    throw error;
  });
  // A promise that one tool forgot to await must not take every other session down.
  process.on("unhandledRejection", (err) => logger.error({ err }, "A promise was rejected and nothing awaited it"));
  // Nor must a callback that throws. The worker fails the call that it came from, where that can be told.
  process.on("uncaughtException", (err) => {
    if (!isFromEffect()) logger.error({ err }, "An exception was thrown outside any request or effect");
  });
  let firstMs: number | undefined;
  const stop = (signal: NodeJS.Signals): void => {
    firstMs ??= performance.now();
    // One Ctrl-C arrives twice under npm, which passes on what the terminal has already sent.
    if (signal === "SIGINT" && performance.now() - firstMs > 500) process.exit(130);
    if (runtime.closing) return;
    logger.info({ signal }, "The node is draining");
    const { running } = runtime.stats();
    if (signal === "SIGINT" && running > 0)
      console.error(`Waiting for ${running} running effects. Ctrl-C again stops now.`);
    runtime.close({ timeout, beforeDisconnect: server.close }).then(
      () => process.exit(0),
      (err: unknown) => {
        logger.error({ err }, "The node did not stop cleanly");
        process.exit(1);
      },
    );
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  return server;
}

function nodeLogger(usualLevel: string): Logger {
  const level = process.env.TROUPE_LOG_LEVEL?.trim().toLowerCase() || usualLevel;
  const levels = [...Object.keys(pino.levels.values), "silent"];
  if (!levels.includes(level)) throw new Error(`TROUPE_LOG_LEVEL must be one of ${levels.join(", ")}.`);
  return pino({ level }, process.stderr);
}

function nodeSettings(): Pick<RuntimeOptions, "rateLimits" | "restoredAt"> {
  const restored = process.env.TROUPE_RESTORED_AT?.trim() || undefined;
  if (restored && !z.iso.datetime({ offset: true }).safeParse(restored).success)
    throw new Error(`TROUPE_RESTORED_AT is "${restored}". Give a time with its zone, such as 2027-01-04T12:00:00Z.`);
  return {
    rateLimits: rateLimitsFrom(process.env),
    restoredAt: restored === undefined ? undefined : Date.parse(restored),
  };
}

function drainTimeoutMs(): number | undefined {
  const setting = process.env.TROUPE_DRAIN_TIMEOUT?.trim();
  if (!setting) return undefined;
  if (/^[\d.]*[1-9][\d.]*$/.test(setting)) throw new Error(`TROUPE_DRAIN_TIMEOUT needs a unit, such as ${setting}s.`);
  return toMs(setting as Duration, "TROUPE_DRAIN_TIMEOUT");
}

/** `npx troupe` is offered only where it is sure to find this package, and not fetch another of that name. */
function commandHere(): string {
  const main = packagePath("dist/cli/main.js");
  const nearby = relative(".", main);
  const program = existsSync("node_modules/.bin/troupe")
    ? "npx troupe"
    : `node ${quoted(nearby.startsWith("..") ? main : nearby)}`;
  return process.env.TROUPE_DATA ? `TROUPE_DATA=${quoted(process.env.TROUPE_DATA)} ${program}` : program;
}
