import { sessionKey } from "../../machines/address.ts";
import type { App } from "../../runtime/runtime.ts";
import { type Checked, checkStored } from "./check.ts";
import { openConfiguredStore } from "./open-store.ts";

const MAX_LISTED = 1_000;

export interface CheckReport {
  checked: number;
  failed: number;
  warned: number;
  /** The first that failed, and the first with a warning. */
  readonly sessions: Checked[];
}

/** Checks the app against the store that the environment names. */
export async function checkCommand(app: App): Promise<{ report: CheckReport; text: string }> {
  const opened = await openConfiguredStore(process.env);
  const report: CheckReport = { checked: 0, failed: 0, warned: 0, sessions: [] };
  for await (const session of checkStored(app, opened)) {
    report.checked++;
    if (session.findings.length === 0) continue;
    const figure = session.findings.some(({ severity }) => severity === "error") ? "failed" : "warned";
    if (++report[figure] <= MAX_LISTED) report.sessions.push(session);
  }
  const lines = report.sessions.flatMap((session) =>
    session.findings.map(({ severity, message }) => `${severity}: ${sessionKey(session)}: ${message}`),
  );
  const figures = `Checked ${report.checked} in ${opened.name}: ${report.failed} would fail, ${report.warned} with warnings.`;
  return { report, text: [...lines, figures].join("\n") };
}
