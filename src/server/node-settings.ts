import { z } from "zod";
import { rateLimitsFrom } from "../runtime/admission/rate-limits.ts";
import type { RuntimeOptions } from "../runtime/runtime.ts";
import type { Environment } from "./keys.ts";

/** The runtime's options that every node reads from its environment, whichever way it is started. */
export function nodeSettings(env: Environment = process.env): Pick<RuntimeOptions, "rateLimits" | "restoredAt"> {
  const restored = env.TROUPE_RESTORED_AT?.trim() || undefined;
  if (restored && !z.iso.datetime({ offset: true }).safeParse(restored).success)
    throw new Error(`TROUPE_RESTORED_AT is "${restored}". Give a time with its zone, such as 2027-01-04T12:00:00Z.`);
  return {
    rateLimits: rateLimitsFrom(env),
    restoredAt: restored === undefined ? undefined : Date.parse(restored),
  };
}
