/** One change to the lease table. `null` stands for a field that is absent. */
export interface LeaseChange {
  readonly field: string;
  /** The change applies only if the field holds this. Left out, it always applies. */
  readonly expected?: string | null;
  readonly value: string | null;
}

/** What nodes share to agree on owners. It keeps no time: each node judges the others' silence by its own clock. */
export interface Leases {
  /** Applies, in one atomic step, each change whose expectation holds, and returns the whole table after it. */
  exchange(changes: readonly LeaseChange[]): Promise<ReadonlyMap<string, string>>;
  /**
   * Replaces the fence that the store checks for this shard, and returns it once it would outlive a failover of
   * the store. A fence is a rising epoch and a random token, because a restored store can repeat an epoch.
   */
  fence(shard: number): Promise<string>;
  close(): Promise<void>;
}
