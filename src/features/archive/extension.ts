import type { Extension } from "../../http/extension.ts";
import { type Address, sessionKey } from "../../machines/address.ts";
import { type Duration, toMs } from "../../machines/duration.ts";
import { DefinitionError } from "../../machines/problem.ts";
import { archiveService, type Runtime } from "../../runtime/runtime.ts";
import { type Blobs, checkBlobs, checkShared } from "../../store/blobs/blobs.ts";
import { ARCHIVE } from "../checkpoints/stored.ts";
import { blobArchive } from "./blob-archive.ts";
import { archiveCommands } from "./commands.ts";
import { archiveRoutes } from "./routes.ts";

const AT_ONCE = 4;
/** A session that finds no room is offered again later. */
const MAX_WAITING = 100_000;

export interface ArchiveOptions {
  /** `folderBlobs(path)` or `s3Blobs({ bucket })`. */
  readonly in: Blobs;
  /** How long a session stays in the store after its last event. The default is 30 days. */
  readonly after?: Duration | "never";
}

/** Moves idle sessions to the app's `archive`. Without one, its routes say that the app has none. */
export function archiveExtension(options: ArchiveOptions | undefined): Extension {
  return { name: ARCHIVE, routes: archiveRoutes, commands: archiveCommands, setUp: options && setUpOf(options) };
}

function setUpOf({ in: blobs, after = "30d" }: ArchiveOptions): Extension["setUp"] {
  checkBlobs("archive.in", blobs);
  const afterMs = after === "never" ? undefined : toMs(after, "`archive.after`");
  if (afterMs !== undefined && afterMs < 1_000) throw new DefinitionError("`archive.after` must be a second or more.");
  return (runtime, provide) => {
    if (runtime.clustered) checkShared("The archive", blobs);
    const idle = afterMs === undefined ? undefined : { afterMs, offer: archiver(runtime) };
    provide(archiveService, { ...blobArchive(blobs, runtime), idle });
  };
}

/** Archives what it is offered, a few at a time, so that a day's worth falling due at once slows no request. */
function archiver(runtime: Runtime): (address: Address, seq: number) => void {
  const waiting = new Map<string, [Address, number]>();
  let working = 0;
  async function work(): Promise<void> {
    working++;
    for (const [key, [address, seq]] of waiting) {
      waiting.delete(key);
      if (runtime.closing) break;
      await runtime.admin
        .archive(address, seq)
        .catch((err: unknown) => runtime.logger.debug({ ...address, err }, "A session was not archived"));
    }
    working--;
  }
  return (address, seq) => {
    if (waiting.size < MAX_WAITING) waiting.set(sessionKey(address), [address, seq]);
    if (working < AT_ONCE) void work();
  };
}
