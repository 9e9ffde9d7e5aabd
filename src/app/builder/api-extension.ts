import type { Extension } from "../../agent/engine.ts";
import { builderCommands } from "./commands.ts";
import { definitionRoutes } from "./routes.ts";

/** The builder's routes and commands. Every app has them, so that one without `builder()` can say what is missing. */
export const builderApiExtension: Extension = {
  name: "troupe.builder-api",
  routes: definitionRoutes,
  commands: builderCommands,
};
