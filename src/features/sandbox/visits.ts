/** The session remembers where each sandbox was last used, so that no worker passes off its older copy as current. */

import { z } from "zod";
import { mustExist } from "../../agent/assignments/assignment.ts";
import { adminService, type Delivered, type EffectContext, type Step, systemCaller } from "../../agent/engine.ts";
import { memory } from "../../agent/run.ts";

const MAX_REMEMBERED = 64;

const arrival = z.object({ id: z.string(), place: z.string() });

type Arrival = z.output<typeof arrival>;
type Visit = Arrival & { readonly since: number };

const visits = memory<readonly Visit[]>("sandboxes", []);

const find = (all: readonly Visit[], { id, place }: Arrival): Visit | undefined =>
  all.find((known) => known.id === id && known.place === place);

export const visitEvents = { "sandbox.placed": { from: [], data: arrival } } as const;

export const visitHandlers = {
  "sandbox.placed"(step: Step, { data }: Delivered): void {
    mustExist(step);
    const current = find(visits.get(step), data as Arrival) ?? { ...(data as Arrival), since: step.seq };
    const others = visits.get(step).filter(({ id }) => id !== current.id);
    visits.set(step, [...others, current].slice(-MAX_REMEMBERED));
    step.reply(current.since);
  },
};

/** The position since which the sandbox has been used only at this place. It commits only for a move. */
export async function visit({ runtime, address }: EffectContext, data: Arrival): Promise<number> {
  const known = find(visits.read((await runtime.require(adminService).peek(address))?.state ?? {}), data);
  if (known) return known.since;
  return (await runtime.send(systemCaller(address.tenant), address, { type: "sandbox.placed", data })).reply as number;
}
