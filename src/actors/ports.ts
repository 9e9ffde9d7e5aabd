import type { Bus } from "../bus/bus.ts";
import type { Outlet } from "../bus/outlet.ts";
import type { Store } from "../store/store.ts";
import type { Ownership } from "./ownership.ts";
import type { EffectQueue } from "./queue.ts";

/** One node's adapters. Everything above them is written once and does not know which they are. */
export interface Ports {
  /** This process's name on the bus, unique to each start. */
  readonly node: string;
  readonly store: Store;
  readonly bus: Bus;
  readonly queue: EffectQueue;
  readonly ownership: Ownership;
  /** Where effects publish for integrations. With none, what they emit is only logged. */
  readonly outlet?: Outlet;
}
