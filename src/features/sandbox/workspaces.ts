import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { lstat, mkdir, readdir, readlink, symlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { isNearlyFull } from "./disk.ts";
import { type SandboxRequest, SandboxUnavailable } from "./sandbox.ts";

const SWEEP_EVERY_MS = 600_000;

export const isOwner = (name: unknown): name is string =>
  typeof name === "string" && /^session-[0-9a-f]{24}$/.test(name);

/** The host folders behind sandboxes. The host never opens a file in one, since a command may have left a link there. */
export class Workspaces {
  readonly #root: string;
  readonly #keepMs: number;
  readonly #busyMs: number;
  #sweptAt = 0;

  /** `busyMs` is how long after its last use a workspace may still have a command running. */
  constructor(root: string, keepMs: number, busyMs: number) {
    this.#busyMs = busyMs;
    this.#root = root;
    this.#keepMs = keepMs;
  }

  async prepare({ owner, id, visit }: SandboxRequest): Promise<{ folder: string; fresh: boolean }> {
    await mkdir(this.#root, { recursive: true, mode: 0o700 });
    const root = await lstat(this.#root);
    if (!root.isDirectory() || root.uid !== process.getuid?.())
      throw new SandboxUnavailable("The folder for workspaces is a link, or belongs to another user.");
    if (await isNearlyFull(this.#root)) await this.#makeRoom();
    const session = join(this.#root, owner);
    await mkdir(session, { recursive: true, mode: 0o700 });
    const now = new Date();
    await utimes(session, now, now);
    const name = visit ? `${id}.${await visit(await placeOf(session))}` : id;
    const folder = join(session, name);
    const fresh = (await mkdir(folder, { recursive: true, mode: 0o700 })) !== undefined;
    for (const other of fresh ? await readdir(session) : [])
      if (other !== name && other.startsWith(`${id}.`)) await this.release(owner, other);
    if (now.getTime() - this.#sweptAt > SWEEP_EVERY_MS) {
      this.#sweptAt = now.getTime();
      // What cannot be removed now is tried again at the next sweep.
      this.#sweep().catch(() => {});
    }
    return { folder, fresh };
  }

  /** Removes one workspace of a session, or all. */
  async release(owner: string, name = ""): Promise<void> {
    const folder = join(this.#root, owner, name);
    if (!existsSync(folder)) return;
    // A command may have left folders that their owner cannot empty, or deeper than a path can name.
    // Neither program follows a link within them.
    await promisify(execFile)("sh", ["-c", 'chmod -R u+rwX -- "$1"; rm -rf -- "$1"', "sh", folder]);
  }

  async #sweep(): Promise<void> {
    for (const owner of await this.#unusedFor(this.#keepMs)) await this.release(owner).catch(() => {});
  }

  async #makeRoom(): Promise<void> {
    for (const owner of await this.#unusedFor(this.#busyMs)) {
      await this.release(owner).catch(() => {});
      if (!(await isNearlyFull(this.#root))) return;
    }
    throw new SandboxUnavailable("The disk that holds the workspaces is nearly full.");
  }

  /** The longest unused first. */
  async #unusedFor(ms: number): Promise<string[]> {
    const unused: [owner: string, usedAt: number][] = [];
    for (const owner of (await readdir(this.#root)).filter(isOwner)) {
      const stats = await lstat(join(this.#root, owner)).catch(() => undefined);
      if (stats && Date.now() - stats.mtimeMs > ms) unused.push([owner, stats.mtimeMs]);
    }
    return unused.sort((a, b) => a[1] - b[1]).map(([owner]) => owner);
  }
}

/** The same for all workers that share the folder. A link holds it, because one is made whole or not at all. */
async function placeOf(session: string): Promise<string> {
  const link = join(session, ".place");
  await symlink(randomUUID(), link).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EEXIST") throw error;
  });
  return readlink(link);
}
