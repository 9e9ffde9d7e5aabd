/** One shard's keys. They share a hash tag, so Redis Cluster keeps them together and spreads the shards. */
export interface ShardKeys {
  readonly tag: string;
  /** A string: the fence of the shard's writer. */
  readonly fence: string;
  /** A sorted set of session keys, scored by when each next needs its owner. */
  readonly wake: string;
  /** A sorted set, in byte order, of index keys each followed by a tab and its value. */
  readonly index: string;
  /** Followed by a session's key, a hash of its hot records. The field with the empty name is its position. */
  readonly hot: string;
  /** Followed by a session's key, a hash of its cold records. */
  readonly cold: string;
}

export class RedisKeys {
  /** The hash tag of the keys that belong to no shard. */
  readonly tag = "cluster";
  /** A string: the storage format and the number of shards. */
  readonly layout: string;
  /** A hash of the live nodes and the holder of each shard. */
  readonly leases: string;
  readonly #namespace: string;
  readonly #shards: ShardKeys[] = [];

  constructor(namespace: string) {
    this.#namespace = namespace;
    this.layout = `${namespace}:{${this.tag}}layout`;
    this.leases = `${namespace}:{${this.tag}}leases`;
  }

  shard(shard: number): ShardKeys {
    let keys = this.#shards[shard];
    if (!keys) {
      const at = `${this.#namespace}:{${shard}}`;
      keys = {
        tag: `${shard}`,
        fence: `${at}fence`,
        wake: `${at}wake`,
        index: `${at}index`,
        hot: `${at}h:`,
        cold: `${at}c:`,
      };
      this.#shards[shard] = keys;
    }
    return keys;
  }
}
