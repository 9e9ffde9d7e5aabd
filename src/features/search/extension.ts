import type { Extension } from "../../agent/engine.ts";
import { backfill } from "./backfill.ts";
import { searchCommands } from "./commands.ts";
import { searchRoutes } from "./routes.ts";

/** Lets callers find sessions by the attributes that their agents declare. */
export const searchExtension: Extension = {
  name: "troupe.search",
  sessions: [backfill],
  routes: searchRoutes,
  commands: searchCommands,
};
