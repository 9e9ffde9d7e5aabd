import { TroupeError } from "./troupe-error.ts";

/** A template for paths, which percent-encodes each value: path`/v1/agents/${agent}`. */
export function path(parts: TemplateStringsArray, ...names: readonly (string | number)[]): string {
  if (names.some((name) => name === "" || name === "." || name === "..")) {
    throw new TroupeError({
      code: "invalid_request",
      status: 400,
      detail: 'A name in a URL cannot be "", "." or "..".',
    });
  }
  return String.raw({ raw: parts }, ...names.map(encodeURIComponent));
}
