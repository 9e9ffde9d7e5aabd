import type { Extension } from "../../agent/engine.ts";
import { proposalCommands } from "./commands.ts";

/** Adds the command with which reviewers decide proposals. */
export const proposalsExtension: Extension = {
  name: "troupe.proposals",
  commands: proposalCommands,
};
