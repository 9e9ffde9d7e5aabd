/** What an approval rule in the app's code means for one call. */
import { type Delivered, toMs } from "../engine.ts";
import type { ApprovalData } from "./approval.ts";
import { type ApprovalRule, eventName, type Tool } from "./tool.ts";

type Terms = Pick<ApprovalData, "from" | "quorum" | "notRequester" | "expiresAt" | "waitMs" | "invalidatedBy">;

/** `deadline` is that of an approval which this one replaces, since an edit buys no time. */
export function termsOf(rule: ApprovalRule, now: number, deadline: number | undefined): Terms {
  const { from, quorum = 1, notRequester, expiresAfter, invalidatedBy = [] } = rule;
  const expiresAt = deadline ?? (expiresAfter === undefined ? undefined : now + toMs(expiresAfter, "`expiresAfter`"));
  const waitMs = expiresAt === undefined ? undefined : expiresAt - now;
  return { from: [...from], quorum, notRequester, expiresAt, waitMs, invalidatedBy: invalidatedBy.map(eventName) };
}

/** Judges an event of a type that the approval names. */
export function invalidates(tool: Tool | undefined, approval: ApprovalData, event: Delivered): boolean {
  const rules =
    approval.askedBy === undefined
      ? tool?.approval?.invalidatedBy?.filter((rule) => eventName(rule) === event.type)
      : undefined;
  if (!tool || !rules?.length) return true;
  try {
    return rules.some(
      (rule) =>
        typeof rule === "string" || rule.when(event.data as Record<string, unknown>, tool.input.parse(approval.input)),
    );
  } catch {
    // A fact that cannot be judged harmless counts.
    return true;
  }
}
