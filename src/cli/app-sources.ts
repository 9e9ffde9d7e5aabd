/**
 * The files that an app is made of. They are found by reading its source, not by running it, so a save that does not
 * load is followed too. Files that the app only writes, such as its own data, never cause a reload.
 */
import { readFileSync, statSync, unwatchFile, watchFile } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { packagePath } from "../server/package.ts";

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?(?:\/[^"'\n]*)?)["']/g;
const QUOTED_PATH = /["']([\w./-]+)["']/g;
const CODE = /\.[cm]?[jt]sx?$/;
const ENDINGS = ["", ".ts", ".tsx", ".js", ".mjs", "/index.ts", "/index.js"];
const POLL_MS = 250;
/** An editor may write several files, or one file twice. */
const SETTLE_MS = 100;

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The module, what it imports by a relative path, and the skills and YAML files that these name. */
export function sourcesOf(entry: string): Set<string> {
  const files = new Set([resolve(entry)]);
  for (const file of files) {
    if (!CODE.test(file) || !isFile(file)) continue;
    const source = readFileSync(file, "utf8");
    for (const [, specifier = ""] of source.matchAll(RELATIVE_IMPORT)) {
      const path = resolve(dirname(file), specifier);
      if (path.includes("node_modules") || path.startsWith(packagePath("dist/"))) continue;
      const candidates = [...ENDINGS.map((ending) => path + ending), path.replace(/js(x?)$/, "ts$1")];
      const found = candidates.find(isFile);
      // An import of a file that is not written yet comes right when any of these appears.
      for (const candidate of found ? [found] : candidates) files.add(candidate);
    }
    for (const [, named = ""] of source.matchAll(QUOTED_PATH)) {
      const path = resolve(dirname(file), named);
      const read = /\.ya?ml$/.test(path) ? path : join(path, "SKILL.md");
      if (isFile(read)) files.add(read);
    }
  }
  return files;
}

/** Calls `changed` after any of the files is written, made or removed. Polling also works where editors replace a file. */
export function watchSources(list: () => Iterable<string>, changed: () => void): void {
  const watched = new Set<string>();
  let timer: NodeJS.Timeout | undefined;
  function follow(): void {
    const wanted = new Set(list());
    for (const file of watched) if (!wanted.has(file) && watched.delete(file)) unwatchFile(file);
    for (const file of wanted) {
      if (watched.has(file)) continue;
      watched.add(file);
      watchFile(file, { interval: POLL_MS, persistent: false }, (now, before) => {
        if (now.mtimeMs === before.mtimeMs && now.size === before.size) return;
        clearTimeout(timer);
        timer = setTimeout(() => {
          follow();
          changed();
        }, SETTLE_MS);
      });
    }
  }
  follow();
}
