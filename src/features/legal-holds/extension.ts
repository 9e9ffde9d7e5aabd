import type { Extension } from "../../agent/engine.ts";
import { holdCommands } from "./commands.ts";
import { holdSession } from "./hold.ts";
import { holdRoutes } from "./routes.ts";

/** Lets operators keep sessions from being erased. */
export const legalHoldsExtension: Extension = {
  name: "troupe.legal-holds",
  sessions: [holdSession],
  routes: holdRoutes,
  commands: holdCommands,
};
