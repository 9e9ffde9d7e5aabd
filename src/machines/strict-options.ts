/** Checks that keep a slip in a definition from being ignored. A misspelt `aproval` must never mean "no approval". */
import { DefinitionError } from "./problem.ts";

/** Every key of `T`, also those that only some members of a union have. */
type KeyOf<T> = T extends unknown ? keyof T & string : never;

/**
 * Lists the options of a type. The compiler refuses a list that misses one or has one too many.
 *
 * @example
 * const QUESTION_OPTIONS = optionsOf<QuestionOptions>({ from: true, expiresAfter: true });
 */
export function optionsOf<T>(options: Readonly<Record<KeyOf<T>, true>>): readonly string[] {
  return Object.keys(options);
}

/**
 * Throws a `DefinitionError` unless `given` is an object with only `known` keys. `owner` begins the error's sentence.
 *
 * @example
 * checkOptions('The tool "pay"', { aproval: {} }, ["approval", "run"]);
 * // The tool "pay" has no option `aproval`. Did you mean `approval`?
 */
export function checkOptions(owner: string, given: unknown, known: readonly string[]): void {
  if (typeof given !== "object" || given === null || Array.isArray(given))
    throw new DefinitionError(`${owner} must be an object. Its options are ${listed(known)}.`);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined)
    throw new DefinitionError(`${owner} has no option \`${unknown}\`. ${hint(unknown, known)}`);
}

/** Throws a `DefinitionError` unless `given` is left out or is a function that returns its answer at once. */
export function checkSynchronous(owner: string, given: unknown): void {
  if (given === undefined) return;
  if (typeof given !== "function") throw new DefinitionError(`${owner} must be a function.`);
  if (Symbol.toStringTag in given)
    throw new DefinitionError(`${owner} must be a plain function that answers at once, not async or a generator.`);
}

/** A sentence that points from a wrong name to the nearest of the `known` ones, or lists them if none is near. */
export function hint(wrong: string, known: readonly string[]): string {
  if (known.length === 0) return "There are none.";
  const near = nearest(wrong, known);
  return near === undefined ? `Choose from ${listed(known)}.` : `Did you mean \`${near}\`?`;
}

function nearest(wrong: string, known: readonly string[]): string | undefined {
  const plain = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");
  const typed = plain(wrong).slice(0, 64);
  const ranked = known
    .map((name) => {
      const right = plain(name);
      const [short, long] = typed.length < right.length ? [typed, right] : [right, typed];
      // One name inside the other, as in `needsApproval` for `approval`, ranks just behind any small typing slip.
      const contained = short.length >= 4 && long.includes(short) ? 0.4 : 1;
      return { name, score: Math.min(contained, editDistance(typed, right) / long.length) };
    })
    .sort((a, b) => a.score - b.score);
  return ranked[0] && ranked[0].score <= 0.5 ? ranked[0].name : undefined;
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 1; line <= from.length; line++) {
    const above = row;
    row = [line];
    for (let column = 1; column <= to.length; column++) {
      const replace = (above[column - 1] ?? 0) + Number(from[line - 1] !== to[column - 1]);
      row.push(Math.min(replace, (above[column] ?? 0) + 1, (row[column - 1] ?? 0) + 1));
    }
  }
  return row[to.length] ?? 0;
}

function listed(names: readonly string[]): string {
  return names.map((name) => `\`${name}\``).join(", ");
}
