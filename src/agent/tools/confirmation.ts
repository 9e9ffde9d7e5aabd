/** A tool's `confirmedBy`. The feature in `features/facts` waits for the feedback. */
import type { Duration } from "../engine.ts";
import type { AnyEventData } from "./approval-rule.ts";

export type Verdict = "confirmed" | "contradicted";

type Reported<Event, Data> = Event extends keyof Data ? { readonly type: Event; readonly data: Data[Event] } : never;

/** The feedback that tells whether a tool's action really landed. */
export interface Confirmation<
  Input = never,
  Role extends string = string,
  Event extends string = string,
  Data = AnyEventData,
> {
  /** The agent's events that may carry it. */
  readonly events: readonly Event[];
  /** Judges one of them. Undefined means that it is about something else. It must be pure. */
  verdict(
    event: NoInfer<Reported<Event, Data>>,
    call: { readonly input: Input; readonly output: unknown },
  ): Verdict | undefined;
  /** With no verdict by then, the action is overdue. */
  readonly within: Duration;
  /** Roles that, beside operators, are asked to look into an overdue or contradicted action. */
  readonly escalateTo?: readonly Role[];
}
