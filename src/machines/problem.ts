/** Every stable error code, with its HTTP status. */
export const PROBLEM_STATUS = {
  invalid_request: 400,
  invalid_event: 400,
  unknown_event: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  not_possible: 409,
  key_conflict: 409,
  too_large: 413,
  overloaded: 429,
  handler_failed: 500,
  set_aside: 500,
  internal: 500,
  unavailable: 503,
  moved: 503,
  newer_version: 503,
} as const;

export type ProblemCode = keyof typeof PROBLEM_STATUS;

export interface ProblemData {
  readonly code: ProblemCode;
  readonly message: string;
  readonly details?: Readonly<Record<string, unknown>>;
}

/** A refusal that is safe to show to the caller who caused it. */
export class Problem extends Error {
  override readonly name = "Problem";
  readonly code: ProblemCode;
  readonly details: Readonly<Record<string, unknown>> | undefined;

  constructor(code: ProblemCode, message: string, details?: Readonly<Record<string, unknown>>) {
    super(message);
    this.code = code;
    this.details = details;
  }

  get status(): number {
    return PROBLEM_STATUS[this.code];
  }

  /** Whether the same request may succeed later. */
  get retryable(): boolean {
    return this.status === 429 || this.status === 503;
  }

  toJSON(): ProblemData {
    return { code: this.code, message: this.message, details: this.details };
  }
}

/** A definition that cannot work. It is thrown when the app loads, never while a session runs. */
export class DefinitionError extends Error {
  override readonly name = "DefinitionError";
}

/** The text of whatever was thrown, even of a value that refuses to become text. */
export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message : error);
  } catch {
    return "Something was thrown that has no message.";
  }
}
