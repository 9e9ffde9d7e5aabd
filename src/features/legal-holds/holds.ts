import { randomUUID } from "node:crypto";
import {
  type Caller,
  describeIssues,
  holdsAny,
  type ListOptions,
  notFound,
  Problem,
  type Runtime,
  systemCaller,
} from "../../agent/engine.ts";
import { digest } from "../../store/packing.ts";
import { unless } from "../checkpoints/stored.ts";
import { HOLDS, HOLDS_LIST, type HoldRequest, holdRequest, type LegalHold } from "./hold.ts";

/**
 * Keeps a session, an agent's sessions, a person's or the whole tenant's from being erased, by retention or by anyone.
 * A repeat with the same `key` gives the first hold.
 *
 * @example
 * const { id } = await placeHold(runtime, operator, { on: { subject: "ada" }, reason: "Claim 2291" });
 */
export async function placeHold(
  runtime: Runtime,
  caller: Caller,
  request: HoldRequest,
  { key }: { readonly key?: string } = {},
): Promise<LegalHold> {
  checkRole(caller, ["operator"], "place");
  const { data, error } = holdRequest.safeParse(request);
  if (!data) throw new Problem("invalid_request", `The hold is not valid: ${describeIssues(error)}`);
  const { tenant, sub } = caller;
  // A misspelt name would protect nothing, and nobody would notice.
  if ("agent" in data.on) {
    const { agent, session } = data.on;
    if (session === undefined) await runtime.definitionOf({ tenant, agent, session: "" });
    else if (!(await runtime.admin.reader({ tenant, agent, session }).outline())) throw notFound();
  }
  const id = key === undefined ? randomUUID() : digest(JSON.stringify([sub, key, data]));
  const address = { tenant, agent: HOLDS, session: id };
  await runtime
    .start(systemCaller(tenant), address, { ...data, by: sub, at: runtime.clock.now() })
    .catch(unless("not_possible"));
  return { ...((await runtime.admin.peek(address))?.input as LegalHold), id };
}

/**
 * Ends a hold. Its record stays.
 *
 * @example
 * await liftHold(runtime, operator, hold.id);
 */
export async function liftHold(runtime: Runtime, caller: Caller, id: string): Promise<void> {
  checkRole(caller, ["operator"], "lift");
  const stored = await runtime.admin.peek({ tenant: caller.tenant, agent: HOLDS, session: id });
  if (!stored) throw new Problem("not_found", "There is no such legal hold.");
  if (stored.value === "active") await runtime.send(caller, { agent: HOLDS, session: id }, { type: "lift" });
}

/**
 * A page of the holds that are in force, newest first.
 *
 * @example
 * const { holds, next } = await listHolds(runtime, operator);
 */
export async function listHolds(
  runtime: Runtime,
  caller: Caller,
  options: ListOptions = {},
): Promise<{ holds: LegalHold[]; next?: string }> {
  checkRole(caller, ["operator", "auditor"], "list");
  const { entries, next } = await runtime.list({ ...caller, roles: ["operator"] }, HOLDS_LIST, options);
  return { holds: entries.map(({ session, summary }) => ({ ...(summary as LegalHold), id: session })), next };
}

function checkRole(caller: Caller, roles: readonly string[], verb: string): void {
  if (!caller.system && !holdsAny(caller, roles))
    throw new Problem("forbidden", `To ${verb} legal holds, you need the role ${roles.join(" or ")}.`);
}
