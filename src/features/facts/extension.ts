import type { Extension } from "../../agent/engine.ts";
import { factCommands } from "./commands.ts";
import { factRoutes } from "./routes.ts";

/** Lets operators and auditors ask why something happened. */
export const factsExtension: Extension = {
  name: "troupe.facts",
  routes: factRoutes,
  commands: factCommands,
};
