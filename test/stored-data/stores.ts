/** Opens a copy of a data set in each store. Each gives the stage's ports, and what removes the copy. */
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openEmbedded } from "../../src/runtime/embedded.ts";
import { startServers } from "../support/cluster-ports.ts";
import { loadKeys } from "./redis-dump.ts";

export const stores = {
  async SQLite(folder) {
    const data = mkdtempSync(join(tmpdir(), "troupe-stored-"));
    cpSync(join(folder, "sqlite"), data, { recursive: true });
    return { ports: (clock) => openEmbedded({ data, clock }), remove: () => rmSync(data, { recursive: true }) };
  },
  async Redis(folder) {
    const servers = await startServers("single");
    await loadKeys(servers.redis.url, JSON.parse(readFileSync(join(folder, "redis.json"), "utf8")));
    return { ports: () => servers.open({ roles: ["api", "actors", "workers"] }), remove: () => servers.stop() };
  },
};

/** Each format that a folder holds, with each store. */
export function dataSetsIn(folder: string): [format: string, store: string][] {
  const formats = readdirSync(folder).filter((name) => name.startsWith("format-"));
  return formats.flatMap((format) => Object.keys(stores).map((store) => [format, store]));
}
