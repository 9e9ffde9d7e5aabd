import { type Extension, type Runtime, systemCaller } from "../../agent/engine.ts";
import { FILLING_PERCENT, percentUsed } from "../../store/usage.ts";
import { unless } from "../checkpoints/stored.ts";
import { CAPACITY_WARNING, capacityWarning, reading, WARNING_LASTS_MS } from "./warning.ts";

const CHECK_EVERY_MS = 10_000;
/** A reading has to move this far to be written again, so that a store at the threshold does not flap. */
const STEP_PERCENT = 5;
/** Each warning takes room in a store that is short of it. */
const MAX_TENANTS = 1_000;
/** This tenant is always warned, and last, so its warning tells every node what the others say. */
const FIRST_TENANT = "default";

/** Puts a store that is filling up on the attention list before it is full. */
export const capacityExtension: Extension = {
  name: "troupe.capacity",
  sessions: [capacityWarning],
  start(runtime) {
    if (!runtime.roles.includes("actors")) return undefined;
    let checking = false;
    // A disk fills in real time, so a test's virtual clock has no part in this.
    const timer = setInterval(() => {
      if (checking) return;
      checking = true;
      checkCapacity(runtime)
        .catch((err: unknown) => runtime.logger.debug({ err }, "The store's capacity could not be checked"))
        .finally(() => {
          checking = false;
        });
    }, CHECK_EVERY_MS).unref();
    return () => clearInterval(timer);
  },
};

/** Brings the warnings into line with how full the store is now. Any number of nodes may do so at once. */
export async function checkCapacity(runtime: Runtime): Promise<void> {
  const usage = await runtime.admin.storeUsage();
  if (!usage) return;
  const now = { percent: percentUsed(usage), at: runtime.clock.now() };
  const last = reading.safeParse((await runtime.admin.peek({ tenant: FIRST_TENANT, ...CAPACITY_WARNING }))?.state).data;
  if (now.percent < FILLING_PERCENT - (last ? STEP_PERCENT : 0)) {
    if (!last) return;
    for (const tenant of await tenantsToWarn(runtime))
      await runtime.admin.erase({ tenant, ...CAPACITY_WARNING }).catch(unless("not_found"));
    return;
  }
  if (last && Math.abs(now.percent - last.percent) < STEP_PERCENT && now.at - last.at < WARNING_LASTS_MS / 2) return;
  runtime.logger.error(usage, `The store is ${now.percent}% full. Give it more room, or archive or erase sessions.`);
  for (const tenant of await tenantsToWarn(runtime))
    await runtime.send(systemCaller(tenant), CAPACITY_WARNING, { type: "measured", data: now });
}

async function tenantsToWarn(runtime: Runtime): Promise<string[]> {
  const tenants: string[] = [];
  for await (const tenant of runtime.admin.tenants())
    if (tenant !== FIRST_TENANT && tenants.push(tenant) === MAX_TENANTS) break;
  return [...tenants, FIRST_TENANT];
}
