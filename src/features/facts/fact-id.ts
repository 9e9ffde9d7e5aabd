import { Problem, type SessionRef } from "../../agent/engine.ts";

/**
 * A fact's id is `agent/session/local`, and never changes. The local part is an id that views and the journal show
 * (`i7`, `r2`, `t3`, `e4`), `t3.reasoning`, `k5.0` for a line that the model was shown, or `capability:refund`.
 */
export function factId({ agent, session }: SessionRef, local: string): string {
  return `${agent}/${encodeURIComponent(session)}/${local}`;
}

export function parseFactId(id: string): SessionRef & { readonly local: string } {
  const [, agent, session, local] = /^([\w-]+)\/(.+)\/([^/]*)$/s.exec(id) ?? [];
  try {
    if (agent && session && local !== undefined) return { agent, session: decodeURIComponent(session), local };
  } catch {
    // A stray % gets the same answer as any other malformed id.
  }
  throw new Problem("invalid_request", "An id is agent/session/id, such as refunds/order-7/i5.");
}

export const reasoningId = (turn: string): string => `${turn}.reasoning`;
export const knowledgeId = (seq: number, index: number): string => `k${seq}.${index}`;

export function namedId(kind: "capability" | "skill" | "lesson", name: string, version?: unknown): string {
  const parts = version === undefined ? [name] : [name, String(version)];
  return `${kind}:${parts.map(encodeURIComponent).join("@")}`;
}
