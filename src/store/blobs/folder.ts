import { randomUUID } from "node:crypto";
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { locate } from "../app-folder.ts";
import { type Blobs, checkKey } from "./blobs.ts";

/** Blobs as files. `shared` says that every node of a cluster mounts this same folder. */
export function folderBlobs(path: string, options: { readonly shared?: boolean } = {}): Blobs {
  const root = locate(path);
  const fileOf = (key: string): string => join(root, checkKey(key));
  return {
    local: !options.shared,
    async put(key, bytes) {
      const file = fileOf(key);
      const firstMade = await mkdir(dirname(file), { recursive: true, mode: 0o700 });
      // It is listed under its blob's name, so that an erasure also finds what a crash left half written.
      const partial = `${file}.${randomUUID()}.partial`;
      try {
        await writeFile(partial, bytes, { flush: true, mode: 0o600 });
        await rename(partial, file);
      } finally {
        await rm(partial, { force: true });
      }
      for (let named = file; named.length >= (firstMade ?? file).length; named = dirname(named))
        await sync(dirname(named));
    },
    get: (key) => readFile(fileOf(key)).catch(undefinedIfMissing),
    async list(folder) {
      const found = await readdir(fileOf(folder.slice(0, -1)), { recursive: true, withFileTypes: true }).catch(
        undefinedIfMissing,
      );
      return (found ?? [])
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => relative(root, join(parentPath, name)).replaceAll(sep, "/"));
    },
    remove: (key) => rm(fileOf(key), { force: true }),
  };
}

/** A new name is durable only once its folder is. Windows cannot sync a folder. */
async function sync(folder: string): Promise<void> {
  if (process.platform === "win32") return;
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}

function undefinedIfMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
  return undefined;
}
