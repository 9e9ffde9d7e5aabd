import type { Problem } from "../../machines/problem.ts";
import { type Caller, RELEASED } from "../../machines/records.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { recordActOn, type Scope } from "./acts.ts";
import { addressesIn } from "./stored.ts";

const UNLOADABLE: readonly Problem["code"][] = ["set_aside", "newer_version"];

export interface ReleaseReport {
  released: number;
  /** Sessions that today's code cannot load, and that stay held. */
  setAside: number;
}

/** Lets imported sessions act. The caller vouches that their originals no longer do. It is safe to repeat. */
export async function releaseSessions(runtime: Runtime, caller: Caller, scope: Scope = {}): Promise<ReleaseReport> {
  const one = await recordActOn(runtime, caller, "release", scope);
  const report = { released: 0, setAside: 0 };
  for await (const address of one ? [one] : addressesIn(runtime, caller.tenant, scope.agent)) {
    if (!(await runtime.admin.reader(address).outline())?.origin.held) continue;
    await runtime.admin.note(address, RELEASED, caller).then(
      () => report.released++,
      (error: Problem) => (UNLOADABLE.includes(error.code) ? report.setAside++ : Promise.reject(error)),
    );
  }
  return report;
}
