/** The two ends of a run, which agents and workflows share. */
import type { Step } from "../engine.ts";
import type { Feature } from "./feature.ts";
import { actingAs, loop, type Run, type RunEnd, runItem, type Trigger } from "./run.ts";

export interface RunOwner {
  readonly name: string;
  readonly version: number;
  readonly model: { readonly name: string };
  readonly features: readonly Feature[];
}

/** `otherwise` is the trigger of a run that nothing has announced. */
export function beginRun(step: Step, { features }: RunOwner, otherwise: Trigger): Run {
  const { next } = loop.get(step);
  const run = {
    id: step.mint("r"),
    trigger: next?.trigger ?? otherwise,
    as: next?.as ?? actingAs(step),
    startedAt: step.now,
    turns: 0,
    inputTokens: 0,
    outputTokens: 0,
    cost: 0,
  };
  loop.patch(step, { run, next: undefined, as: undefined, turnsFrom: undefined, result: undefined, fresh: undefined });
  step.setCause({ run: run.id });
  for (const feature of features) feature.onRunStart?.(step, run);
  return run;
}

/** Tells the features how a run ended, and puts it on the operators' list. */
export function recordRun(step: Step, { name, version, model, features }: RunOwner, run: Run, end: RunEnd): void {
  const { id, trigger, as, startedAt, turns, inputTokens, outputTokens, cost } = run;
  let used: Record<string, unknown> | undefined;
  for (const feature of features) {
    const value = feature.onRunEnd?.(step, run, end);
    if (value !== undefined) used = { ...used, [feature.name]: value };
  }
  step.add(
    runItem.create({
      agent: name,
      run: id,
      trigger: trigger.type,
      triggerName: trigger.name,
      as: as.sub,
      outcome: end.outcome,
      model: model.name,
      version,
      startedAt,
      durationMs: step.now - startedAt,
      turns,
      inputTokens,
      outputTokens,
      cost,
      used,
    }),
  );
}

/** Records the end of a workflow's run, after which the session has no run. */
export function closeRun(step: Step, owner: RunOwner, end: RunEnd): void {
  const { run } = loop.get(step);
  if (!run) return;
  loop.patch(step, { run: undefined, as: run.as });
  recordRun(step, owner, run, end);
}
