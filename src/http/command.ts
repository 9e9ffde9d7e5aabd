/** How a command of `troupe` is declared. Most commands are a short way to call a route. */
import { readJson } from "../machines/json.ts";
import type { ApiClient } from "./api-client.ts";

/** What a command is given when it runs. */
export interface Invocation<Args, Options, Client = ApiClient> {
  /** By the names in its usage. */
  readonly args: Args;
  /** By their long names, in camel case. */
  readonly options: Options & { readonly json?: true };
  /** Prints `value` under `--json`, or else `text`; with no text, the value. Terminal control codes are removed. */
  print(value: unknown, text?: string): void;
  /** Finds the node and a token. For a command that has a `role`. */
  connect(): Promise<Client>;
}

type ArgumentsOf<Usage> = Usage extends `${infer Word} ${infer Rest}`
  ? ArgumentsOf<Word> & ArgumentsOf<Rest>
  : Usage extends `${"<" | "["}${infer Name}...${">" | "]"}`
    ? { readonly [Key in Name]: readonly string[] }
    : Usage extends `<${infer Name}>`
      ? { readonly [Key in Name]: string }
      : Usage extends `[${infer Name}]`
        ? { readonly [Key in Name]?: string }
        : unknown;

type Camel<Name> = Name extends `${infer Head}-${infer Tail}` ? `${Head}${Capitalize<Camel<Tail>>}` : Name & string;

type OptionsOf<Flags extends string> = {
  readonly [Flag in Flags as Flag extends `--no-${infer Name}`
    ? Camel<Name>
    : Flag extends `--${infer Name} ${string}`
      ? Camel<Name>
      : Flag extends `--${infer Name}`
        ? Camel<Name>
        : never]?: Flag extends `${string}...>`
    ? readonly string[]
    : Flag extends `${string} ${string}`
      ? string
      : Flag extends `--no-${string}`
        ? boolean
        : true;
};

export interface CommandConfig<Usage extends string, Flags extends string, Client = ApiClient> {
  /** Its words and then its arguments: `skills add <agent> [folder]`. */
  readonly usage: Usage;
  readonly summary: string;
  /** Each flag with its meaning: `{ "--limit <n>": "How many." }`. */
  readonly options?: Readonly<Record<Flags, string>>;
  /**
   * For a command that talks to a node: the role of the token that it makes when it is given none. It gains `--role`,
   * `--sub`, `--tenant` and `--url`. `starter` is the first role that may start a session of its `<agent>`.
   */
  readonly role?: string;
  /** Import anything heavy in here, so that the other commands start fast. To fail, throw or set `process.exitCode`. */
  run(invocation: Invocation<ArgumentsOf<Usage>, OptionsOf<Flags>, Client>): unknown;
}

/** A command with the types of its arguments erased. */
export interface CliCommand<Client = ApiClient> extends Omit<CommandConfig<string, string>, "run"> {
  run(invocation: Invocation<Readonly<Record<string, unknown>>, Readonly<Record<string, unknown>>, Client>): unknown;
}

/**
 * Declares a command of `troupe`, for an extension's `commands`. The types of `args` and `options` follow from its usage.
 *
 * @example
 * const count = command({
 *   usage: "flags count <agent>",
 *   summary: "Count an agent's flagged sessions.",
 *   role: "operator",
 *   async run({ args, connect, print }) {
 *     print(await (await connect()).request("GET", "/v1/flags", { query: { agent: args.agent } }));
 *   },
 * });
 */
export function command<const Usage extends string, Flags extends string = never, Client = ApiClient>(
  config: CommandConfig<Usage, Flags, Client>,
): CliCommand<Client> {
  return config as CliCommand<Client>;
}

/** Reads an argument that holds JSON. */
export function jsonArgument(what: string, text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : readJson(text.trim());
  } catch (error) {
    throw new Error(`${what} must be JSON, such as '{"text":"Hello"}'. ${(error as Error).message}`);
  }
}

/** Reads an argument that holds a number. One that would be rounded is refused. */
export function numberArgument(what: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const number = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(text) && readJson(text, { inexact: "text" });
  if (typeof number === "number") return number;
  throw new Error(`${what} must be a number of at most 15 digits, such as 12.5.`);
}

/** Reads a list that is written with commas. */
export function listArgument(text: string | undefined): string[] | undefined {
  return text?.split(",").flatMap((part) => part.trim() || []);
}
