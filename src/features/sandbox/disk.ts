/** What workspaces take of the disk. Without root there are no quotas, so it is measured. */
import { chmod, constants as flags, lstat, open, opendir, statfs } from "node:fs/promises";
import { constants } from "node:os";

/** An empty file takes no block, but it does take one of the volume's inodes. */
const MIN_ENTRY_BYTES = 4_096;
const GIB = 1024 ** 3;
const SLASH = Buffer.from("/");
const LISTABLE = 0o500;
const O_PATH = 0o10000000;

/** Whether the folder holds more than `maxBytes`. What cannot be measured might be any size, so it counts as more. */
export async function holdsMore(folder: string, maxBytes: number): Promise<boolean> {
  let bytes = 0;
  const paths = [Buffer.from(folder)];
  const visit = async (path: Buffer): Promise<void> => {
    const stats = await lstat(path);
    bytes += Math.max(0, stats.blocks * 512 - MIN_ENTRY_BYTES);
    if (!stats.isDirectory()) return;
    if ((stats.mode & LISTABLE) !== LISTABLE) await unlock(path);
    // A name need not be UTF-8, and Latin-1 keeps every byte.
    for await (const { name } of await opendir(path, { encoding: "latin1" })) {
      bytes += MIN_ENTRY_BYTES;
      if (bytes > maxBytes) return;
      paths.push(Buffer.concat([path, SLASH, Buffer.from(name, "latin1")]));
    }
  };
  const gone = ({ code }: NodeJS.ErrnoException): void => {
    if (code !== "ENOENT" && code !== "ENOTDIR") bytes = Number.POSITIVE_INFINITY;
  };
  while (paths.length > 0 && bytes <= maxBytes)
    await Promise.all(paths.splice(-64).map((path) => visit(path).catch(gone)));
  return bytes > maxBytes;
}

/** Lets a folder's owner list it again. The handle keeps a command from putting a link in its place meanwhile. */
async function unlock(path: Buffer): Promise<void> {
  const folder = await open(path, O_PATH | flags.O_DIRECTORY | flags.O_NOFOLLOW);
  try {
    await chmod(`/proc/self/fd/${folder.fd}`, (await folder.stat()).mode | LISTABLE);
  } finally {
    await folder.close();
  }
}

/** Whether the volume is down to what sandboxes must leave for the node: a GiB or, of a small volume, a tenth. */
export async function isNearlyFull(folder: string): Promise<boolean> {
  const { bavail, blocks, bsize, ffree, files } = await statfs(folder);
  return bavail < Math.min(GIB / bsize, blocks / 10) || ffree < Math.min(GIB / MIN_ENTRY_BYTES, files / 10);
}

const FALLOCATE: Readonly<Record<string, number>> = { x64: 285, arm64: 47 };

/**
 * A seccomp program that answers `fallocate` with "not supported". That call takes gigabytes between two measurements,
 * and programs fall back to writing.
 */
export function noPreallocation(): Buffer {
  const [load, skipUnless, answer] = [0x20, 0x15, 0x06];
  const instructions = [
    [load, 0],
    [skipUnless | (1 << 24), FALLOCATE[process.arch] ?? 0xffffffff],
    [answer, 0x50000 | constants.errno.EOPNOTSUPP],
    [answer, 0x7fff0000],
  ];
  return Buffer.from(new Uint32Array(instructions.flat()).buffer);
}
