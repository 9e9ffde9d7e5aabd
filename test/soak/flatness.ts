export interface Sample {
  readonly seconds: number;
  /** Less SQLite's page cache. */
  readonly rss: number;
  readonly heap: number;
  readonly cpuSeconds: number;
}

/** The growth that is let pass, in MiB a minute. RSS also moves with the allocator. */
const ALLOWED = { heap: 0.1, rss: 1 };
const MIB = 2 ** 20;

/** The median of the slopes between all pairs of samples, which a few outliers do not move. */
function mibPerMinute(samples: readonly Sample[], measure: "heap" | "rss"): number {
  const slopes = samples.flatMap((late, at) =>
    samples.slice(0, at).map((early) => (late[measure] - early[measure]) / (late.seconds - early.seconds)),
  );
  return (slopes.sort((a, b) => a - b)[slopes.length >> 1] * 60) / MIB;
}

/** Judges the second half of a node's samples. The first half is its warm-up. */
export function judge(all: readonly Sample[]) {
  const samples = all.slice(all.length >> 1);
  const [first, last] = [samples[0], samples[samples.length - 1]];
  const [heap, rss] = [mibPerMinute(samples, "heap"), mibPerMinute(samples, "rss")];
  const range = (measure: "heap" | "rss"): string =>
    [first, last].map((sample) => (sample[measure] / MIB).toFixed(1)).join(" to ");
  return {
    heapMiB: range("heap"),
    heapPerMinute: Number(heap.toFixed(3)),
    rssMiB: range("rss"),
    rssPerMinute: Number(rss.toFixed(3)),
    cores: Number(((last.cpuSeconds - first.cpuSeconds) / (last.seconds - first.seconds)).toFixed(2)),
    flat: heap <= ALLOWED.heap && rss <= ALLOWED.rss,
  };
}
