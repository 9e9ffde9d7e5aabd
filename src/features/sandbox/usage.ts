import { readdir, readFile, readlink } from "node:fs/promises";

export interface Usage {
  readonly processes: number;
  readonly memoryBytes: number;
}

/**
 * What all of a sandbox's processes hold together, read from its own `/proc`. The kernel's limits without cgroups
 * apply to each process alone. Undefined before the sandbox is set up and after it has ended.
 */
export async function usageOf(initPid: number): Promise<Usage | undefined> {
  const inside = `/proc/${initPid}/root/proc`;
  try {
    // Until the sandbox has changed its root, that path still leads to the host's processes.
    if ((await readlink(`${inside}/1/ns/pid`)) !== (await readlink(`/proc/${initPid}/ns/pid`))) return undefined;
    const pids = (await readdir(inside)).filter((name) => /^\d+$/.test(name));
    const statuses = await Promise.all(pids.map((pid) => readFile(`${inside}/${pid}/status`, "utf8").catch(() => "")));
    const sizesKb = statuses.flatMap((status) => [...status.matchAll(/^Rss(?:Anon|Shmem):\s+(\d+)/gm)]);
    return { processes: pids.length, memoryBytes: sizesKb.reduce((sum, [, kb]) => sum + Number(kb) * 1024, 0) };
  } catch {
    return undefined;
  }
}
