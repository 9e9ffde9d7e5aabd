/** What an error of the official client means: whether a call may have acted, and why a server cannot be used. */
import { ProtocolError, ProtocolErrorCode, SdkHttpError, UnauthorizedError } from "@modelcontextprotocol/client";
import { messageOf } from "../../agent/engine.ts";

const REFUSALS: readonly number[] = [
  ProtocolErrorCode.InvalidParams,
  ProtocolErrorCode.MethodNotFound,
  ProtocolErrorCode.ParseError,
  ProtocolErrorCode.UrlElicitationRequired,
  ProtocolErrorCode.MissingRequiredClientCapability,
];

function chainOf(error: unknown): unknown[] {
  const chain: unknown[] = [];
  for (let link = error; link && chain.length < 6; ) {
    chain.push(link);
    const { cause, data } = link as { cause?: unknown; data?: { cause?: unknown } };
    link = cause ?? data?.cause;
  }
  return chain;
}

/** Zero for an error that has no HTTP status. */
export function statusOf(error: unknown): number {
  const statuses = chainOf(error).map((link) =>
    link instanceof SdkHttpError ? link.status : link instanceof UnauthorizedError ? 401 : 0,
  );
  return statuses.find(Boolean) ?? 0;
}

/** Such as `ECONNREFUSED` or `ENOENT`. */
export function systemCodeOf(error: unknown): string | undefined {
  const codes = chainOf(error).map((link) => (link as { code?: unknown }).code);
  return codes.find(
    (code): code is string => typeof code === "string" && /^E[A-Z_]{3,}$|CERT/.test(code) && !code.startsWith("ERA_"),
  );
}

/** Whether the server turned the request down before it did anything. */
export function isRefusal(error: unknown): boolean {
  const status = statusOf(error);
  return error instanceof ProtocolError
    ? REFUSALS.includes(error.code)
    : status > 400 && status < 500 && status !== 408;
}

/** Why a server cannot be used, in words that hold nothing of the server's own and so may be shown to a model. */
export function causeOf(error: unknown): string {
  const [status, code] = [statusOf(error), systemCodeOf(error)];
  if (status === 401 || status === 403) return `it refused the credentials (HTTP ${status})`;
  if (status > 0) return `it answered with HTTP ${status}`;
  if (code === "ENOENT") return "its program was not found (ENOENT)";
  if (code) return `the connection failed (${code})`;
  if (/timed? ?out/i.test(messageOf(error))) return "it did not answer in time";
  return /closed|not running|not connected/i.test(messageOf(error))
    ? "it exited or closed the connection"
    : "its answer was not valid MCP";
}
