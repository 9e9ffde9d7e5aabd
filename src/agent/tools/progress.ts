import { setImmediate as nextTurn } from "node:timers/promises";
import { types } from "node:util";
import { writeJson } from "../engine.ts";

type Steps = Iterator<unknown, unknown> | AsyncIterator<unknown, unknown>;

/** What a tool's `run` gives in the end: its value, or the last value of its generator. */
export type FinalValue<Returned> =
  Returned extends PromiseLike<infer Value>
    ? FinalValue<Value>
    : Returned extends AsyncGenerator<infer Yielded, infer Last> | Generator<infer Yielded, infer Last>
      ? undefined extends Last
        ? Yielded
        : Last
      : Returned;

/** Runs a generator that a tool returned to its end. Each value but the last goes to `stream`, as a line. */
export function withProgress(returned: unknown, stream: (text: string) => void): unknown {
  if (returned instanceof Promise) return returned.then((value) => withProgress(value, stream));
  if (types.isGeneratorObject(returned)) return runToEnd(returned, stream);
  const iterate = (returned as Partial<AsyncIterable<unknown>> | null | undefined)?.[Symbol.asyncIterator];
  return iterate ? runToEnd(iterate.call(returned), stream) : returned;
}

async function runToEnd(steps: Steps, stream: (text: string) => void): Promise<unknown> {
  let step = await steps.next();
  while (!step.done) {
    const { value } = step;
    const following = Promise.resolve(steps.next());
    // Progress must show while the next value is being worked on. One that the generator ends right after is the result.
    const soon = await Promise.race([following, nextTurn(undefined)]);
    if (!soon?.done || soon.value !== undefined) stream(`${typeof value === "string" ? value : writeJson(value)}\n`);
    step = await following;
    if (step.done) return step.value === undefined ? value : step.value;
  }
  return step.value;
}
