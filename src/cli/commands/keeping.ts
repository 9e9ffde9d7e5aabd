import type { CliCommand } from "../command.ts";

export const keepingCommands: readonly CliCommand[] = [];
