import { z } from "zod";
import { describeIssues } from "../machines/events.ts";
import { LIMITS } from "../machines/limits.ts";
import type { Caller } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";

export const MAX_ROLES = 256;

const name = z.string().min(1).max(LIMITS.nameLength);
const identity = z.object({
  sub: name,
  tenant: name,
  roles: z.array(name).max(MAX_ROLES),
  claims: z.record(z.string(), z.unknown()).optional(),
});

/** Checks an identity that the app's own code gave. Other fields are dropped, so that it can never be `system`. */
export function callerFrom(source: string, given: unknown): Caller {
  const { data, error } = identity.safeParse(given);
  if (!data) throw new Error(`${source} must give { sub, tenant, roles }, or nothing: ${describeIssues(error)}`);
  return seal({ ...data, roles: [...new Set(data.roles)] });
}
