import type { Limit } from "../actors/queue.ts";

/** How long the permits of a node that has gone silent stay taken. */
export const PERMIT_HOLD_MS = 5_000;
/** How long a waiting node keeps its turn without asking again. */
export const PERMIT_TURN_MS = 200;

/** At most `starts` permits are given in any `windowMs`. */
export interface Rate {
  readonly starts: number;
  readonly windowMs: number;
}

export interface PermitRequest {
  readonly name: string;
  /** A node states how many permits it holds, never a difference, so a lost reply or lost data heals at its next call. */
  readonly held: number;
  readonly wanted: number;
  readonly concurrency?: number;
  readonly rate?: Rate;
}

/** Counts the permits of a whole cluster, in its store. */
export interface PermitCounter {
  /**
   * Returns how many more permits this node is granted, and rejects when the store is away. Waiting nodes take turns:
   * otherwise the node that releases a permit would always be the first to take it again.
   */
  take(request: PermitRequest): Promise<number>;
}

export function rateOf({ perSecond }: Limit): Rate | undefined {
  if (perSecond === undefined) return undefined;
  return { starts: Math.max(1, Math.floor(perSecond)), windowMs: Math.ceil(1_000 / Math.min(1, perSecond || 1)) };
}
