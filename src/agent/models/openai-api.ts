import type { ModelRequest, Usage } from "./model.ts";

/** What differs between Chat Completions and Responses. */
export interface Api {
  readonly path: string;
  /** Each `opaque` in the request is either absent or one that this API's reader made. */
  body(request: ModelRequest): Record<string, unknown>;
  reader(onToken: (text: string) => void): Reader;
}

export interface Reader {
  /** Takes one parsed event of the stream, and returns true when no more are needed. */
  readonly read: (event: object) => boolean;
  draft(): Draft;
}

export interface DraftCall {
  id: string;
  name: string;
  arguments: string;
}

/** A reply as it was streamed, before any check. */
export interface Draft {
  /** Absent when the stream ended without saying why. */
  readonly ending: "complete" | "token_limit" | "filtered" | "failed" | undefined;
  readonly text: string;
  readonly calls: readonly DraftCall[];
  readonly usage: Usage | undefined;
  readonly reasoning: string;
  readonly opaque: unknown;
}

export function usageOf(input: unknown, output: unknown, cached: unknown): Usage {
  const count = (value: unknown): number => (typeof value === "number" && value > 0 ? value : 0);
  const usage = { inputTokens: count(input), outputTokens: count(output) };
  return count(cached) ? { ...usage, cachedTokens: count(cached) } : usage;
}

/** Some servers send a call's arguments as an object in place of its JSON text. */
export function argumentsText(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
