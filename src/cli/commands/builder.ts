import type { CliCommand } from "../command.ts";

export const builderCommands: readonly CliCommand[] = [];
