/** What the app does with whole sessions over time: the archive and traces. */
import type { Extension } from "../engine.ts";

export type KeepingAppOptions = object;

export function keepingExtensions(_app: KeepingAppOptions): Extension[] {
  return [];
}
