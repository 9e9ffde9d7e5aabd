/** What `chat` runs on: Troupe through each of its streaming interfaces, and three peers. */
import { freePort } from "../../test/support/servers.ts";
import type { Call } from "../load/connection.ts";
import type { Session } from "../load/users.ts";
import { startService, versionOf } from "./peers.ts";
import type { ChatPeer, System } from "./system.ts";
import { messageCall } from "./troupe-calls.ts";

export interface ChatServer extends Pick<System, "setup" | "ports" | "parts" | "stop"> {
  /** Where it expects the provider. */
  readonly providerPort: number;
}

const post = (path: string, { token }: Session, body: object): Call => ({
  method: "POST",
  path,
  token,
  body: JSON.stringify(body),
});

const chatRoute = (session: Session, text: string, turn: number): Call =>
  post("/v1/agents/assistant/chat", session, {
    id: session.id,
    trigger: "submit-message",
    messages: [{ id: `m${turn}`, role: "user", parts: [{ type: "text", text }] }],
  });

/** The request for one turn, by variant. */
export const CHAT_CALLS = {
  "AG-UI": (session, text, turn) =>
    post("/v1/agents/assistant/ag-ui", session, {
      threadId: session.id,
      runId: `r${turn}`,
      messages: [{ id: `m${turn}`, role: "user", content: text }],
    }),
  "chat route": chatRoute,
  "chat route, AI SDK provider": chatRoute,
  "session stream": (session, text) => messageCall("assistant", session, text),
  A2A: (session, text, turn) => ({
    ...post("/v1/agents/assistant/a2a", session, {
      jsonrpc: "2.0",
      id: turn,
      method: "SendStreamingMessage",
      params: { message: { messageId: `m${turn}`, contextId: session.id, role: "ROLE_USER", parts: [{ text }] } },
    }),
    header: "a2a-version: 1.0",
  }),
  peer: (session, text) => post(`/session/${session.id}`, session, { text }),
} satisfies Record<string, (session: Session, text: string, turn: number) => Call>;

export type ChatVariant = Exclude<keyof typeof CHAT_CALLS, "peer">;
export const CHAT_VARIANTS = Object.keys(CHAT_CALLS).filter((name) => name !== "peer") as ChatVariant[];
export const chatVariantOf = (variant: string | undefined): keyof typeof CHAT_CALLS =>
  CHAT_VARIANTS.find((known) => known === variant) ?? "peer";

const SETUPS: Record<ChatPeer, () => string> = {
  relay: () => "A `node:http` server that pipes the provider's bytes to the caller. It stores nothing.",
  "ai-sdk": () => `AI SDK ${versionOf("ai")}: \`streamText\`, piped as a UI message stream. It stores nothing.`,
  mastra: () => `Mastra ${versionOf("@mastra/core")}, with its memory on libSQL at its default settings.`,
};

export async function startChatPeer(name: ChatPeer): Promise<ChatServer> {
  const [port, providerPort] = [await freePort(), await freePort()];
  const service = startService(name, port, {
    OPENAI_BASE_URL: `http://127.0.0.1:${providerPort}/v1`,
    OPENAI_API_KEY: "unused",
    MASTRA_TELEMETRY_DISABLED: "1",
  });
  await service.serving(port, "/health");
  return { setup: SETUPS[name](), ports: [port], parts: [service], providerPort, stop: () => service.stop("SIGKILL") };
}
