import { ModelError, type ModelErrorKind } from "./model.ts";

interface ErrorBody {
  readonly error?: ErrorBody | string;
  readonly message?: unknown;
  readonly code?: unknown;
  readonly type?: unknown;
  readonly param?: unknown;
}

export interface Refusal {
  /** Absent for an error that came inside a stream. */
  readonly status?: number;
  readonly headers?: Headers;
  readonly body: unknown;
}

const TOO_LONG =
  /context[ _](length|window|size)|(prompt|input) is too long|maximum (prompt|model) length|input token count.*exceeds/i;
const NO_CREDIT = /insufficient_quota|billing_/;
const CALLERS_FAULT = /invalid_|_policy|content_filter|authentication|permission|not_found/;
const IDENTIFIER = /^[\w.[\]-]{1,64}$/;

/**
 * A provider's own message may quote the prompt or the key, so only identifiers reach the error's message.
 * Its text is in `cause.providerSaid`: not an Error, so loggers that follow causes leave it out.
 */
export function providerError({ status, headers, body }: Refusal, key: string | undefined): ModelError {
  const { message, code, type, param } = fieldsOf(body);
  const said = typeof message === "string" ? message.slice(0, 2000) : "";
  const httpStatus = status ?? (typeof code === "number" && code >= 400 ? code : undefined);
  const kind = kindOf(httpStatus, `${code} ${type}`, said);
  const facts = Object.entries({ HTTP: httpStatus?.toString(), code: code ?? type, param })
    .concat([["request", headers?.get("x-request-id")]])
    .filter(([, value]) => typeof value === "string" && IDENTIFIER.test(value) && !(key && value.includes(key)))
    .map((fact) => fact.join(" "));
  const details = facts.length > 0 ? ` (${facts.join(", ")})` : "";
  return new ModelError(kind, `${summary(kind, httpStatus, `${code} ${type}`, key)}${details}.`, {
    retryAfterMs: headers && retryAfterMs(headers),
    cause: { providerSaid: key ? said.replaceAll(key, "[key]") : said },
  });
}

/** Names the system's code for a failed connection, which fetch buries a few causes down. */
export function connectionError(error: unknown): ModelError {
  let link = error as { code?: unknown; cause?: unknown } | undefined;
  for (let depth = 0; link && typeof link.code !== "string" && depth < 4; depth++) link = link.cause as typeof link;
  const code = typeof link?.code === "string" ? ` (${link.code})` : "";
  return new ModelError("transient", `The connection to the provider failed${code}.`);
}

function fieldsOf(body: unknown): ErrorBody {
  const outer = (Array.isArray(body) ? body[0] : body) as ErrorBody | string | null | undefined;
  const inner = typeof outer === "string" ? outer : (outer?.error ?? outer);
  return typeof inner === "string" ? { message: inner } : (inner ?? {});
}

function kindOf(status: number | undefined, codes: string, said: string): ModelErrorKind {
  if (NO_CREDIT.test(codes)) return "rejected";
  if (status === 408 || status === 409 || status === 429) return "transient";
  if (status === 413 || TOO_LONG.test(`${codes} ${said}`)) return "too_long";
  if (status === undefined) return CALLERS_FAULT.test(codes) ? "rejected" : "transient";
  return status >= 500 ? "transient" : "rejected";
}

function summary(kind: ModelErrorKind, status: number | undefined, codes: string, key: string | undefined): string {
  if (kind === "too_long") return "The request is too long for the model";
  if (NO_CREDIT.test(codes) || status === 402) return "The provider account is out of quota";
  if (status === 401 && !key) return "The provider wants an API key: set OPENAI_API_KEY, or pass apiKey beside baseUrl";
  if (status === 401) return "The provider refused the API key";
  if (status === 404) return "The provider has no such model or API: check the model's name, the base URL and api";
  if (status === 429) return "The provider's rate limit was reached";
  return kind === "transient" ? "The provider failed" : "The provider refused the request";
}

function retryAfterMs(headers: Headers): number | undefined {
  const header = headers.get("retry-after") ?? "";
  const delayMs = [
    Number(headers.get("retry-after-ms") || Number.NaN),
    Number(header || Number.NaN) * 1000,
    Date.parse(header) - Date.now(),
  ].find(Number.isFinite);
  return delayMs === undefined ? undefined : Math.max(0, Math.ceil(delayMs));
}
