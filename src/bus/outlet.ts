import type { Address } from "../machines/address.ts";

export interface OutgoingEvent {
  /** The same on every attempt, so that subscribers can drop a repeat. */
  readonly id: string;
  readonly from: Address;
  readonly type: string;
  readonly data?: unknown;
}

/** Where sessions publish their own events for outside systems. */
export interface Outlet {
  /** Resolves once the broker has stored the event. */
  emit(event: OutgoingEvent): Promise<void>;
}
