/** What a job carries for one effect: ids, never its input. */
export interface EffectRef {
  readonly session: string;
  readonly effect: string;
}

export interface Limit {
  /** The most effects that run at once. */
  readonly concurrency?: number;
  /** The most effects that start in a second. */
  readonly perSecond?: number;
  /** Whose effect asks. The limit is for all tenants together, and those that wait for it take turns. */
  readonly tenant?: string;
}

export interface Consumer {
  /** Resolves once the worker has room. The adapter takes no further job until then. */
  room(): Promise<void>;
  /** Takes over one effect and returns at once: from here on, the effect's own lease guards it. */
  accept(ref: EffectRef): void;
}

/** Delivers effects to workers. The outbox is the truth, so a delivery may be lost or repeated. */
export interface EffectQueue {
  /** True when every worker lives in this process, so that an effect found running at start-up has stopped. */
  readonly inProcess: boolean;
  /** Offers an effect. Those pushed in one tick for one queue travel as one job. It never throws. */
  push(queue: string, ref: EffectRef): void;
  /** Resolves with the function that stops taking jobs. */
  consume(queue: string, consumer: Consumer): Promise<() => Promise<void>>;
  /** Waits for a permit under the named limit, counted across all nodes. Resolves with its release. */
  permit(name: string, limit: Limit, signal: AbortSignal): Promise<() => void>;
  close(): Promise<void>;
}
