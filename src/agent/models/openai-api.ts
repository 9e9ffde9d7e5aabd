import { writeExactJson } from "../engine.ts";
import type { ModelCall, ModelFile, ModelRequest } from "./model.ts";
import type { Dialect } from "./openai-dialect.ts";
import type { Draft } from "./reply.ts";

/** What differs between Chat Completions and Responses. */
export interface Api {
  readonly path: string;
  /** Each `opaque` in the request is either absent or one that this API's reader made. */
  body(request: ModelRequest, dialect: Dialect): Record<string, unknown>;
  reader(call: Omit<ModelCall, "signal">, maxOutputTokens?: number): Reader;
}

export interface Reader {
  /** Takes one parsed event of the stream, and returns true when no more are needed. */
  readonly read: (event: object) => boolean;
  draft(): Draft;
}

/** Some servers send a call's arguments as an object in place of its JSON text. */
export function argumentsText(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : writeExactJson(value);
}

export function wireFile({ mediaType, base64 }: ModelFile): { isImage: boolean; dataUrl: string } {
  const type = mediaType.toLowerCase();
  return { isImage: type.startsWith("image/"), dataUrl: `data:${type};base64,${base64}` };
}
