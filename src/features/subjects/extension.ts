import type { Extension } from "../../agent/engine.ts";
import { legalHoldsExtension } from "../legal-holds/extension.ts";
import { subjectCommands } from "./commands.ts";
import { subjectRoutes } from "./routes.ts";

/** Finds, exports and erases what is held of one person. */
export const subjectsExtension: Extension = {
  name: "troupe.subjects",
  requires: [legalHoldsExtension],
  routes: subjectRoutes,
  commands: subjectCommands,
};
