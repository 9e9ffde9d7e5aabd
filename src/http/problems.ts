import { STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import type { FastifyReply } from "fastify";
import { writeJson } from "../machines/json.ts";
import { Problem, type ProblemCode } from "../machines/problem.ts";

const PROBLEM_TYPE = "application/problem+json";

/** A refusal as RFC 9457 writes it. */
export interface ProblemBody {
  readonly title: string;
  readonly status: number;
  readonly code: ProblemCode;
  readonly detail: string;
  readonly details?: Readonly<Record<string, unknown>>;
}

export function problemBody({ status, code, message, details }: Problem): ProblemBody {
  return { title: STATUS_CODES[status] ?? code, status, code, detail: message, details };
}

/** Undefined for an error whose words are not meant for the caller. */
export function problemOf(error: unknown, maxBodyBytes = 0): Problem | undefined {
  if (error instanceof Problem) return error;
  const {
    code,
    statusCode = 500,
    message = "",
  } = (error ?? {}) as Partial<Error & { code: unknown; statusCode: number }>;
  if (code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    return new Problem("too_large", `The request's body is larger than ${sizeOf(maxBodyBytes)}.`);
  }
  if (code === "FST_ERR_BAD_URL") return new Problem("invalid_request", "The path is not valid percent-encoded UTF-8.");
  const framed = typeof code === "string" && (code.startsWith("FST_ERR_") || code === "ECONNRESET");
  return framed && statusCode < 500 ? new Problem("invalid_request", message) : undefined;
}

function sizeOf(bytes: number): string {
  return bytes % 2 ** 20 === 0 ? `${bytes / 2 ** 20} MiB` : `${bytes} bytes`;
}

export function sendProblem(reply: FastifyReply, problem: Problem): void {
  if (problem.retryable) reply.header("retry-after", `${Math.ceil(Number(problem.details?.retryAfterMs ?? 1) / 1000)}`);
  if (problem.status === 401 && !reply.hasHeader("www-authenticate")) reply.header("www-authenticate", "Bearer");
  // Closing on a caller who is still sending would reset the connection before they read why.
  reply.removeHeader("connection");
  reply
    .code(problem.status)
    .type(PROBLEM_TYPE)
    .send(Buffer.from(writeJson(problemBody(problem))));
}

/** Answers what is not even an HTTP request. */
export function refuseConnection(error: Error & { readonly code?: string }, socket: Socket): void {
  // After any earlier output, an answer could land in the middle of another.
  if (!socket.writable || (socket.bytesWritten > 0 && !error.code?.startsWith("HPE_"))) return void socket.destroy();
  const answer = problemBody(
    error.code === "HPE_HEADER_OVERFLOW"
      ? new Problem("too_large", "The request's path and headers are too large.")
      : new Problem("invalid_request", "The request is not valid HTTP, or did not arrive in time."),
  );
  const body = JSON.stringify(answer);
  const head = `content-type: ${PROBLEM_TYPE}\r\ncontent-length: ${body.length}\r\nconnection: close`;
  socket.end(`HTTP/1.1 ${answer.status} ${answer.title}\r\n${head}\r\n\r\n${body}`, () => socket.destroy());
}
