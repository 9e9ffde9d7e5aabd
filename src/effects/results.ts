/** From what an effect's function returned to what is reported. */
import { types } from "node:util";
import type { Outcome } from "../machines/effect-rules.ts";
import { writeJson } from "../machines/json.ts";
import { LIMITS } from "../machines/limits.ts";
import type { EffectMode } from "../machines/records.ts";
import { sealResult } from "../machines/seal.ts";
import type { Stopper } from "./stopper.ts";

type AnyGenerator = Generator<unknown, unknown> | AsyncGenerator<unknown, unknown>;

export function isGenerator(value: unknown): value is AnyGenerator {
  return types.isGeneratorObject(value);
}

/** Calling a generator function runs none of its body. Its result is the last value that it yields or returns. */
export async function runToEnd(generator: AnyGenerator, stopper: Stopper): Promise<unknown> {
  let last: unknown;
  for (;;) {
    const { done, value } = await generator.next();
    if (done) return value === undefined ? last : value;
    last = value;
    if (stopper.stopped) {
      await generator.return(undefined);
      stopper.signal.throwIfAborted();
    }
  }
}

/**
 * The function returned, so the action is done whether or not its result can be stored: a note stands in for what
 * cannot. A `read` has done nothing but make its result, so one whose result is too large fails.
 */
export function outcomeOf(result: unknown, mode: EffectMode): Outcome {
  const output = sealResult(result);
  const bytes = typeof output === "string" ? output.length : typeof output === "object" ? writeJson(output).length : 0;
  if (bytes <= LIMITS.resultBytes) return { type: "succeeded", output };
  const reason = `result is ${bytes} bytes, and the limit is ${LIMITS.resultBytes}.`;
  return mode === "read"
    ? { type: "failed", error: { code: "failed", message: `Its ${reason}` } }
    : { type: "succeeded", output: `It was done, but its ${reason}` };
}
