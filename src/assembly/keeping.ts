/** What the app does with whole sessions over time: the archive and traces. */
import type { Extension } from "../engine.ts";
import type { Feature } from "../sdk/feature.ts";

export type KeepingAppOptions = object;

export function keepingFeatures(_app: KeepingAppOptions): Feature[] {
  return [];
}

export function keepingExtensions(_app: KeepingAppOptions): Extension[] {
  return [];
}
