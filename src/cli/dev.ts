/** `troupe dev`. It reloads within its one process, so its pid, its port and its hold on the data folder stay its own. */
import { existsSync } from "node:fs";
import { relative, resolve } from "node:path";
import { developmentService } from "../agent/models/failure.ts";
import { plain, quoted } from "../http/terminal.ts";
import { messageOf } from "../machines/problem.ts";
import { startRuntime } from "../runtime/embedded.ts";
import type { App, NodeExtension } from "../runtime/runtime.ts";
import { checkTokenSettings, signToken } from "../server/keys.ts";
import { nodeSettings } from "../server/node-settings.ts";
import { packagePath } from "../server/package.ts";
import { forgetAppModules, loadApp } from "./app-module.ts";
import { sourcesOf, watchSources } from "./app-sources.ts";
import { DOT_ENV, loadDotEnv } from "./dot-env.ts";
import { announce, localFolder, localKeys } from "./local.ts";
import { drainTimeoutMs, nodeLogger, type ServingNode, serveNode, stopOnSignal } from "./running.ts";
import { advice, startersOf } from "./welcome.ts";

const DEVELOPMENT: NodeExtension = {
  name: "troupe.development",
  setUp: (_, provide) => provide(developmentService, true),
};

export async function runDev(path: string, reloads: boolean): Promise<{ url: string; data: string; advice: string }> {
  const drainMs = drainTimeoutMs();
  const logger = nodeLogger("warn");
  const data = localFolder();
  const { app: first, welcome } = await loadApp(path);
  const keys = localKeys();
  checkTokenSettings(keys);
  let withdraw = (): void => {};
  process.once("exit", () => withdraw());

  async function start(app: App, port?: number): Promise<ServingNode> {
    const runtime = await startRuntime(app, { ...nodeSettings(), data, logger, extensions: [DEVELOPMENT] });
    const node = await serveNode(runtime, { tokens: keys, port }, drainMs);
    const about = { app: resolve(path), pid: process.pid, generatedSecret: keys.generated, starters: startersOf(app) };
    withdraw = announce({ url: node.url, ...about }, data);
    return node;
  }

  let node = await start(first);
  const { url } = node;
  const port = Number(new URL(url).port || 80);
  let reloading = Promise.resolve();
  let stopping = false;

  async function reload(): Promise<void> {
    if (stopping) return;
    loadDotEnv();
    forgetAppModules();
    const { app } = await loadApp(path);
    const { app: before } = node.runtime;
    const { running } = node.runtime.stats();
    if (running > 0) console.error(`Waiting for ${running} running effects before reloading.`);
    await node.close();
    node = await start(app, port).catch(async (error: unknown) => {
      node = await start(before, port);
      throw error;
    });
    console.error(`Reloaded ${path}.`);
  }

  stopOnSignal(logger, () => ({
    runtime: node.runtime,
    close() {
      stopping = true;
      return reloading.then(() => node.close());
    },
  }));
  if (reloads) {
    watchSources(
      () => [...sourcesOf(path), resolve(DOT_ENV)],
      () => {
        reloading = reloading
          .then(reload)
          .catch((error: unknown) =>
            console.error(`${plain(messageOf(error))}\nThe version before it goes on running.`),
          );
      },
    );
  }
  const token = (role: string, sub: string): Promise<string> => signToken({ sub, roles: [role] }, keys);
  const context = { url, command: commandHere(), token };
  return { url, data, advice: welcome && keys.secret ? await welcome(context) : advice(first, context) };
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
