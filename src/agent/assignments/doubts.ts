/**
 * The actions in a tree of sessions that may or may not have happened. Each session lists its own and those below it,
 * and tells its parent, so the root's list covers the whole tree.
 */
import { jsonForm, type SessionRef, type Step } from "../engine.ts";
import { memory } from "../memory.ts";
import type { Tool } from "../tool.ts";
import { idOf, post } from "./assignment.ts";

export interface Doubt extends SessionRef {
  /** The tool call. Left out for a session that has been told to stop and has not yet said what it had started. */
  readonly item?: string;
  readonly tool?: string;
  /** A call with any of these keys would repeat the action. */
  readonly keys: readonly string[];
}

/** What a session's work has done to the world, as its parent is told. */
export interface Footprint {
  readonly doubts?: readonly Doubt[];
  /**
   * An action other than a read has succeeded, so doing the work again would repeat it. With `unanswered`, a
   * person's client was also handed a call and never said whether it had carried it out.
   */
  readonly acted?: true | "unanswered";
  /** What became of the actions that were in doubt, latest last. */
  readonly decided?: readonly { readonly tool: string; readonly happened: boolean }[];
}

const MAX_DECIDED = 10;

/** The footprints that hold a doubt or a decision, by the id of their tool call or delegation. */
const footprints = memory<Readonly<Record<string, Footprint>>>("doubts", {});
const hasActed = memory<Footprint["acted"]>("acted", undefined);

/** From a session's whole state. */
export function footprintOf(state: unknown): Footprint {
  const all = Object.values(footprints.read(state));
  const doubts = all.flatMap((footprint) => footprint.doubts ?? []);
  const decided = all.flatMap((footprint) => footprint.decided ?? []).slice(-MAX_DECIDED);
  return {
    doubts: doubts.length > 0 ? doubts : undefined,
    acted: hasActed.read(state),
    decided: decided.length > 0 ? decided : undefined,
  };
}

/** Replaces what is on record for one item of this session. */
export function noteFootprint(step: Step, item: string, { doubts = [], acted, decided }: Footprint): void {
  // Only a parent asks what was done, and a root may live for years, so it keeps nothing but open doubts.
  const reports = post.get(step)?.lineage !== undefined;
  if (reports && acted && ![acted, "unanswered"].includes(hasActed.get(step) ?? "")) hasActed.set(step, acted);
  const { [item]: earlier, ...others } = footprints.get(step);
  if (doubts.length > 0 || (reports && decided)) footprints.set(step, { ...others, [item]: { doubts, decided } });
  else if (earlier) footprints.set(step, others);
}

/** Equal for the same name and input, in whatever order the input's fields were written. */
export function callKey(name: string, input: unknown): string {
  return idOf(name, JSON.stringify(jsonForm(input), sortFields)).slice(0, 16);
}

/**
 * The keys by which a repeat of this action is known. One tool has different names in different agents and workflow
 * steps, so it is also known by its own definition.
 */
export function actionKeys(name: string, tool: Tool, inputs: readonly unknown[]): string[] {
  const identity = identities.get(tool) ?? idOf(tool.description, tool.parameters, String(tool.run));
  identities.set(tool, identity);
  return [...new Set(inputs.flatMap((input) => [callKey(name, input), callKey(identity, input)]))];
}

const identities = new WeakMap<Tool, string>();

function sortFields(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Why a call with these keys must not be made, if it would repeat an action that this state lists. */
export function repeatIn(state: unknown, keys: readonly string[]): string | undefined {
  const twin = footprintOf(state).doubts?.find((doubt) => doubt.keys.some((key) => keys.includes(key)));
  if (!twin) return undefined;
  return `It could repeat the call of ${twin.tool} by ${twin.agent}, which may or may not have happened. It cannot be made until that outcome is known.`;
}
