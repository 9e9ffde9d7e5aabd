/** The part of a node that runs sessions, as ownership sees it. */
export interface ShardHost {
  /** The node now holds the shard under a new fence, and may load its sessions. */
  gained(shard: number): void;
  /** Finishes the shard's commits in flight and drops its sessions. Await it before releasing a lease on purpose. */
  lost(shard: number): Promise<void>;
}

/** Says which node may write each shard. Only the fence, checked by the store, makes that safe. */
export interface Ownership {
  readonly shards: number;
  /** The fence under which this node holds the shard, if it does. */
  fence(shard: number): string | undefined;
  /** The node believed to hold the shard, and a signal that aborts when that belief ends. */
  owner(shard: number): { readonly node: string; readonly signal: AbortSignal } | undefined;
  /** The believed owner did not answer, or said that it is not the owner. */
  suspect(shard: number): void;
  /**
   * A commit under this fence came back `fenced` or `unknown`. Stops using the fence at once and calls `lost`;
   * calls `gained` again only under a new fence, so that the doubtful write can no longer land.
   */
  doubt(shard: number, fence: string): void;
  /** Begins to follow the owners. A node that passes a host also takes its share of the shards. */
  start(host: ShardHost | undefined): Promise<void>;
  /** Gives up every shard, for other nodes to take at once, and keeps following the owners. */
  drain(): Promise<void>;
  close(): Promise<void>;
}
