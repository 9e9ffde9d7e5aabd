import type { AroundEffect, Extension, Service } from "../../agent/engine.ts";

const effectTracer: Service<AroundEffect> = { name: "effect-tracer" };

/** Undefined unless the standard `OTEL_*` settings name an exporter, so that without one nothing is loaded or run. */
export function tracingExtension({ env } = process): Extension | undefined {
  const exporter = env.OTEL_TRACES_EXPORTER?.trim().toLowerCase();
  const wanted = exporter || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim() || env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim();
  if (!wanted || exporter === "none" || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return undefined;
  return {
    name: "troupe.tracing",
    aroundEffect: (call, next) => call.context.runtime.use(effectTracer)?.(call, next) ?? next(),
    async setUp(runtime, provide) {
      const [{ startTracing }, { observerOf, aroundRequestOf }, { aroundEffectOf }, { aroundRequestService }] =
        await Promise.all([
          import("./tracing.ts"),
          import("./session-spans.ts"),
          import("./effect-spans.ts"),
          import("../../http/route.ts"),
        ]);
      const tracing = await startTracing(runtime);
      if (!tracing) return undefined;
      runtime.admin.observe(observerOf(tracing));
      provide(effectTracer, aroundEffectOf(tracing, runtime));
      provide(aroundRequestService, aroundRequestOf(tracing));
      return tracing.shutDown;
    },
  };
}
