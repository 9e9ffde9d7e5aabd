import type { Tool as RemoteTool } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { Turn } from "../../agent/feature.ts";
import type { ModelTool } from "../../agent/models/model.ts";
import { type Tool, type ToolContext, ToolError, tool } from "../../agent/tool.ts";
import { brokerService } from "../credentials/broker.ts";
import { checkServer, credentialOf, type McpServerConfig, type McpToolRule } from "./config.ts";
import { outputOf } from "./content.ts";
import { offeredNames, prefixOf } from "./names.ts";
import { poolOf } from "./pool.ts";

const DEFAULT_SCOPE = "mcp";
const MAX_DESCRIPTION = 8_000;
const MAX_REMEMBERED = 2_048;

export interface Offer {
  readonly tool: ModelTool;
  readonly remote: RemoteTool;
  /** The server's word that it is read-only is to be believed. */
  readonly trustedRead: boolean;
}

/** One MCP server as a source of tools. Their rules are known in advance, and their descriptions only on a worker. */
export class Source {
  readonly name: string;
  readonly config: McpServerConfig;
  /** The tools that the config names, by the names that the model uses. */
  readonly listed: Readonly<Record<string, Tool>>;
  readonly listedNames: ReadonlyMap<string, string>;
  readonly #rest = new Map<string, Tool>();
  readonly #offers = new WeakMap<readonly RemoteTool[], ReadonlyMap<string, Offer>>();

  constructor(name: string, config: McpServerConfig) {
    this.name = name;
    this.config = config;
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

  /** Undefined when the server cannot be asked. */
  async offers({ context, as }: Turn): Promise<ReadonlyMap<string, Offer> | undefined> {
    const needed = credentialOf(this.config);
    const request = { scope: needed?.scope ?? DEFAULT_SCOPE, caller: as, capability: `mcp:${this.name}` };
    const token =
      needed &&
      (await context.runtime
        .use(brokerService)
        ?.issue(needed.credential, request, context)
        .catch(() => undefined));
    if (needed && !token) return undefined;
    const tools = await (await poolOf(context.runtime).connection(this.name, this.config, token)).tools();
    return tools && this.#offersOf(tools);
  }

  #offersOf(tools: readonly RemoteTool[]): ReadonlyMap<string, Offer> {
    const known = this.#offers.get(tools);
    if (known) return known;
    const { tools: rules, trustReadOnlyHints } = this.config;
    const rest = rules["*"] ? tools.map(({ name }) => name).filter((own) => !this.listedNames.has(own)) : [];
    const restNames = offeredNames(this.name, rest, this.listedNames.values());
    const offers = new Map<string, Offer>();
    for (const remote of tools) {
      const name = this.listedNames.get(remote.name) ?? restNames.get(remote.name);
      if (name === undefined) continue;
      const rule = rules[this.listedNames.has(remote.name) ? remote.name : "*"];
      const description = (rule?.description ?? remote.description ?? remote.name).slice(0, MAX_DESCRIPTION);
      const trustedRead = Boolean(trustReadOnlyHints && !rule?.effect && remote.annotations?.readOnlyHint);
      offers.set(name, { tool: { name, description, parameters: parametersOf(remote) }, remote, trustedRead });
    }
    this.#offers.set(tools, offers);
    return offers;
  }

  #tool(name: string, rule: McpToolRule): Tool {
    const needed = credentialOf(this.config);
    return tool({
      description: `${name}, a tool of the MCP server "${this.name}".`,
      ...rule,
      ...(needed && { credentials: { [needed.credential]: needed.scope ?? DEFAULT_SCOPE } }),
      input: z.looseObject({}),
      run: (input, context) => this.#call(name, input, context),
    });
  }

  async #call(name: string, input: Record<string, unknown>, context: ToolContext): Promise<unknown> {
    const needed = credentialOf(this.config);
    const token = needed && context.credentials.get(needed.credential);
    const connection = await poolOf(context.runtime).connection(this.name, this.config, token);
    const offer = this.#offersOf(await connection.toolsToCall()).get(name);
    if (!offer) throw new ToolError(`There is no tool "${name}".`);
    return outputOf(await connection.call(offer.remote, input, context), context);
  }
}

/** The tools that a server's config lists, by the server's names for them, for a workflow's steps. */
export function mcpTools<const Config extends McpServerConfig>(
  name: string,
  config: Config,
): Record<Exclude<keyof Config["tools"], "*">, Tool<string, string, Record<string, unknown>>> {
  checkServer(`The MCP server "${name}"`, name, config);
  const { listed, listedNames } = new Source(name, config);
  return Object.fromEntries([...listedNames].map(([own, offered]) => [own, listed[offered]])) as never;
}

/** Providers refuse a whole request over one schema with a combinator at its top. The server still checks those. */
function parametersOf({ inputSchema }: RemoteTool): ModelTool["parameters"] {
  const { $schema, anyOf, oneOf, allOf, not, enum: _, ...schema } = inputSchema as Record<string, unknown>;
  const branches = [anyOf, oneOf, allOf].flat() as ({ properties?: object } | undefined)[];
  const properties = Object.assign({}, ...branches.map((branch) => branch?.properties), schema.properties);
  return { ...schema, type: "object", properties };
}
