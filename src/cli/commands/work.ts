import type { CliCommand } from "../command.ts";

export const workCommands: readonly CliCommand[] = [];
