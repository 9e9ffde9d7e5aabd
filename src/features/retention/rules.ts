import { DEAD_LETTERS } from "../../actors/inbox.ts";
import { DefinitionError, type Duration, type Service, type SessionDefinition, toMs } from "../../agent/engine.ts";

/** How long a finished session is kept after its last event, such as `"90d"` or `"7y"`. */
export type Retention = Exclude<Duration, number> | "never";

/** The app's own `retention`, in milliseconds. */
export const appRetentionService: Service<number> = { name: "appRetention" };

/** Infinity for `"never"`. A slip here would delete data, so only a length with one clear meaning is taken. */
export function retentionMs(owner: string, retention: Retention): number {
  if (retention === "never") return Number.POSITIVE_INFINITY;
  const what = `${owner}: \`retention\``;
  if (typeof retention !== "string" || !/[a-z]$/i.test(retention) || /[\d. ]m$/i.test(retention)) {
    throw new DefinitionError(
      `${what} is ${JSON.stringify(retention)}. Give a length with its unit, such as "90d" or "7y", or "never". ` +
        'Write months as days, and minutes as "min".',
    );
  }
  const lengthMs = toMs(retention, what);
  if (lengthMs < 1_000) throw new DefinitionError(`${what} must be a second or more.`);
  return lengthMs;
}

/** What an agent's or a workflow's own `retention` says, if it has one. */
export function ownRetentionMs(definition: SessionDefinition | undefined): number | undefined {
  const { retention } = (definition as { config?: { retention?: Retention } } | undefined)?.config ?? {};
  return retention === undefined ? undefined : retentionMs(`"${definition?.name}"`, retention);
}

/** The runtime's own sessions hold lessons, schedules, budgets and records, which do not finish. Dead letters do. */
export function mayExpire(agent: string): boolean {
  return !agent.startsWith("_") || agent === DEAD_LETTERS;
}
