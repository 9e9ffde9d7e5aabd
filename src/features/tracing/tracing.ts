import { hash } from "node:crypto";
import {
  type Attributes,
  type Context,
  defaultTextMapGetter,
  ROOT_CONTEXT,
  type Span,
  type SpanOptions,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { getBooleanFromEnv, getStringFromEnv, W3CTraceContextPropagator } from "@opentelemetry/core";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  RandomIdGenerator,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import type { Address, Runtime } from "../../agent/engine.ts";

const propagator = new W3CTraceContextPropagator();

/** What a session stores of its place in a trace. */
export interface Place {
  readonly uid: string;
  readonly run?: string;
  readonly trace?: string;
}

export interface Tracing {
  readonly tracer: Tracer;
  /** Whether spans may hold inputs, results and error messages. */
  readonly withContent: boolean;
  /** A run's span has ids that follow from its place, so every node can name it, before and after a restart. */
  startRun(place: Place, name: string, options?: SpanOptions): Span;
  /** The parent of what happens at this place: its run, or else the request. */
  parentAt(place: Place): Context;
  shutDown(): Promise<void>;
}

/** Undefined for settings that it cannot follow: a platform that sets them for every pod must not stop the node. */
export async function startTracing({ ports, logger }: Runtime): Promise<Tracing | undefined> {
  const exporter = await exporterOf();
  if (typeof exporter === "string") return void logger.warn({}, `Traces are off. ${exporter}`);
  const random = new RandomIdGenerator();
  let pinned: string | undefined;
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": "troupe", "service.instance.id": ports.node }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(exporter)],
    idGenerator: {
      generateTraceId: () => pinned?.slice(0, 32) ?? random.generateTraceId(),
      generateSpanId: () => pinned?.slice(32, 48) ?? random.generateSpanId(),
    },
  });
  const tracer = provider.getTracer("troupe");
  const startRun: Tracing["startRun"] = (place, name, options) => {
    pinned = hash("sha256", `${place.uid}/${place.run}`);
    const span = tracer.startSpan(name, options, contextOf(place.trace));
    pinned = undefined;
    return span;
  };
  return {
    tracer,
    startRun,
    withContent: getBooleanFromEnv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
    // This span is never ended, and so never exported. Starting it has the sampler decide, the same on every node.
    parentAt: (place) =>
      place.run === undefined
        ? contextOf(place.trace)
        : trace.setSpanContext(ROOT_CONTEXT, startRun(place, "run").spanContext()),
    shutDown: () => provider.shutdown(),
  };
}

export function contextOf(traceparent: unknown): Context {
  return propagator.extract(ROOT_CONTEXT, { traceparent }, defaultTextMapGetter);
}

export function traceparentOf(context: Context): string | undefined {
  const carrier: Record<string, string> = {};
  propagator.inject(context, carrier, { set: (_, name, value) => Object.assign(carrier, { [name]: value }) });
  return carrier.traceparent;
}

export function sessionAttributes({ tenant, agent, session }: Address, run: string | undefined): Attributes {
  return { "troupe.tenant": tenant, "gen_ai.agent.name": agent, "gen_ai.conversation.id": session, "troupe.run": run };
}

async function exporterOf(): Promise<SpanExporter | string> {
  const setting = (name: string): string | undefined => getStringFromEnv(name)?.trim().toLowerCase();
  const kind = setting("OTEL_TRACES_EXPORTER") ?? "otlp";
  if (kind === "console") return new ConsoleSpanExporter();
  if (kind !== "otlp") return `OTEL_TRACES_EXPORTER is "${kind}". Use otlp, console or none.`;
  const protocol =
    setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") ?? setting("OTEL_EXPORTER_OTLP_PROTOCOL") ?? "http/protobuf";
  if (protocol === "http/protobuf")
    return new (await import("@opentelemetry/exporter-trace-otlp-proto")).OTLPTraceExporter();
  if (protocol === "http/json")
    return new (await import("@opentelemetry/exporter-trace-otlp-http")).OTLPTraceExporter();
  return `The OTLP protocol is "${protocol}". Use http/protobuf or http/json.`;
}
