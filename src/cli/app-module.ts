import { existsSync, realpathSync } from "node:fs";
import { createRequire, register } from "node:module";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Welcome } from "../app/welcome.ts";
import { DefinitionError, messageOf } from "../machines/problem.ts";
import type { App } from "../runtime/runtime.ts";
import { packagePath } from "../server/package.ts";
import { setAppFolder } from "../store/app-folder.ts";

export interface AppModule {
  readonly app: App;
  readonly welcome: Welcome | undefined;
}

/**
 * Imports a user's module, in TypeScript or JavaScript. It gets the running copy of this package, since a second copy
 * would not know this one's errors and items.
 */
export async function importModule(path: string): Promise<Readonly<Record<string, unknown>>> {
  if (!existsSync(path)) throw new Error(`There is no file ${resolve(path)}.`);
  const file = realpathSync(path);
  setAppFolder(dirname(file));
  if (!reloads && !findsThisCopy(file)) register("./same-copy.js", import.meta.url);
  try {
    return /\.[cm]?tsx?$/i.test(file) ? await importTypeScript(file) : await import(pathToFileURL(file).href);
  } catch (error) {
    const trace = error instanceof Error && !(error instanceof DefinitionError) ? error.stack : undefined;
    const ownLines = trace
      ?.split("\n")
      .filter((line) => !/^\s+at .*(node:internal|[\\/]jiti[\\/]|dist[\\/]cli)/.test(line));
    throw new Error(`${path} did not load. ${ownLines?.join("\n") ?? messageOf(error)}`);
  }
}

export async function loadApp(path: string): Promise<AppModule> {
  const { default: app, welcome } = await importModule(path);
  if (!isApp(app)) throw new Error(`${path} must have \`export default defineApp({ agents: [...] })\`.`);
  return { app, welcome: typeof welcome === "function" ? (welcome as Welcome) : undefined };
}

let reloads: Int32Array | undefined;

/** Makes the next import read the app's own files again. Packages stay loaded. */
export function forgetAppModules(): void {
  if (!reloads) {
    reloads = new Int32Array(new SharedArrayBuffer(4));
    register("./fresh-modules.js", import.meta.url, { data: reloads });
  }
  Atomics.add(reloads, 0, 1);
  // TypeScript and CommonJS files are in this cache.
  const { cache } = createRequire(import.meta.url);
  for (const file of Object.keys(cache)) if (!/[\\/]node_modules[\\/]|\.node$/.test(file)) delete cache[file];
}

function isApp(value: unknown): value is App {
  const { agents, extensions } = (value ?? {}) as Partial<App>;
  return Array.isArray(agents) && Array.isArray(extensions);
}

function findsThisCopy(file: string): boolean {
  try {
    const { resolve: find } = createRequire(file);
    find("zod");
    return find("troupe-runtime/package.json") === packagePath("package.json");
  } catch {
    return false;
  }
}

async function importTypeScript(file: string): Promise<Readonly<Record<string, unknown>>> {
  const { createJiti } = await import("jiti");
  const virtualModules = {
    "troupe-runtime": await import("../index.ts"),
    "troupe-runtime/engine": await import("../engine.ts"),
    "troupe-runtime/client": await import("../client/index.ts"),
    "troupe-runtime/testing": await import("../testing/index.ts"),
    zod: await import("zod"),
    xstate: await import("xstate"),
  };
  // Its cache is a shared temporary folder of code that then runs, and an app is too small to need one.
  return createJiti(import.meta.url, { virtualModules, fsCache: false }).import(file);
}
