import ms, { type StringValue } from "ms";
import { DefinitionError } from "./problem.ts";

/** Milliseconds, or text such as "30s" or "3d". */
export type Duration = number | StringValue;

export function toMs(duration: Duration, what: string): number {
  const value = typeof duration === "string" && duration.length > 0 ? ms(duration) : duration;
  if (typeof value === "number" && Number.isFinite(value) && value >= 0) return value;
  throw new DefinitionError(
    `${what} is ${JSON.stringify(duration)}. Give milliseconds, or text such as "30s" or "3d".`,
  );
}
