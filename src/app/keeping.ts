/** What the app does with whole sessions over time: forks, the archive and traces. */

import type { Feature } from "../agent/feature.ts";
import type { Model } from "../agent/models/model.ts";
import type { Extension } from "../engine.ts";
import { type ArchiveOptions, archiveExtension } from "../features/archive/extension.ts";
import { acts } from "../features/checkpoints/acts.ts";
import { forkModel } from "../features/checkpoints/fork-model.ts";
import { tracingExtension } from "../features/tracing/extension.ts";

export interface KeepingAppOptions {
  /** Where idle sessions go. With none, they stay in the store. */
  readonly archive?: ArchiveOptions;
  /** The models that a fork may be given, by name, in place of its agent's. */
  readonly forkModels?: readonly Model[];
}

export function keepingFeatures({ forkModels }: KeepingAppOptions): Feature[] {
  return forkModels?.length ? [forkModel(forkModels)] : [];
}

export function keepingExtensions({ archive }: KeepingAppOptions): Extension[] {
  const extensions = [tracingExtension(), { name: "acts", sessions: [acts] }, archive && archiveExtension(archive)];
  return extensions.filter((extension) => extension !== undefined);
}
