/** The one rule for how long to wait between tries. It imports nothing, so that the browser client can use it too. */

export interface Backoff {
  /** The wait after the first failure. Each further failure doubles it. */
  readonly firstMs: number;
  readonly maxMs: number;
  /** The largest part of a wait that is taken off it, from 0 to 1. The default is 0.5. */
  readonly jitter?: number;
}

/**
 * How long to wait after `failures` failures in a row, counted from 1.
 *
 * Callers that failed together must not all come back together, so each wait is shortened by a part that `seed` decides.
 * Give a seed that differs between callers, such as a session's key. The same arguments always give the same wait, so a
 * handler may call this, and a simulation replays exactly.
 *
 * @example
 * backoffMs(3, { firstMs: 250, maxMs: 60_000 }, step.address.session); // from 500 to 1,000
 */
export function backoffMs(failures: number, { firstMs, maxMs, jitter = 0.5 }: Backoff, seed: string): number {
  const doublings = Math.min(Math.max(0, failures - 1), 64);
  const fullMs = Math.min(firstMs * 2 ** doublings, maxMs);
  return Math.ceil(fullMs * (1 - jitter * fractionOf(`${failures}:${seed}`)));
}

/** A number from 0 up to 1, evenly spread over texts: FNV-1a, with a last round that mixes the high bits. */
function fractionOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return ((hash ^ (hash >>> 13)) >>> 0) / 2 ** 32;
}
