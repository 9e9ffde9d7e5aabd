/** The commands that belong to the command line itself. They are given the whole typed client. */
import type { Client } from "../client/index.ts";
import { type CliCommand as AnyCommand, type CommandConfig, command as declare } from "../http/command.ts";

export { jsonArgument, listArgument } from "../http/command.ts";

export type CliCommand = AnyCommand<Client>;

export const command: <const Usage extends string, Flags extends string = never>(
  config: CommandConfig<Usage, Flags, Client>,
) => CliCommand = declare;
