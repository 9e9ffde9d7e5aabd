import type { CliCommand } from "../command.ts";

export const learningCommands: readonly CliCommand[] = [];
