import type { Extension } from "../../agent/engine.ts";
import { artifactCommands } from "./commands.ts";
import { artifactRoutes } from "./routes.ts";

/** Lets people upload and download the files of a session. */
export const artifactsExtension: Extension = {
  name: "troupe.artifacts",
  routes: artifactRoutes,
  commands: artifactCommands,
};
