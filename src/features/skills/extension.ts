import type { Extension } from "../../agent/engine.ts";
import { skillCommands } from "./commands.ts";

/** Adds the command that checks a skill. */
export const skillsExtension: Extension = {
  name: "troupe.skills",
  commands: skillCommands,
};
