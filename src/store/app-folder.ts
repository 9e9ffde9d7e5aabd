/** Lets an app that names files beside itself be started from any folder. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";

let appFolder: string | undefined;

/** The command line calls it before it loads an app. */
export function setAppFolder(folder: string): void {
  appFolder = folder;
}

/** The folder from which the first of these paths that exists is found: the working directory, or else the app's. */
export function baseOf(paths: readonly string[]): string {
  const folders = [process.cwd(), appFolder ?? []].flat();
  for (const path of paths) {
    const found = folders.find((folder) => existsSync(resolve(folder, path)));
    if (found) return found;
  }
  return process.cwd();
}

export function locate(path: string): string {
  return resolve(baseOf([path]), path);
}
