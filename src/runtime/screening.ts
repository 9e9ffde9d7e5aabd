/** The one place where an extension can change or refuse what a caller sends before any of it is stored. */
import type { Address } from "../machines/address.ts";
import type { Service } from "../machines/gateway.ts";
import type { Caller, EventInput, Start } from "../machines/records.ts";

/** What a caller has sent to one session. Events that sessions send each other, or that go to a topic, are not arrivals. */
export interface Arrival {
  readonly caller: Caller;
  readonly address: Address;
  readonly event?: EventInput;
  /** The input that starts the session, if there is one. */
  readonly input?: unknown;
}

/** Returns nothing to let an arrival through at once, resolves with what replaces it, or refuses it with a `Problem`. */
export type Screening = (arrival: Arrival) => Promise<Arrival> | undefined;

export const screeningService: Service<Screening> = { name: "screening" };

/** Calls `deliver` with the request as the screening leaves it. It awaits nothing unless the screening has work to do. */
export function afterScreening<Request extends { caller: Caller; event?: EventInput; start?: Start }, Result>(
  screening: Screening | undefined,
  address: () => Address,
  request: Request,
  deliver: (request: Request) => Promise<Result>,
): Promise<Result> {
  const { caller, event, start } = request;
  const checked = screening?.({ caller, address: address(), event, input: start?.input });
  if (!checked) return deliver(request);
  return checked.then(({ event, input }) => deliver({ ...request, event, start: start && { ...start, input } }));
}
