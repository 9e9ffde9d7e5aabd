import type { CallToolResult, Tool as RemoteTool } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { Gateway } from "../../agent/engine.ts";
import type { Turn } from "../../agent/feature.ts";
import { type Tool, type ToolContext, ToolError, tool } from "../../agent/tool.ts";
import { brokerService } from "../credentials/broker.ts";
import { checkServer, credentialOf, type McpServerConfig, type McpToolRule } from "./config.ts";
import type { Connection, Unusable } from "./connection.ts";
import { outputOf } from "./content.ts";
import { offeredNames, prefixOf } from "./names.ts";
import { type Offer, type Offers, offersOf } from "./offers.ts";
import { poolOf } from "./pool.ts";

const DEFAULT_SCOPE = "mcp";
const MAX_REMEMBERED = 2_048;

/** Makes one call, and deals with a server that wants input from a person first. */
export type MakeCall = (
  connection: Connection,
  offer: Offer,
  input: Record<string, unknown>,
  context: ToolContext,
) => Promise<CallToolResult>;

/** For a workflow, which has nobody to ask. */
const withoutQuestions: MakeCall = async (connection, { remote }, input, context) => {
  const result = await connection.call(remote, input, context, { ask: async () => ({ action: "cancel" }) });
  if (result.resultType !== "input_required") return result as CallToolResult;
  throw new ToolError("The server wants input from a person, which only an agent's call can ask for.");
};

/** One MCP server as a source of tools. Their rules are known in advance, and their descriptions only on a worker. */
export class Source {
  readonly name: string;
  readonly config: McpServerConfig;
  /** The tools that the config names, by the names that the model uses. */
  readonly listed: Readonly<Record<string, Tool>>;
  readonly listedNames: ReadonlyMap<string, string>;
  readonly #makeCall: MakeCall;
  readonly #reader: "model" | "step";
  readonly #rest = new Map<string, Tool>();
  readonly #offers = new WeakMap<readonly RemoteTool[], Offers>();

  constructor(name: string, config: McpServerConfig, reader: "model" | "step", makeCall: MakeCall) {
    this.name = name;
    this.config = config;
    this.#reader = reader;
    this.#makeCall = makeCall;
    this.listedNames = offeredNames(
      name,
      Object.keys(config.tools).filter((own) => own !== "*"),
    );
    this.listed = Object.fromEntries(
      [...this.listedNames].map(([own, offered]) => [offered, this.#tool(offered, config.tools[own] ?? {})]),
    );
  }

  /** A tool that `"*"` may stand for. Whether the server has it is found out when it is called. */
  find(name: string): Tool | undefined {
    const rule = this.config.tools["*"];
    if (!rule || !name.startsWith(prefixOf(this.name))) return undefined;
    if (this.#rest.size >= MAX_REMEMBERED) this.#rest.clear();
    const found = this.#rest.get(name) ?? this.#tool(name, rule);
    this.#rest.set(name, found);
    return found;
  }

  /** What the server offers to whoever the turn acts for. */
  async offersFor({ context, as }: Turn): Promise<Offers | Unusable> {
    const needed = credentialOf(this.config);
    if (!needed) return this.offers(context.runtime);
    const request = { scope: needed.scope ?? DEFAULT_SCOPE, caller: as, capability: `mcp:${this.name}` };
    const broker = context.runtime.require(brokerService);
    const token = await broker.issue(needed.credential, request, context).catch(() => undefined);
    return token
      ? this.offers(context.runtime, token)
      : { cause: `the credential "${needed.credential}" was not issued` };
  }

  async offers(runtime: Gateway, token?: string): Promise<Offers | Unusable> {
    const connection = await poolOf(runtime).connection(this.name, this.config, token);
    const tools = await connection.tools();
    return "cause" in tools ? tools : this.#offersOf(tools, connection, runtime);
  }

  #offersOf(tools: readonly RemoteTool[], { malformed }: Connection, { logger }: Gateway): Offers {
    const known = this.#offers.get(tools);
    if (known) return known;
    const offers = offersOf(this.name, this.config, this.listedNames, tools, malformed);
    if (offers.problems.length > 0)
      logger.warn({ server: this.name, problems: offers.problems }, "An MCP server's tools do not fit its config");
    this.#offers.set(tools, offers);
    return offers;
  }

  #tool(name: string, { optional, ...rule }: McpToolRule): Tool {
    const needed = credentialOf(this.config);
    return tool({
      description: `${name}, a tool of the MCP server "${this.name}".`,
      ...rule,
      ...(needed && { credentials: { ...rule.credentials, [needed.credential]: needed.scope ?? DEFAULT_SCOPE } }),
      input: z.looseObject({}),
      run: (input, context) => this.#call(name, input, context),
    });
  }

  async #call(name: string, input: Record<string, unknown>, context: ToolContext): Promise<unknown> {
    const needed = credentialOf(this.config);
    const token = needed && context.credentials.get(needed.credential);
    const connection = await poolOf(context.runtime).connection(this.name, this.config, token);
    const { tools, problems } = this.#offersOf(await connection.toolsToCall(), connection, context.runtime);
    const offer = tools.get(name);
    if (!offer) throw new ToolError([`There is no tool "${name}".`, ...problems].join(" "));
    return outputOf(await this.#makeCall(connection, offer, input, context), context, this.#reader);
  }
}

/**
 * The tools that a server's config lists, by the server's names for them, for a workflow's steps.
 *
 * @example
 * const { search } = mcpTools("wiki", { url: "https://wiki.example/mcp", tools: { search: { effect: "read" } } });
 */
export function mcpTools<const Config extends McpServerConfig>(
  name: string,
  config: Config,
): Record<Exclude<keyof Config["tools"], "*">, Tool<string, string, Record<string, unknown>>> {
  checkServer(`The MCP server "${name}"`, name, config);
  const { listed, listedNames } = new Source(name, config, "step", withoutQuestions);
  const tools = Object.fromEntries([...listedNames].map(([own, offered]) => [own, listed[offered]]));
  return tools as ReturnType<typeof mcpTools<Config>>;
}
