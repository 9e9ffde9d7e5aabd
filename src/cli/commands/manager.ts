import type { CliCommand } from "../command.ts";

export const managerCommands: readonly CliCommand[] = [];
