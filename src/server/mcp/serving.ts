/** An agent as an MCP tool. This module loads the official server, so it is itself loaded only when needed. */
import { randomUUID } from "node:crypto";
import { type CallToolResult, createMcpHandler, fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { type Agent, type AgentView, rolesOf } from "../../agent/agent-config.ts";
import type { MessageData } from "../../agent/message.ts";
import { type Caller, jsonForm, Problem, type Runtime, type SessionView, writeJson } from "../../engine.ts";
import { agentNamed } from "../../features/capabilities/api.ts";

/** Each lasts up to a minute. */
const MAX_WAITS = 30;

interface Arguments {
  readonly message?: string;
  readonly input?: unknown;
  readonly session?: string;
}

/** Answers one request of either revision of the protocol. It keeps nothing, so any node can take the next. */
export function serveAgent(runtime: Runtime, caller: Caller, name: string, request: Request): Promise<Response> {
  const agent = agentNamed(runtime, name);
  if (!rolesOf(agent.config).starters.some((role) => caller.roles.includes(role)))
    throw new Problem("forbidden", "None of your roles may start a session of this agent.");
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name, version: String(agent.config.version ?? 1) });
    const description = agent.description ?? `Ask the agent "${name}".`;
    server.registerTool(name, { description, inputSchema: schemaOf(agent) }, (args, { mcpReq }) =>
      call(runtime, caller, agent, args, mcpReq.signal).catch((err: unknown) => {
        if (!(err instanceof Problem)) runtime.logger.error({ err, agent: name }, "An MCP call failed");
        const text = err instanceof Problem ? err.message : "The call failed. The node's log has the cause.";
        return { isError: true, content: [{ type: "text" as const, text }] };
      }),
    );
    return server;
  });
  return handler.fetch(request);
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
  const schema = fromJsonSchema<Arguments>(z.toJSONSchema(shape, { io: "input", unrepresentable: "any" }) as object);
  schemas.set(agent, schema);
  return schema;
}

async function call(
  runtime: Runtime,
  caller: Caller,
  agent: Agent,
  { message, input, session: given }: Arguments,
  signal: AbortSignal,
): Promise<CallToolResult> {
  if (message === undefined && input === undefined && given === undefined)
    throw new Problem(
      "invalid_request",
      `Give ${agent.input ? "`input`" : "a `message`"}, or the \`session\` of an earlier answer.`,
    );
  const session = given ?? `mcp-${randomUUID()}`;
  const ref = { agent: agent.name, session };
  if (input !== undefined) await runtime.start(caller, ref, input);
  if (message !== undefined) await runtime.send(caller, ref, { type: "message", data: { text: message } });
  let view = await runtime.settled(caller, ref);
  for (let waits = 1; view.settled === false && waits < MAX_WAITS && !signal.aborted; waits++)
    view = await runtime.settled(caller, ref);

  const { state } = view;
  const { error, result } = (view.view ?? {}) as AgentView;
  const reply = replyIn(view);
  const ended = state === "idle" || state === "done";
  const parts = [
    result === undefined ? reply : writeJson(result),
    error?.message,
    !ended &&
      state !== "failed" &&
      `The run is not over: it is ${state}. Call again with session "${session}" to see how it stands.`,
  ];
  return {
    isError: state === "failed",
    content: [{ type: "text", text: parts.filter(Boolean).join("\n\n") || "Done." }],
    structuredContent: { session, state, reply, result: jsonForm(result) },
  };
}

/** What the agent last said, unless somebody has spoken since. */
function replyIn({ items }: SessionView): string | undefined {
  const last = items.findLast(({ kind }) => kind === "message")?.view as MessageData | null | undefined;
  return last?.role === "assistant" ? last.text : undefined;
}
