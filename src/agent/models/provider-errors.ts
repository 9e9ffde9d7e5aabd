/** Reads what a provider's error means, from its status, its codes and, where those do not say, its words. */
import { ModelError, type ModelErrorKind, type ModelErrorReason } from "./model.ts";

interface ErrorBody {
  readonly error?: ErrorBody | string;
  readonly message?: unknown;
  readonly detail?: unknown;
  readonly details?: unknown;
  readonly code?: unknown;
  readonly type?: unknown;
  readonly status?: unknown;
  readonly param?: unknown;
  /** OpenRouter puts the words of the provider behind it here. */
  readonly metadata?: { readonly raw?: unknown } | null;
}

export interface Refusal {
  /** Absent for an error that came inside a stream. */
  readonly status?: number;
  readonly headers?: Pick<Headers, "get">;
  readonly body: unknown;
}

const MAX_SAID_CHARS = 2_000;
const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"), "is");

const TOO_LONG = anyOf(
  /context[ _-]?(length|window|size|limit)|(prompt|model|sequence|input)[ _]len(gth)?\b|n_ctx|too many (input )?tokens/,
  /\b(prompt|input|request|messages?|conversation|history|payload|text)\b.{0,40}\btoo[ _](long|large|big)|request_too_large/,
  /(exceed|more than|greater than|larger than|longer than|over the|beyond).{0,80}\b(tokens?|context)\b|token[ _]limit/,
  /\btokens?\b.{0,80}(exceed|must be (<=|at most|less))|reduce the (length|size|number)/,
);
/** The cap on the reply is wrong, which no shorter request would cure. */
const CAP_TOO_HIGH =
  /(max_(completion_|output_)?tokens|maxOutputTokens)\W{1,4}(\d+ >|is too large|must be|value)|(completion|output) tokens, whereas/i;
/** The request alone is over a limit per minute, so no wait would let it through. */
const OVER_RATE_FOR_GOOD = /request too large/i;
const RATE_LIMIT = /rate[ _]?limit|too[ _]many[ _]requests|resource_exhausted|tokens per (min|day)/i;
const NO_CREDIT = /insufficient_quota|billing_|credit balance|insufficient (balance|credits)/i;
const BAD_KEY = /authentication|permission|invalid_api_key|api key not valid/i;
const BAD_REPLY = /tool_use_failed|output_parse_failed|failed to parse (input at|tool call)|error parsing tool call/i;
const BAD_CONTENT = anyOf(
  /content[_ ](filter|policy|management)|invalid_prompt|data_inspection|surrogate|moderation/,
  /\b(images?|image_url|pdf|mmproj|multimodal|vision)\b|invalid_(image|file)|unsupported (content|file|mime)/,
);
/** llama.cpp and Ollama answer with 500 when a request does not suit the model or its template. */
const REFUSED_WITH_500 =
  /not support|unsupported|missing data required|failed to (load image|process inputs)|jinja|template/i;
const CALLERS_FAULT = /invalid_|_policy|content_filter|authentication|permission|not_found/i;
const IDENTIFIER = /^[\w.[\]-]{1,64}$/;

const KINDS: Partial<Record<ModelErrorReason, ModelErrorKind>> = {
  outage: "transient",
  rate_limit: "transient",
  bad_reply: "transient",
  too_long: "too_long",
};
const SUMMARIES: Partial<Record<ModelErrorReason, string>> = {
  outage: "The provider failed",
  rate_limit: "The provider's rate limit was reached",
  bad_reply: "The model made a malformed tool call",
  too_long: "The request is too long for the model",
  quota: "The provider account is out of quota",
  key: "The provider refused the API key",
  settings: "The provider has no such model or API: check the model's name, the base URL and api",
};

/**
 * A provider's own message may quote the prompt or the key, so only identifiers reach the error's message.
 * Its text is in `cause.providerSaid`: not an Error, so loggers that follow causes leave it out.
 * `sent` holds the request's key, where the caller knows it.
 */
