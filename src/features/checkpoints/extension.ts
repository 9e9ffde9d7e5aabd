import type { Extension } from "../../agent/engine.ts";
import type { Model } from "../../agent/models/model.ts";
import { acts } from "./acts.ts";
import { checkpointCommands } from "./commands.ts";
import { forkModelsService } from "./fork-model.ts";
import { checkpointRoutes } from "./routes.ts";

/** Forks, exports, imports and erases sessions, and keeps a record of who did so. */
export function checkpointsExtension(forkModels: readonly Model[] = []): Extension {
  return {
    name: "troupe.checkpoints",
    sessions: [acts],
    routes: checkpointRoutes,
    commands: checkpointCommands,
    setUp: (_, provide) => provide(forkModelsService, forkModels),
  };
}
