/** From what an effect's function returned to what is reported. */
import type { Outcome } from "../machines/effect-rules.ts";
import { LIMITS } from "../machines/limits.ts";
import { messageOf } from "../machines/problem.ts";
import type { EffectMode } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import type { Stopper } from "./stopper.ts";

/** The levels of the journal entry that lie around an output. */
const OUTPUT_DEPTH = 4;

type AnyGenerator = Generator<unknown, unknown> | AsyncGenerator<unknown, unknown>;

export function isGenerator(value: unknown): value is AnyGenerator {
  const tag = (value as { [Symbol.toStringTag]?: string } | null | undefined)?.[Symbol.toStringTag];
  return tag === "Generator" || tag === "AsyncGenerator";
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
 * The function returned, so the action is done whether or not its result can be stored. A note then stands in for the
 * result. A `read` has done nothing but make its result, so it fails.
 */
export function outcomeOf(result: unknown, mode: EffectMode): Outcome {
  try {
    return { type: "succeeded", output: storable(result) };
  } catch (error) {
    const reason = `its result could not be stored. ${messageOf(error)}`;
    return mode === "read"
      ? { type: "failed", error: { code: "failed", message: `It ran, but ${reason}` } }
      : { type: "succeeded", output: `It was done, but ${reason}` };
  }
}

function storable(result: unknown): unknown {
  const output = seal(result, OUTPUT_DEPTH);
  if (typeof output !== "object" && typeof output !== "string") return output;
  const { length } = typeof output === "string" ? output : JSON.stringify(output);
  if (length > LIMITS.resultBytes) throw new Error(`It is ${length} bytes, and the limit is ${LIMITS.resultBytes}.`);
  return output;
}
