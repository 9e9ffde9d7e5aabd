/**
 * A client that never answered may have acted. Nobody but its user can find out, so the same call is refused until that
 * person has spoken again, and is not repeated on the model's guess.
 */
import type { Step } from "../engine.ts";
import { memory } from "../memory.ts";
import { type ToolCall, toolCalls } from "../tool-call.ts";

/** The requester of each such call, by the call's id. */
const unanswered = memory<Readonly<Record<string, string>> | undefined>("unansweredCalls", undefined);

export function noteUnanswered(step: Step, id: string, requester: string): void {
  unanswered.set(step, { ...unanswered.get(step), [id]: requester });
}

export function unansweredCalls(step: Step): ToolCall[] {
  return Object.keys(unanswered.get(step) ?? {}).flatMap((id) => step.item(toolCalls, id) ?? []);
}

export function forgetUnanswered(step: Step, requester: string): void {
  const known = unanswered.get(step);
  if (!known) return;
  const others = Object.entries(known).filter(([, sub]) => sub !== requester);
  unanswered.set(step, others.length > 0 ? Object.fromEntries(others) : undefined);
}