export function providerError({ status, headers, body }: Refusal, sent?: { key: string | undefined }): ModelError {
  const key = sent?.key;
  const fields = fieldsOf(body);
  const { code, type = fields.status, param } = fields;
  const words = [fields.message ?? fields.detail, fields.metadata?.raw].flatMap((part) => textOf(part) ?? []).join(" ");
  const said = (key ? words.replaceAll(key, "[key]") : words).slice(0, MAX_SAID_CHARS);
  const httpStatus = status ?? (typeof code === "number" && code >= 400 ? code : undefined);
  const reason = reasonOf(httpStatus, `${code} ${type}`, said);
  const facts = Object.entries({ HTTP: httpStatus?.toString(), code: typeof code === "string" ? code : type, param })
    .concat([["request", headers?.get("x-request-id") ?? headers?.get("request-id")]])
    .filter(([, value]) => typeof value === "string" && IDENTIFIER.test(value) && !(key && value.includes(key)))
    .map((fact) => fact.join(" "));
  const summary =
    reason === "key" && sent && !key
      ? "The provider wants an API key: set OPENAI_API_KEY, or pass apiKey beside baseUrl"
      : (SUMMARIES[reason] ?? "The provider refused the request");
  return new ModelError(KINDS[reason] ?? "rejected", `${summary}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}.`, {
    reason,
    retryAfterMs: (headers && delayInHeaders(headers)) ?? delayInWords(`${said} ${textOf(fields.details)}`),
    cause: { providerSaid: said },
  });
}

/** Names the system's code for a failed connection, which fetch buries a few causes down. */
export function connectionError(error: unknown, providerSaid?: string): ModelError {
  let link = error as { code?: unknown; cause?: unknown } | undefined;
  for (let depth = 0; link && typeof link.code !== "string" && depth < 4; depth++) link = link.cause as typeof link;
  if (link?.code === "UND_ERR_INVALID_ARG")
    return new ModelError("rejected", "One of the model's headers is not valid.", { reason: "settings" });
  const code = typeof link?.code === "string" ? ` (${link.code})` : "";
  return new ModelError("transient", `The connection to the provider failed${code}.`, {
    cause: providerSaid && { providerSaid },
  });
}

function fieldsOf(body: unknown): ErrorBody {
  const outer = (Array.isArray(body) ? body[0] : body) as ErrorBody | string | null | undefined;
  const inner = typeof outer === "string" ? outer : (outer?.error ?? outer);
  return typeof inner === "string" ? { message: inner } : (inner ?? {});
}

/** Servers written with FastAPI give a list of findings in place of a message. */
function textOf(value: unknown): string | undefined {
  return typeof value === "string" ? value : value ? JSON.stringify(value) : undefined;
}

function reasonOf(status: number | undefined, codes: string, said: string): ModelErrorReason {
  const all = `${codes} ${said}`;
  if (status === 402 || NO_CREDIT.test(status === 429 ? codes : all)) return "quota";
  if (status === 413 || OVER_RATE_FOR_GOOD.test(said)) return "too_long";
  if (status === 429 || RATE_LIMIT.test(all)) return "rate_limit";
  if (status === 408 || status === 409) return "outage";
  if (status === 401 || BAD_KEY.test(status === undefined ? codes : status === 400 ? said : "")) return "key";
  if (BAD_REPLY.test(all)) return "bad_reply";
  const serverFault = status === undefined ? !CALLERS_FAULT.test(codes) : status >= 500;
  // A server's own "context deadline exceeded" is no overflow, so of its faults only the plainest wordings count as one.
  if (
    serverFault ? /context[ _](length|window|size)|(prompt|input) (is )?too (long|large)/i.test(all) : isOverflow(all)
  )
    return "too_long";
  if (serverFault && !(status === 500 && REFUSED_WITH_500.test(said))) return "outage";
  if (BAD_CONTENT.test(all)) return "content";
  return status === 404 ? "settings" : status === 403 ? "key" : "request";
}

function isOverflow(text: string): boolean {
  return TOO_LONG.test(text) && !(CAP_TOO_HIGH.test(text) && !/context/i.test(text));
}

function delayInHeaders(headers: Pick<Headers, "get">): number | undefined {
  const header = headers.get("retry-after") ?? "";
  const delayMs = [
    Number(headers.get("retry-after-ms") || Number.NaN),
    Number(header || Number.NaN) * 1000,
    Date.parse(header) - Date.now(),
  ].find(Number.isFinite);
  return delayMs === undefined ? undefined : Math.max(0, Math.ceil(delayMs));
}

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000 };

/** A rate limit inside a stream has no headers, only words such as "try again in 1m2.5s". */
function delayInWords(text: string): number | undefined {
  const delay = /(?:(?:try again|retry) (?:in|after) |"retryDelay":")((?:\d[\d.]{0,12} ?(?:ms|[smh])){1,3})/i.exec(
    text,
  )?.[1];
  const parts = [...(delay ?? "").toLowerCase().matchAll(/([\d.]+) ?(ms|[smh])/g)];
  const delayMs = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0), 0);
  return delayMs > 0 ? Math.ceil(delayMs) : undefined;
}
