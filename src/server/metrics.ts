import { PrometheusExporter, PrometheusSerializer } from "@opentelemetry/exporter-prometheus";
import { MeterProvider } from "@opentelemetry/sdk-metrics";
import type { OpenStreams } from "../http/event-stream.ts";
import type { Runtime, RuntimeStats } from "../runtime/runtime.ts";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

const GAUGES: Readonly<Record<keyof RuntimeStats, readonly [name: string, description: string]>> = {
  shards: ["troupe_shards_owned", "Shards that this node holds."],
  awake: ["troupe_sessions_awake", "Sessions in memory."],
  backlog: ["troupe_mailbox_depth", "Requests that wait in all mailboxes or for their commit."],
  deepestMailbox: ["troupe_mailbox_depth_max", "Requests in the fullest mailbox."],
  effects: ["troupe_effect_backlog", "Effects of awake sessions that have not ended."],
  running: ["troupe_effects_running", "Effects that this node's worker holds."],
  watchers: ["troupe_watchers", "Watchers of sessions on this node."],
};

/** Records one answer of a route. Only one that succeeded has a duration. */
type RouteMeter = (status: number, durationMs?: number) => void;

export interface Metrics {
  route(method: string, path: string): RouteMeter;
  /** In Prometheus's text format. */
  text(): Promise<string>;
}

/** One node's metrics. Labels come from the route table alone, so they hold nothing of tenants or sessions. */
export function measure(runtime: Runtime, streams: OpenStreams): Metrics {
  const reader = new PrometheusExporter({ preventServerStart: true });
  const meter = new MeterProvider({ readers: [reader] }).getMeter("troupe");
  const serializer = new PrometheusSerializer(undefined, false, undefined, true, true);
  const seconds = (name: string, description: string) =>
    meter.createHistogram(name, { description, advice: { explicitBucketBoundaries: SECONDS } });
  const total = (name: string, description: string, read: () => number): void =>
    meter.createObservableCounter(name, { description }).addCallback((result) => result.observe(read()));

  const commits = seconds("troupe_commit_duration_seconds", "The time that one group commit took.");
  let entries = 0;
  runtime.admin.observe({ commit: (_, durationMs) => commits.record(durationMs / 1000), entry: () => void entries++ });
  total("troupe_journal_entries", "Journal entries that this node stored.", () => entries);
  total("troupe_streams_cut", "Streams that were cut off for falling behind.", () => streams.cut);
  total("process_cpu_seconds", "Processor time used.", () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  meter
    .createObservableGauge("process_resident_memory_bytes", { description: "Memory in use." })
    .addCallback((result) => result.observe(process.memoryUsage.rss()));

  const gauges = Object.entries(GAUGES).map(
    ([stat, [name, description]]) =>
      [stat as keyof RuntimeStats, meter.createObservableGauge(name, { description })] as const,
  );
  meter.addBatchObservableCallback(
    (result) => {
      const stats = runtime.stats();
      for (const [stat, gauge] of gauges) result.observe(gauge, stats[stat]);
    },
    gauges.map(([, gauge]) => gauge),
  );

  const requests = meter.createObservableCounter("troupe_http_requests", { description: "Requests answered." });
  const durations = seconds("troupe_http_request_duration_seconds", "The time that a successful request took.");
  return {
    route(method, path) {
      const labels = { route: `${method} ${path}` };
      const counts = new Map<number, number>();
      requests.addCallback((result) => {
        for (const [status, count] of counts) result.observe(count, { ...labels, status });
      });
      return (status, durationMs) => {
        counts.set(status, (counts.get(status) ?? 0) + 1);
        if (durationMs !== undefined) durations.record(durationMs / 1000, labels);
      };
    },
    text: async () => serializer.serialize((await reader.collect()).resourceMetrics),
  };
}
