import { readFileSync, statSync } from "node:fs";
import { parseEnv } from "node:util";

export const DOT_ENV = ".env";

const fromFile = new Set<string>();

/** Adds the variables of `.env` in this folder. The real environment wins, and a second call follows the file's changes. */
export function loadDotEnv(): void {
  for (const name of fromFile) delete process.env[name];
  fromFile.clear();
  // A Python project may have a folder of this name.
  if (!statSync(DOT_ENV, { throwIfNoEntry: false })?.isFile()) return;
  for (const [name, value] of Object.entries(parseEnv(new TextDecoder().decode(readFileSync(DOT_ENV))))) {
    if (process.env[name]) continue;
    process.env[name] = value;
    fromFile.add(name);
  }
}
