/** The two ends of a run, which agents and workflows share. */

import { asRequested } from "./authority.ts";
import type { Step } from "./engine.ts";
import type { Feature } from "./feature.ts";
import { anyArrivals } from "./loop/arrivals.ts";
import { loop } from "./loop/state.ts";
import { type Authority, type Run, type RunEnd, runItem, type Trigger } from "./run.ts";

export interface RunOwner {
  readonly name: string;
  readonly version: number;
  readonly model: { readonly name: string };
  readonly features: readonly Feature[];
}

/** `otherwise` is the trigger of a run that nothing has announced, which acts for the session's starter. */
export function beginRun(step: Step, { features }: RunOwner, otherwise: Trigger): Run {
  const assigned = anyArrivals(step)?.assigned;
  const authority: Authority =
    loop.get(step).authority ?? (assigned ? asRequested(step, assigned) : { as: step.startedBy, trigger: otherwise });
  const run = {
    id: step.mint("r"),
    trigger: authority.trigger,
    as: authority.as,
    startedAt: step.now,
    turns: 0,
    inputTokens: 0,
    outputTokens: 0,
    cost: 0,
  };
  const saysMore = authority.requestedBy?.length || authority.outsider;
  loop.patch(step, { run, authority: saysMore ? authority : undefined, turnsFrom: undefined, result: undefined });
  step.setCause({ run: run.id });
  for (const feature of features) feature.onRunStart?.(step, run);
  return run;
}

/** Records the end of the run, after which the session has none. */
export function closeRun(step: Step, owner: RunOwner, end: RunEnd): void {
  const { run } = loop.get(step);
  if (!run) return;
  // While features hear of the end, `actingAs` is still whom the run was for.
  loop.patch(step, { run: undefined, authority: { as: run.as, trigger: run.trigger } });
  recordRun(step, owner, run, end);
  loop.patch(step, { authority: undefined });
}

/** Tells the features how a run ended, and puts it on the operators' list. A run that had failed keeps its record. */
export function recordRun(step: Step, { name, version, model, features }: RunOwner, run: Run, end: RunEnd): void {
  const { id, trigger, as, startedAt, turns, inputTokens, outputTokens, cost } = run;
  let used: Record<string, unknown> | undefined;
  for (const feature of features) {
    const value = feature.onRunEnd?.(step, run, end);
    if (value !== undefined) used = { ...used, [feature.name]: value };
  }
  const data = {
    agent: name,
    run: id,
    trigger: trigger.type,
    triggerName: trigger.name,
    as: as.sub,
    outcome: end.outcome,
    model: run.model ?? model.name,
    version,
    startedAt,
    durationMs: step.now - startedAt,
    turns,
    inputTokens,
    outputTokens,
    cost,
    used,
  };
  if (run.record !== undefined) {
    const earlier = step.item(runItem, run.record)?.data.used;
    step.update(runItem, run.record, { ...data, used: earlier ? { ...earlier, ...used } : used });
    return;
  }
  const record = step.add(runItem.create(data));
  if (loop.get(step).run === run) loop.patch(step, { run: { ...run, record } });
}
