import type { Meter } from "@opentelemetry/api";
import { PrometheusExporter, PrometheusSerializer } from "@opentelemetry/exporter-prometheus";
import { MeterProvider } from "@opentelemetry/sdk-metrics";
import type { OpenStreams } from "../http/event-stream.ts";
import type { Outcome } from "../machines/effect-rules.ts";
import type { Runtime, RuntimeStats } from "../runtime/runtime.ts";
import { censusOf } from "./census.ts";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];
const CALL_SECONDS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 300, 900];

const GAUGES: Readonly<Record<keyof RuntimeStats, readonly [name: string, description: string]>> = {
  shards: ["troupe_shards_owned", "Shards that this node holds."],
  awake: ["troupe_sessions_awake", "Sessions in memory."],
  backlog: ["troupe_mailbox_depth", "Requests that wait in all mailboxes or for their commit."],
  deepestMailbox: ["troupe_mailbox_depth_max", "Requests in the fullest mailbox."],
  effects: ["troupe_effect_backlog", "Effects of awake sessions that have not ended."],
  running: ["troupe_effects_running", "Effects that this node's worker holds."],
  watchers: ["troupe_watchers", "Watchers of sessions on this node."],
  unadmitted: ["troupe_requests_waiting", "Requests that wait to be admitted."],
};

/** Records one answer of a route. Only one that succeeded has a duration. */
type RouteMeter = (status: number, durationMs?: number) => void;

export interface Metrics {
  route(method: string, path: string): RouteMeter;
  /** In Prometheus's text format. */
  text(): Promise<string>;
}

/** One node's metrics. Labels come from the code alone, so they hold nothing of tenants or sessions. */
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
  total(
    "troupe_write_failures",
    "Writes of a session that the store did not take.",
    () => runtime.storeHealth.failures,
  );
  total("troupe_requests_shed", "Requests refused because the node was overloaded.", () => runtime.admission.refused);
  measureEffects(runtime, meter);
  measureStore(runtime, meter);
  total("process_cpu_seconds", "Processor time used.", () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  meter
    .createObservableGauge("process_resident_memory_bytes", { description: "Memory in use." })
    .addCallback((result) => result.observe(process.memoryUsage.rss()));

  meter
    .createObservableGauge("troupe_shards", { description: "Shards that the store has." })
    .addCallback((result) => result.observe(runtime.ports.ownership.shards));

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

function measureEffects(runtime: Runtime, meter: Meter): void {
  const seconds = (name: string, description: string) =>
    meter.createHistogram(name, { description, advice: { explicitBucketBoundaries: CALL_SECONDS } });
  const modelSeconds = seconds("troupe_model_call_duration_seconds", "The time that a model took for a whole reply.");
  const modelErrors = meter.createCounter("troupe_model_errors", {
    description: "Model calls that failed, by reason.",
  });
  const ended = new Map<string, number>(["succeeded", "failed", "error", "timeout"].map((result) => [result, 0]));
  meter
    .createObservableCounter("troupe_effect_attempts", {
      description: "Attempts at tools and other effects, by result.",
    })
    .addCallback((result) => {
      for (const [name, count] of ended) result.observe(count, { result: name });
    });
  const uncaught = meter.createCounter("troupe_uncaught_exceptions", {
    description: "Exceptions that an effect threw outside its promise.",
  });
  uncaught.add(0);
  runtime.admin.observe({
    uncaught: () => uncaught.add(1),
    effect({ kind, name }, outcome, durationMs) {
      if (kind !== "session" || name !== "model") {
        const result = outcome.type === "error" && outcome.error.code === "timeout" ? "timeout" : outcome.type;
        const count = ended.get(result);
        if (count !== undefined) ended.set(result, count + 1);
      } else if (outcome.type === "succeeded") {
        modelSeconds.record(durationMs / 1000);
      } else {
        const reason = modelFailureOf(outcome);
        if (reason) modelErrors.add(1, { reason });
      }
    },
  });
}

/** Undefined for a call that was cancelled or paused, which is no fault of the model. */
function modelFailureOf(outcome: Outcome): string | undefined {
  if (outcome.type !== "failed" && outcome.type !== "error") return undefined;
  const { code, detail } = outcome.error;
  const { reason } = (detail ?? {}) as { reason?: string };
  return reason ?? (code === "timeout" ? code : undefined);
}

function measureStore(runtime: Runtime, meter: Meter): void {
  const gauge = (name: string, description: string) => meter.createObservableGauge(name, { description });
  const attention = gauge("troupe_attention_entries", "Entries of all tenants' attention lists, by need.");
  const unknown = gauge("troupe_unknown_outcomes", "Actions of which nobody knows whether they happened.");
  const waiting = gauge("troupe_runs_waiting", "Runs that wait for a model or a budget.");
  const oldest = gauge("troupe_oldest_approval_age_seconds", "How long the oldest pending approval has waited.");
  const used = gauge("troupe_store_used_bytes", "The size of the store.");
  const limit = gauge("troupe_store_limit_bytes", "The size at which the store takes no more writes.");
  const census = censusOf(runtime);
  meter.addBatchObservableCallback(
    async (result) => {
      const counted = await census();
      if (!counted) return;
      const { budgetPausedRuns, oldestApprovalAt, usage } = counted;
      for (const [need, count] of counted.attention) result.observe(attention, count, { need });
      result.observe(unknown, counted.attention.get("unknown") ?? 0);
      result.observe(waiting, counted.attention.get("modelUnavailable") ?? 0, { for: "model" });
      result.observe(waiting, budgetPausedRuns, { for: "budget" });
      result.observe(oldest, oldestApprovalAt === undefined ? 0 : (runtime.clock.now() - oldestApprovalAt) / 1000);
      if (usage) result.observe(used, usage.usedBytes);
      if (usage && Number.isFinite(usage.limitBytes)) result.observe(limit, usage.limitBytes);
    },
    [attention, unknown, waiting, oldest, used, limit],
  );
}
