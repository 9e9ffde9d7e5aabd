/** Tells operators whether each of an agent's MCP servers can be used, and if not, why. */
import { z } from "zod";
import { type Extension, type Gateway, notFound, type Service } from "../../agent/engine.ts";
import { command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { route } from "../../http/route.ts";
import { credentialOf } from "./config.ts";
import { poolExtension } from "./pool.ts";
import { servedCallsSession } from "./served-calls.ts";
import type { Source } from "./source.ts";

export interface ServerStatus {
  readonly server: string;
  /** `perPerson` for a server that is reached with each caller's own credential, and so cannot be tried here. */
  readonly state: "ready" | "unavailable" | "perPerson";
  readonly tools: readonly string[];
  readonly problems: readonly string[];
}

const sourcesService = (agent: string): Service<readonly Source[]> => ({ name: `mcp:${agent}` });

async function statusOf(source: Source, runtime: Gateway): Promise<ServerStatus> {
  const { name: server, config } = source;
  if (credentialOf(config)) return { server, state: "perPerson", tools: [], problems: [] };
  const found = await source.offers(runtime);
  return "cause" in found
    ? { server, state: "unavailable", tools: [], problems: [found.cause, ...(found.detail?.split("\n") ?? [])] }
    : { server, state: "ready", tools: [...found.tools.keys()], problems: found.problems };
}

const serverStatus = z.object({
  server: z.string(),
  state: z.enum(["ready", "unavailable", "perPerson"]),
  tools: z.array(z.string()),
  problems: z.array(z.string()),
});

export const mcpExtension: Extension = {
  name: "troupe.mcp-status",
  requires: [poolExtension],
  sessions: [servedCallsSession],
  routes: [
    route({
      method: "GET",
      path: "/v1/agents/{agent}/mcp-servers",
      summary: "Say which of the agent's MCP servers this node can use, and why not the others.",
      access: ["operator"],
      response: z.object({ servers: z.array(serverStatus) }),
      async handle({ runtime, params }) {
        const sources = runtime.use(sourcesService(params.agent));
        if (!sources) throw notFound("agent with MCP servers");
        return { servers: await Promise.all(sources.map((source) => statusOf(source, runtime))) };
      },
    }),
  ],
  commands: [
    command({
      usage: "mcp status <agent>",
      summary: "Say which of an agent's MCP servers can be used, and why not the others.",
      role: "operator",
      async run({ args, print, connect }) {
        const client = await connect();
        const { servers } = await client.request<{ servers: ServerStatus[] }>(
          "GET",
          path`/v1/agents/${args.agent}/mcp-servers`,
        );
        const lines = servers.flatMap(({ server, state, tools, problems }) => [
          `${server}: ${state}, ${tools.length} tools`,
          ...problems.map((problem) => `  ${problem}`),
        ]);
        print({ servers }, lines.join("\n"));
        if (servers.some(({ problems }) => problems.length > 0)) process.exitCode = 1;
      },
    }),
  ],
};

/** Has workers connect to an agent's servers ahead of its first turn, so that the log reports any problem at the start. */
export function connectingAhead(agent: string, sources: readonly Source[]): Extension {
  return {
    name: `troupe.mcp:${agent}`,
    requires: [mcpExtension],
    setUp: (_, provide) => provide(sourcesService(agent), sources),
    start(runtime) {
      if (runtime.roles.includes("workers")) for (const source of sources) statusOf(source, runtime).catch(() => {});
    },
  };
}
