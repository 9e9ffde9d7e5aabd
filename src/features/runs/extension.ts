import type { Extension } from "../../agent/engine.ts";
import { runRoutes } from "./routes.ts";

/** Lets people rate runs, and operators list them. */
export const runsExtension: Extension = {
  name: "troupe.runs",
  routes: runRoutes,
};
