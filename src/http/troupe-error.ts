import type { ProblemCode } from "../machines/problem.ts";

const RETRIED = [429, 502, 503, 504];

/** A refusal, or with the code `network` a failure to get any answer. */
export class TroupeError extends Error {
  override readonly name = "TroupeError";
  readonly code: ProblemCode | "network" | "unexpected" | "discarded";
  /** 0 when there was no answer. */
  readonly status: number;
  readonly details: Readonly<Record<string, unknown>> | undefined;
  readonly retryAfterMs: number;

  constructor(
    problem: Pick<TroupeError, "code" | "status"> & { detail: string; details?: TroupeError["details"] },
    options: ErrorOptions & { readonly retryAfterMs?: number } = {},
  ) {
    super(problem.detail, options);
    this.code = problem.code;
    this.status = problem.status;
    this.details = problem.details;
    this.retryAfterMs = options.retryAfterMs ?? 0;
  }

  get retryable(): boolean {
    return this.code === "network" || RETRIED.includes(this.status);
  }
}
