/** How much of the room that a store may take is in use. */
export interface StoreUsage {
  readonly usedBytes: number;
  /** Infinity when it is not known. */
  readonly limitBytes: number;
}

/** From this percentage on, a store needs an operator. */
export const FILLING_PERCENT = 80;

export function percentUsed({ usedBytes, limitBytes }: StoreUsage): number {
  return Math.min(100, Math.floor((100 * usedBytes) / limitBytes));
}
