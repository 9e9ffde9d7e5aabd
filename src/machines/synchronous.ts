/** A step runs its code at once. A promise or a generator in its place would pass for a finished handler, or a yes. */
import { types } from "node:util";
import { checkSynchronous } from "./strict-options.ts";

/** Refuses, when it is defined, each function that is async or a generator. */
export function checkAllSynchronous(owner: string, functions: object = {}): void {
  for (const [name, given] of Object.entries(functions)) checkSynchronous(`${owner} \`${name}\``, given);
}

/** Fails the step for a plain function that returned a promise or a generator, which no definition shows. */
export function checkFinished<T>(result: T, what: string, name: string): T {
  if (typeof result !== "object" || result === null) return result;
  if (result instanceof Promise) result.catch(() => {});
  else if (!types.isGeneratorObject(result)) return result;
  throw new TypeError(`The ${what} "${name}" did not answer at once. It must be pure; do outside work in an effect.`);
}
