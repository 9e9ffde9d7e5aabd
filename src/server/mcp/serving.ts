/** An agent as an MCP tool. This module loads the official server, so it is itself loaded only when needed. */
import { createMcpHandler, fromJsonSchema, McpServer, type ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import { type Agent, rolesOf } from "../../agent/agent-config.ts";
import { type Caller, jsonSchemaOf, Problem, type Runtime, readJson, writeJson } from "../../agent/engine.ts";
import { agentNamed } from "../../features/capabilities/api.ts";
import { IDEMPOTENCY_KEY } from "../../features/mcp/calls-in-flight.ts";
import { noteAbandoned } from "../../features/mcp/served-calls.ts";
import { type Arguments, callAgent } from "./call.ts";

/** Clients give up on a call after a silence, which is a minute in the official one and may be set far shorter. */
const PROGRESS_MS = 2_000;

const cancellation = z.object({
  method: z.literal("notifications/cancelled"),
  params: z.object({ requestId: z.unknown() }),
});

/** Answers one request of either revision of the protocol. It keeps nothing, so any node can take the next. */
export async function serveAgent(runtime: Runtime, caller: Caller, name: string, request: Request): Promise<Response> {
  const agent = agentNamed(runtime, name);
  if (!rolesOf(agent.config).starters.some((role) => caller.roles.includes(role)))
    throw new Problem("forbidden", "None of your roles may start a session of this agent.");

  async function call(args: Arguments, { mcpReq }: ServerContext) {
    const named = mcpReq._meta?.[IDEMPOTENCY_KEY];
    const key = typeof named === "string" ? named : (request.headers.get("idempotency-key") ?? undefined);
    const { progress, stop } = progressOf(mcpReq);
    try {
      return await callAgent(runtime, caller, agent, args, {
        key,
        requestId: mcpReq.id,
        progress,
        signal: AbortSignal.any([mcpReq.signal, request.signal]),
      });
    } catch (err) {
      if (!(err instanceof Problem)) runtime.logger.error({ err, agent: name }, "An MCP call failed");
      const text = err instanceof Problem ? err.message : "The call failed. The node's log has the cause.";
      return { isError: true, content: [{ type: "text" as const, text }] };
    } finally {
      stop();
    }
  }

  const handler = createMcpHandler(() => {
    const server = new McpServer(
      { name, version: String(agent.config.version ?? 1) },
      { capabilities: { tools: { listChanged: false } } },
    );
    const description = agent.description ?? `Ask the agent "${name}".`;
    server.registerTool(name, { description, inputSchema: schemaOf(agent) }, call);
    return server;
  });
  if (request.method !== "POST") return handler.fetch(request);
  const { body, message } = await exactBody(request);
  const cancelled = cancellation.safeParse(message).data;
  if (cancelled) await noteAbandoned(runtime, caller, cancelled.params.requestId);
  return handler.fetch(new Request(request, { body }));
}

/** Reports a message at once, and repeats it for as long as the call lasts, to a client that asked for progress. */
function progressOf({ _meta, notify }: ServerContext["mcpReq"]): { progress(message: string): void; stop(): void } {
  const progressToken = _meta?.progressToken;
  let timer: NodeJS.Timeout | undefined;
  let reports = 0;
  function progress(message: string): void {
    if (progressToken === undefined) return;
    notify({ method: "notifications/progress", params: { progressToken, progress: ++reports, message } }).catch(
      () => {},
    );
    timer = setTimeout(progress, PROGRESS_MS, message);
  }
  return { progress, stop: () => clearTimeout(timer) };
}

/** The official server would round a large number. As text, it reaches a `z.bigint()` exactly and is refused by a `z.number()`. */
async function exactBody(request: Request): Promise<{ body: string; message?: unknown }> {
  const body = await request.text();
  try {
    const message = readJson(body, { inexact: "text" });
    return { body: writeJson(message), message };
  } catch (error) {
    // The server answers text that is no JSON in the protocol's own way.
    if (!(error instanceof Problem && error.code === "invalid_request")) throw error;
    return { body };
  }
}

const schemas = new WeakMap<Agent, ReturnType<typeof fromJsonSchema<Arguments>>>();

/** The session checks `input` itself, which must see it before any transform. */
function schemaOf(agent: Agent): ReturnType<typeof fromJsonSchema<Arguments>> {
  const known = schemas.get(agent);
  if (known) return known;
  const shape = z.object({
    message: z.string().min(1).optional().describe("What to say to the agent."),
    ...(agent.input && { input: agent.input.optional().describe("What a new session starts from.") }),
    session: z
      .string()
      .optional()
      .describe("The `session` of an earlier answer: to go on, or alone to see how it stands."),
  });
  const schema = fromJsonSchema<Arguments>(jsonSchemaOf(shape));
  schemas.set(agent, schema);
  return schema;
}
