/**
 * "OpenAI-compatible" servers differ in small ways. What is known of a host is used from the first request, and what
 * any other server says when it refuses a field is learned and kept for as long as the process runs.
 */
import type { ModelError } from "./model.ts";

export interface Dialect {
  /** As OpenTelemetry names providers. Absent for a host that is not known. */
  readonly provider?: string;
  readonly api: "chat" | "responses";
  /** Ollama and DeepSeek ignore `max_completion_tokens`, and OpenAI's reasoning models refuse `max_tokens`. */
  readonly capField: "max_tokens" | "max_completion_tokens";
  /** Chat Completions has `store` there. Gemini and Mistral refuse the field. */
  readonly storesChats?: boolean;
  readonly shortCallIds?: boolean;
  /** Every earlier message with tool calls needs `reasoning_content`, even one that another model made. */
  readonly reasoningOnCalls?: boolean;
  readonly keyHeader?: string;
  /** Optional fields of the request that the server refuses. */
  readonly refused?: readonly string[];
}

const OPENAI = { capField: "max_completion_tokens", storesChats: true } as const;

const HOSTS: readonly (readonly [RegExp, Partial<Dialect>])[] = [
  [/(^|\.)api\.openai\.com$/, { provider: "openai", api: "responses", ...OPENAI }],
  [
    /\.(openai|cognitiveservices|services\.ai)\.azure\.com$/,
    { provider: "azure.ai.openai", keyHeader: "api-key", ...OPENAI },
  ],
  [/^generativelanguage\.googleapis\.com$/, { provider: "gcp.gemini" }],
  [/\.mistral\.ai$/, { provider: "mistral_ai", shortCallIds: true, refused: ["stream_options"] }],
  [/^api\.deepseek\.com$/, { provider: "deepseek", reasoningOnCalls: true }],
  [/^api\.groq\.com$/, { provider: "groq", capField: "max_completion_tokens" }],
  [/^api\.x\.ai$/, { provider: "x_ai" }],
  [/^openrouter\.ai$/, { provider: "openrouter" }],
];

const OPTIONAL_FIELDS = ["store", "stream_options", "include"];
/** An app that sets one of these in `body` was written for Chat Completions. */
const CHAT_FIELDS =
  /^(reasoning_effort|response_format|max_(completion_)?tokens|stop|seed|verbosity|stream_options|\w+_penalty|logit_bias|logprobs)$/;

/** `chosen` is the `api` option, and `fields` are the names in the `body` option. */
export function dialectOf(url: URL, chosen: Dialect["api"] | undefined, fields: readonly string[]): Dialect {
  const known = HOSTS.find(([host]) => host.test(url.hostname))?.[1];
  const hasResponses = known?.api === "responses" || (known?.keyHeader && /\/openai\/v1\/?$/.test(url.pathname));
  const api = chosen ?? (hasResponses && !fields.some((field) => CHAT_FIELDS.test(field)) ? "responses" : "chat");
  const capField = fields.find((field) => field === "max_tokens" || field === "max_completion_tokens");
  return { ...known, api, capField: capField ?? known?.capField ?? "max_tokens" };
}

/** The dialect that a refusal of `body` calls for, or nothing if it is about something else. */
export function corrected(
  dialect: Dialect,
  { kind, message, providerSaid }: ModelError,
  body: Readonly<Record<string, unknown>>,
  mayChangeApi: boolean,
): Dialect | undefined {
  if (kind !== "rejected") return undefined;
  const said = `${message} ${providerSaid}`;
  const names = (field: string): boolean => body[field] !== undefined && new RegExp(`\\b${field}\\b`).test(said);
  if (mayChangeApi && dialect.api === "chat" && /v1\/responses|Responses API/i.test(said))
    return { ...dialect, api: "responses" };
  if (!dialect.shortCallIds && /call.?ids?\b.*length (of )?9/i.test(said)) return { ...dialect, shortCallIds: true };
  if (!dialect.reasoningOnCalls && /missing.{0,4}reasoning_content|reasoning_content.{0,60}(must|missing)/i.test(said))
    return { ...dialect, reasoningOnCalls: true };
  if (
    names(dialect.capField) &&
    /unsupported|not (supported|permitted|allowed)|unknown|unrecogni|no field|extra/i.test(said)
  )
    return { ...dialect, capField: dialect.capField === "max_tokens" ? "max_completion_tokens" : "max_tokens" };
  const field = OPTIONAL_FIELDS.find(names);
  return field === undefined ? undefined : { ...dialect, refused: [...(dialect.refused ?? []), field] };
}
