import type { CliCommand } from "../command.ts";

export const accountabilityCommands: readonly CliCommand[] = [];
