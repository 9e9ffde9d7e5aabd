import type { Ownership, ShardHost } from "./ownership.ts";

/** The ownership of a runtime that is alone on its store: one shard, always its own. */
export class SoleOwnership implements Ownership {
  readonly shards = 1;
  readonly #fence: string;
  readonly #owner: { readonly node: string; readonly signal: AbortSignal };
  #host: ShardHost | undefined;

  constructor(node: string, fence: string) {
    this.#fence = fence;
    this.#owner = { node, signal: new AbortController().signal };
  }

  fence(): string | undefined {
    return this.#host && this.#fence;
  }

  owner(): { readonly node: string; readonly signal: AbortSignal } {
    return this.#owner;
  }

  suspect(): void {}

  /** A local write cannot land after its call has returned, so reloading the session is enough. */
  doubt(): void {}

  async start(host: ShardHost | undefined): Promise<void> {
    this.#host = host;
    host?.gained(0);
  }

  /** There is nobody to hand over to, and effects that are finishing still need their sessions. */
  async drain(): Promise<void> {}

  async close(): Promise<void> {
    this.#host = undefined;
  }
}
