import type { Extension } from "../../agent/engine.ts";
import { capabilityCommands } from "./commands.ts";
import { capabilityRoutes } from "./routes.ts";

/** Lets people list and change an agent's capabilities. */
export const capabilitiesExtension: Extension = {
  name: "troupe.capabilities",
  routes: capabilityRoutes,
  commands: capabilityCommands,
};
