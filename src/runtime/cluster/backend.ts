import type { Logger } from "pino";
import type { ClusterQueue } from "../../effects/bullmq.ts";
import type { Store } from "../../store/store.ts";
import type { Leases } from "./leases.ts";
import type { ClusterSettings } from "./settings.ts";

/** Everything that a cluster keeps in its database, be that Redis or PostgreSQL. */
export interface Backend {
  readonly store: Store & { readonly shards: number };
  readonly leases: Leases;
  readonly queue: ClusterQueue;
  /** Why the database cannot be used now; empty when it can. */
  problems(): string[];
}

export interface BackendOptions extends ClusterSettings {
  readonly namespace: string;
  readonly node: string;
  readonly logger: Logger;
  /** Registers a part to be closed with the node, or if a later part cannot be opened. */
  keep<Part extends { close(): unknown }>(part: Part): Part;
}
