import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { lstat, mkdir, readdir, rm, utimes } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { SandboxUnavailable } from "./sandbox.ts";

const SWEEP_EVERY_MS = 600_000;

/** The host folders behind sandboxes. The host never opens a file in one, since a command may have left a link there. */
export class Workspaces {
  readonly #root: string;
  readonly #keepMs: number;
  #sweptAt = 0;

  constructor(root: string, keepMs: number) {
    this.#root = root;
    this.#keepMs = keepMs;
  }

  async prepare(owner: string, id: string): Promise<{ folder: string; fresh: boolean }> {
    await mkdir(this.#root, { recursive: true, mode: 0o700 });
    const root = await lstat(this.#root);
    if (!root.isDirectory() || root.uid !== process.getuid?.())
      throw new SandboxUnavailable("The folder for workspaces is a link, or belongs to another user.");
    const folder = join(this.#root, owner, id);
    const fresh = (await mkdir(folder, { recursive: true, mode: 0o700 })) !== undefined;
    const now = new Date();
    await utimes(join(this.#root, owner), now, now);
    if (now.getTime() - this.#sweptAt > SWEEP_EVERY_MS) {
      this.#sweptAt = now.getTime();
      // What cannot be removed now is tried again at the next sweep.
      this.#sweep().catch(() => {});
    }
    return { folder, fresh };
  }

  async release(owner: string): Promise<void> {
    const folder = join(this.#root, owner);
    if (!existsSync(folder)) return;
    // A command may have left folders that their owner cannot empty. `chmod` follows no link within them.
    await promisify(execFile)("chmod", ["-R", "u+rwX", "--", folder]);
    await rm(folder, { recursive: true, force: true });
  }

  async #sweep(): Promise<void> {
    for (const owner of await readdir(this.#root)) {
      if (!/^session-[0-9a-f]{32}$/.test(owner)) continue;
      const { mtimeMs } = await lstat(join(this.#root, owner));
      if (Date.now() - mtimeMs > this.#keepMs) await this.release(owner).catch(() => {});
    }
  }
}
