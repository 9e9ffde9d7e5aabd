import type { Logger } from "../actors/node.ts";
import type { Ports } from "../actors/ports.ts";
import { type Blobs, checkBlobs, checkShared } from "../store/blobs/blobs.ts";
import { OffloadingStore } from "../store/blobs/offloading-store.ts";

/** The same ports, with a store that keeps uploads and large values in the app's `blobs`. */
export function withBlobs(ports: Ports, blobs: Blobs | undefined, logger: Logger): Ports {
  if (blobs === undefined) return ports;
  checkBlobs("blobs", blobs);
  if (!ports.queue.inProcess) checkShared("The app's `blobs`", blobs);
  const store = new OffloadingStore({
    store: ports.store,
    blobs,
    fenceOf: (shard) => ports.ownership.fence(shard),
    onError: (err) => logger.warn({ err }, "The blob store could not be used"),
  });
  return { ...ports, store };
}
