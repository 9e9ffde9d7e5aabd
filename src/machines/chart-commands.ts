/** Makes the timers and invocations that a chart asks for into records of its item. */
import type { ChartCommand } from "./chart.ts";
import type { Cause, Revision } from "./records.ts";
import { seal, without } from "./seal.ts";
import type { Workspace } from "./workspace.ts";

type Command = Exclude<ChartCommand, { type: "action" }>;

export function carryOut(work: Workspace, record: Revision, command: Command, cause: Cause): void {
  if (command.type === "timer") {
    const timer = { at: work.now + Math.max(0, command.delayMs), event: seal(command.event) };
    record.timers = { ...record.timers, [command.id ?? work.mint("t")]: timer };
  } else if (command.type === "cancel") {
    record.timers = without(record.timers, command.id);
  } else if (command.type === "invoke") {
    // XState may enter a history state's parent again without leaving it. That must not start an action twice.
    if (record.invokes?.[command.id] !== undefined) return;
    const effect = work.startEffect(record, command.effect, command.input, cause);
    record.invokes = { ...record.invokes, [command.id]: effect };
  } else {
    const effect = record.invokes?.[command.id];
    if (effect === undefined) return;
    work.cancelEffect(effect);
    record.invokes = without(record.invokes, command.id);
  }
}
