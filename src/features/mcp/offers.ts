/** Matches a server's list of tools with the rules in its config. */
import type { Tool as RemoteTool } from "@modelcontextprotocol/client";
import { hint, toMs } from "../../agent/engine.ts";
import type { ModelTool } from "../../agent/models/model.ts";
import { portableSchema } from "../../agent/models/portable-schema.ts";
import type { McpServerConfig, McpToolRule } from "./config.ts";
import { offeredNames } from "./names.ts";

/** As for every tool. */
const DEFAULT_TIMEOUT = "5m";
const MAX_DESCRIPTION = 8_000;

export interface Offer {
  readonly tool: ModelTool;
  readonly server: string;
  readonly remote: RemoteTool;
  readonly timeoutMs: number;
  /** The server's word that it is read-only is to be believed. */
  readonly trustedRead: boolean;
}

export interface Offers {
  /** By the names that the model uses. */
  readonly tools: ReadonlyMap<string, Offer>;
  /** What is wrong between the config and the server, in sentences. */
  readonly problems: readonly string[];
}

/** `listedNames` maps each tool that the config names to the name that the model uses. */
export function offersOf(
  server: string,
  { tools: rules, trustReadOnlyHints }: McpServerConfig,
  listedNames: ReadonlyMap<string, string>,
  remotes: readonly RemoteTool[],
  malformed: ReadonlySet<string>,
): Offers {
  const names = remotes.map(({ name }) => name);
  const unmatched = [...listedNames.keys()].filter(
    (own) => !names.includes(own) && !malformed.has(own) && !rules[own]?.optional,
  );
  // The tool that such a rule was meant for may be among the rest under another spelling, and would run without it.
  const restWithheld = Boolean(rules["*"]) && unmatched.some((own) => restricts(rules[own]));
  const rest = rules["*"] && !restWithheld ? names.filter((own) => !listedNames.has(own)) : [];
  const restNames = offeredNames(server, rest, listedNames.values());
  const tools = new Map<string, Offer>();
  for (const remote of remotes) {
    const name = listedNames.get(remote.name) ?? restNames.get(remote.name);
    if (name === undefined) continue;
    const rule = rules[listedNames.has(remote.name) ? remote.name : "*"];
    const description = (rule?.description ?? remote.description ?? remote.name).slice(0, MAX_DESCRIPTION);
    const trustedRead = Boolean(trustReadOnlyHints && !rule?.effect && remote.annotations?.readOnlyHint);
    tools.set(name, {
      tool: { name, description, parameters: portableSchema(remote.inputSchema) },
      server,
      remote,
      timeoutMs: toMs(rule?.timeout ?? DEFAULT_TIMEOUT, "The timeout"),
      trustedRead,
    });
  }
  const problems = [
    ...unmatched.map((own) => `The rule for "${own}" matches none of its tools. ${hint(own, names)}`),
    ...(restWithheld ? ['Until that is put right, or the rule is marked `optional`, "*" stands for no tool.'] : []),
    ...[...malformed].map((own) => `Its tool "${own.slice(0, 128)}" is left out, because its input is not an object.`),
  ];
  return { tools, problems };
}

/** Whether a tool would be less safe under `"*"` than under this rule. */
function restricts({ description, timeout, effect, ...guards }: McpToolRule = {}): boolean {
  return (effect ?? "read") !== "read" || Object.values(guards).some((guard) => guard !== undefined);
}
