import { Connection } from "./connection.ts";

export interface Timing {
  readonly operations: number;
  readonly perSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
}

export type Operation = (connection: Connection, index: number) => Promise<unknown>;
export type Extent = { readonly seconds: number } | { readonly operations: number };

export function percentile(values: readonly number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * fraction))] ?? Number.NaN;
}

export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export function timingOf(latenciesMs: readonly number[], elapsedMs: number): Timing {
  return {
    operations: latenciesMs.length,
    perSecond: (latenciesMs.length * 1000) / elapsedMs,
    p50Ms: median(latenciesMs),
    p99Ms: percentile(latenciesMs, 0.99),
  };
}

/** Callers in a closed loop: each has its own connection and waits for its answer. They are spread over the ports. */
export class Callers {
  readonly #connections: Connection[];

  constructor(ports: readonly number[], count: number) {
    this.#connections = Array.from({ length: count }, (_, index) => new Connection(ports[index % ports.length] ?? 0));
  }

  /** The clock runs until the last answer, so work that is begun is always counted. The first failure ends the run. */
  async run(extent: Extent, operation: Operation): Promise<Timing> {
    const latenciesMs: number[] = [];
    const startedAt = performance.now();
    const endsAt = "seconds" in extent ? startedAt + extent.seconds * 1000 : Number.POSITIVE_INFINITY;
    let limit = "operations" in extent ? extent.operations : Number.POSITIVE_INFINITY;
    let next = 0;
    const call = async (connection: Connection): Promise<void> => {
      for (let sentAt = performance.now(); sentAt < endsAt && next < limit; ) {
        await operation(connection, next++);
        const now = performance.now();
        latenciesMs.push(now - sentAt);
        sentAt = now;
      }
    };
    await Promise.all(this.#connections.map(call)).finally(() => {
      limit = 0;
    });
    return timingOf(latenciesMs, performance.now() - startedAt);
  }

  close(): void {
    for (const connection of this.#connections) connection.close();
  }
}

export async function withCallers<T>(
  ports: readonly number[],
  count: number,
  use: (callers: Callers) => Promise<T>,
): Promise<T> {
  const callers = new Callers(ports, count);
  try {
    return await use(callers);
  } finally {
    callers.close();
  }
}

/** One run by callers who then hang up. */
export const drive = (ports: readonly number[], count: number, extent: Extent, operation: Operation): Promise<Timing> =>
  withCallers(ports, count, (callers) => callers.run(extent, operation));
