/** Gathers the commands of `troupe`: its own, then those of the extensions. */
import type { Extension } from "../http/extension.ts";
import { DefinitionError } from "../machines/problem.ts";
import type { CliCommand } from "./command.ts";
import { checkCommands } from "./commands/check.ts";
import { evalCommands } from "./commands/eval.ts";
import { inspectorCommands } from "./commands/inspector.ts";
import { nodeCommands } from "./commands/nodes.ts";
import { oversightCommands } from "./commands/oversight.ts";
import { sessionCommands } from "./commands/sessions.ts";
import { findLocalNode } from "./local.ts";

const OWN = [
  ...nodeCommands,
  ...sessionCommands,
  ...oversightCommands,
  ...checkCommands,
  ...evalCommands,
  ...inspectorCommands,
];

/**
 * Enough commands to run the one that starts with `word`, or all of them for the help. Loading extensions takes longer
 * than most commands do, so it stops at the first source that knows the word.
 */
export async function commandsFor(word: string | undefined): Promise<CliCommand[]> {
  const knowsWord = ({ usage }: CliCommand): boolean => usage.split(" ")[0] === word;
  if (OWN.some(knowsWord) || word === "--version") return OWN;
  const { builtInExtensions } = await import("../app/extensions.ts");
  const builtIn = withCommandsOf(builtInExtensions({ agents: [] }));
  const appPath = process.env.TROUPE_APP?.trim() || findLocalNode()?.app;
  if (builtIn.some(knowsWord) || !appPath) return builtIn;
  const { loadApp } = await import("./app-module.ts");
  return withCommandsOf((await loadApp(appPath)).app.extensions);
}

function withCommandsOf(extensions: readonly Extension[]): CliCommand[] {
  const wordsOf = ({ usage }: CliCommand): string => usage.replace(/ [<[].*/, "");
  const commands = [...OWN];
  for (const { name, commands: added = [] } of extensions) {
    const taken = added.map(wordsOf).find((words) => commands.some((known) => wordsOf(known) === words));
    if (taken) throw new DefinitionError(`The extension "${name}" adds \`troupe ${taken}\`, which already exists.`);
    commands.push(...added);
  }
  return commands;
}
