import type { Extension } from "../../agent/engine.ts";
import { lessonCommands } from "./commands.ts";
import { lessonRoutes } from "./routes.ts";

/** Lets people read and edit what agents have learned for them. */
export const lessonsExtension: Extension = {
  name: "troupe.lessons",
  routes: lessonRoutes,
  commands: lessonCommands,
};
