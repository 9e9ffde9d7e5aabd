import ms, { type StringValue } from "ms";
import { DefinitionError } from "./problem.ts";

/** Milliseconds, or text such as "30s" or "3d". */
export type Duration = number | StringValue;

/**
 * Throws a `DefinitionError` that begins with `what`, unless the duration has one clear meaning.
 *
 * @example
 * toMs("2m", "The timeout"); // 120000
 */
export function toMs(duration: Duration, what: string): number {
  // `ms` ignores case, and would read the usual sign for a month as a minute.
  if (typeof duration === "string" && /[\d.] *M$/.test(duration)) {
    throw new DefinitionError(
      `${what} is "${duration}", which could mean minutes or months. Write "m" or days ("30d").`,
    );
  }
  const value = typeof duration === "string" && duration.length > 0 ? ms(duration) : duration;
  if (typeof value === "number" && Number.isFinite(value) && value >= 0) return value;
  throw new DefinitionError(
    `${what} is ${JSON.stringify(duration)}. Give milliseconds, or text such as "30s" or "3d".`,
  );
}
