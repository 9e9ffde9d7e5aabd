#!/usr/bin/env node
import { Command } from "commander";
import { plain, safeJson } from "../http/terminal.ts";
import { packageVersion } from "../server/package.ts";
import type { CliCommand } from "./command.ts";
import { loadDotEnv } from "./dot-env.ts";
import { commandsFor } from "./find-commands.ts";

function register(program: Command, { usage, summary, options = {}, role, run }: CliCommand): void {
  const words = usage.split(" ");
  const leaf = words
    .filter((word) => /^\w/.test(word))
    .reduce((parent, name) => parent.commands.find((child) => child.name() === name) ?? parent.command(name), program);
  leaf.description(summary);
  for (const word of words) if (!/^\w/.test(word)) leaf.argument(word);
  for (const [flag, meaning] of Object.entries(options)) leaf.option(flag, meaning);
  if (role) {
    const usual = role === "starter" ? "the agent's first that starts sessions" : role;
    leaf
      .option("--role <roles>", `Act in these roles, with commas between. The default is ${usual}.`)
      .option("--sub <name>", "Act as this person. The default is dev.")
      .option("--tenant <name>", "Act in this tenant. The default is default.")
      .option("--url <url>", "The node. The default is TROUPE_URL, or else the local `troupe dev`.");
  }
  leaf.option("--json", "Print JSON.").action(async () => {
    const args = Object.fromEntries(leaf.registeredArguments.map((it, at) => [it.name(), leaf.processedArgs[at]]));
    const given = leaf.opts();
    const print = (value: unknown, text?: string): void =>
      console.log(given.json || text === undefined ? safeJson(value, given.json ? undefined : 2) : plain(text));
    const connect = async () => (await import("./connection.ts")).connect(given, role ?? "operator", args.agent);
    try {
      await run({ args, options: given, print, connect });
    } catch (error) {
      fail(error, given.json);
    }
  });
}

/** Exits, because a half-loaded app may have left something running. */
function fail(error: unknown, json: boolean): void {
  const { message = String(error), code = "failed", status, details } = Object(error) as Record<string, unknown>;
  const text = json ? safeJson({ error: { code, status, message, details } }) : `troupe: ${plain(String(message))}`;
  process.stderr.write(`${text}\n`, () => process.exit(1));
}

// A reader such as `head` that has had enough is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

const program = new Command("troupe").description("Run durable agents, and talk to them.").version(packageVersion());
program.enablePositionalOptions().showHelpAfterError("Add --help to see how it is used.");
try {
  // A production node takes its settings from its deployment, never from a file that happens to lie beside it.
  if (process.argv[2] !== "serve") loadDotEnv();
  for (const command of await commandsFor(process.argv[2])) register(program, command);
} catch (error) {
  fail(error, process.argv.includes("--json"));
}
for (const group of program.commands) {
  if (!group.description()) group.description(`${group.commands.map((child) => child.name()).join(", ")}.`);
}
await program.parseAsync();
