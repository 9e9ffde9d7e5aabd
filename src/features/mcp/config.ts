import querystring from "node:querystring";
import type { AuthProvider, OAuthClientProvider } from "@modelcontextprotocol/client";
import {
  checkOptions,
  DefinitionError,
  type Duration,
  type EffectOptions,
  optionsOf,
  toMs,
} from "../../agent/engine.ts";
import { type AnyEventData, checkApproval, type ToolOptions } from "../../agent/tool.ts";
import { MIN_SECRET_LENGTH } from "../credentials/search.ts";

/** How one of a server's tools is run. Without `effect`, it is `once`. */
export interface McpToolRule<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> extends Pick<EffectOptions, "effect" | "timeout" | "attempts" | "queue" | "limit" | "dedupes">,
    Omit<ToolOptions<Readonly<Record<string, unknown>>, Role, Event, Data>, "description"> {
  /** Replaces the server's own. */
  readonly description?: string;
  /** The server may lack this tool, for some people or for all, and that is no mistake in the rule's name. */
  readonly optional?: boolean;
}

/** A bearer token, a function that gives one, one of the app's credentials, or a provider of the official client. */
export type McpAuth =
  | string
  | (() => string | Promise<string>)
  | { readonly token: string }
  | { readonly credential: string; readonly scope?: string }
  | AuthProvider
  | OAuthClientProvider;

interface CommonConfig<Role extends string, Event extends string, Data> {
  /** Only these are offered, by the server's names for them. `"*"` stands for the rest. */
  readonly tools: Readonly<Record<string, McpToolRule<Role, Event, Data>>>;
  /** Runs a tool as `read` when the server says that it is read-only and its rule sets no `effect`. */
  readonly trustReadOnlyHints?: boolean;
  /** How long a turn waits for the first list of tools before it goes on without them. The default is 5 s. */
  readonly listTimeout?: Duration;
}

export interface McpProgram<Role extends string = string, Event extends string = string, Data = AnyEventData>
  extends CommonConfig<Role, Event, Data> {
  readonly command: string;
  readonly args?: readonly string[];
  /** Added to a few harmless variables, such as PATH. The node's own environment is not passed on. */
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
  readonly url?: undefined;
}

export interface McpEndpoint<Role extends string = string, Event extends string = string, Data = AnyEventData>
  extends CommonConfig<Role, Event, Data> {
  readonly url: string | URL;
  readonly auth?: McpAuth;
  readonly headers?: Readonly<Record<string, string>>;
  readonly command?: undefined;
}

/** With roles named and no events, it fits an agent whatever its events are. */
export type McpServerConfig<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> = McpProgram<Role, Event, Data> | McpEndpoint<Role, Event, Data>;

const COMMON_OPTIONS = { tools: true, trustReadOnlyHints: true, listTimeout: true, command: true, url: true } as const;
const PROGRAM_OPTIONS = optionsOf<McpProgram>({ ...COMMON_OPTIONS, args: true, env: true, cwd: true });
const ENDPOINT_OPTIONS = optionsOf<McpEndpoint>({ ...COMMON_OPTIONS, auth: true, headers: true });
const RULE_OPTIONS =
  "effect timeout attempts queue limit dedupes description optional approval topics visibleTo credentials confirmedBy".split(
    " ",
  );

export function checkServer(owner: string, name: string, config: McpServerConfig): void {
  const refuse = (why: string): never => {
    throw new DefinitionError(`${owner} ${why}`);
  };
  if (name.length > 32 || !/^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$/.test(name))
    refuse("needs a name of up to 32 letters and digits, with single _ or - between them.");
  checkOptions(owner, config, [...PROGRAM_OPTIONS, ...ENDPOINT_OPTIONS]);
  if (Boolean(config.command) === Boolean(config?.url)) refuse("needs either `command` or `url`.");
  if (config.url && !(URL.canParse(String(config.url)) && /^https?:$/.test(new URL(config.url).protocol)))
    refuse("needs a `url` that starts with http:// or https://.");
  if (config.command && (config as { auth?: unknown }).auth !== undefined)
    refuse("runs as a program, which takes its secrets in `env`, not in `auth`.");
  if (typeof config.tools !== "object" || !config.tools || Array.isArray(config.tools))
    refuse('needs `tools`, such as { search: {} } or, for all of them, { "*": {} }.');
  checkOptions(owner, config, config.command ? PROGRAM_OPTIONS : ENDPOINT_OPTIONS);
  const credential = credentialOf(config);
  if (credential) checkOptions(`${owner} \`auth\``, credential, ["credential", "scope"]);
  for (const [tool, rule] of Object.entries(config.tools)) {
    if (tool !== "*" && /[*?]/.test(tool))
      refuse(`has a rule for "${tool}". A rule names one tool, or is "*" for all the rest.`);
    checkOptions(`${owner} in the rule for "${tool}",`, rule, RULE_OPTIONS);
    if (rule.approval) checkApproval(`${owner} the rule for "${tool}"`, rule.approval);
  }
  if (config.listTimeout !== undefined) toMs(config.listTimeout, `${owner}: \`listTimeout\``);
}

export function credentialOf(config: McpServerConfig): { credential: string; scope?: string } | undefined {
  const auth = config.url ? config.auth : undefined;
  return typeof auth === "object" && "credential" in auth ? auth : undefined;
}

const SECRET_NAME = /auth|token|secret|key|passw|cookie|credential/i;
/** `URL` reads neither an address within a flag nor one with several hosts. */
const LOGIN = /:\/\/([^\s:/?#]*):([^\s/?#]+)@/g;

/** The values that are named like secrets, and the secret parts of URLs, such as a database's password. */
export function secretsIn(config: McpServerConfig): string[] {
  const own = config.url === undefined ? config.env : config.headers;
  const texts = [...Object.values(own ?? {}), ...(config.url === undefined ? (config.args ?? []) : [config.url])];
  const urls = texts.flatMap((text) => URL.parse(String(text)) ?? []);
  const named = [...Object.entries(own ?? {}), ...urls.flatMap(({ searchParams }) => [...searchParams])]
    .filter(([name]) => SECRET_NAME.test(name))
    .map(([, value]) => String(value).replace(/^Bearer /i, ""));
  const logins = texts
    .flatMap((text) => [...String(text).matchAll(LOGIN)])
    .map(([, username, password]) => ({ username, password }));
  // A stand-in such as postgres:postgres is no secret, and would be cut out of the names of tools.
  const passwords = [...urls, ...logins].flatMap(({ username, password = "" }) =>
    password === username ? [] : querystring.unescape(password),
  );
  return [...named, ...passwords].filter(({ length }) => length >= MIN_SECRET_LENGTH);
}
