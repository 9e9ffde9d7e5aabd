import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Address, ItemRecord, Observer } from "../../agent/engine.ts";
import { runItem } from "../../agent/run.ts";
import type { AroundRequest } from "../../http/route.ts";
import { contextOf, type Place, sessionAttributes, type Tracing, traceparentOf } from "./tracing.ts";

/** A span for each event that somebody sent or a timer raised, and one for each run when it ends. */
export function observerOf(tracing: Tracing): Observer {
  return {
    entry(address, { seq, at, event, items = [], error, trace: request }, { uid, head, before }) {
      const placeOf = (run: string | undefined): Place => ({
        uid,
        run,
        trace: (run !== undefined && run === before?.run ? before : head).trace,
      });
      for (const item of items)
        if (item.kind === runItem.kind && (item.seq === seq || hasEndedAgain(item, before?.run ?? head.run)))
          endRun(tracing, address, placeOf(item.run), item);
      const run = head.run ?? before?.run;
      const isNews = event.sender ? !event.type.startsWith("audit.") : event.type === "timer.fired";
      if (!isNews || (run === undefined && request === undefined && !event.sender)) return;
      // A request that reaches a run under way has a trace of its own.
      const joined = request === placeOf(run).trace ? undefined : trace.getSpanContext(contextOf(request));
      const attributes = { ...sessionAttributes(address, run), "troupe.seq": seq, "troupe.item": event.item };
      const options = { kind: SpanKind.CONSUMER, startTime: at, attributes, links: joined && [{ context: joined }] };
      const span = tracing.tracer.startSpan(`event ${event.type}`, options, tracing.parentAt(placeOf(run)));
      if (error !== undefined)
        span.setAttribute("error.type", "handler_failed").setStatus({ code: SpanStatusCode.ERROR });
      span.end();
    },
    send: ({ key, run, trace }) => traceparentOf(tracing.parentAt({ uid: key.slice(0, key.indexOf(".")), run, trace })),
  };
}

/** A run that failed and was resumed has one record, which its next end brings up to date. */
function hasEndedAgain(record: ItemRecord, currentRun: string | undefined): boolean {
  return record.run === currentRun;
}

function endRun(tracing: Tracing, address: Address, place: Place, item: ItemRecord): void {
  const run = item.data as (typeof runItem)["types"]["data"];
  const attributes = {
    ...sessionAttributes(address, place.run),
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.request.model": run.model,
    "gen_ai.usage.input_tokens": run.inputTokens,
    "gen_ai.usage.output_tokens": run.outputTokens,
    "troupe.trigger": run.trigger,
    "troupe.outcome": run.outcome,
  };
  const span = tracing.startRun(place, `invoke_agent ${address.agent}`, { startTime: run.startedAt, attributes });
  if (run.outcome === "failed") span.setAttribute("error.type", "failed").setStatus({ code: SpanStatusCode.ERROR });
  span.end(run.startedAt + run.durationMs);
}

/** A span for each request to the API. The handler finds it in the `traceparent` header, and stores that with the event. */
export function aroundRequestOf({ tracer }: Tracing): AroundRequest {
  return async ({ method, path, headers }, next) => {
    if (!path.startsWith("/v1/")) return next();
    const attributes = { "http.request.method": method, "http.route": path };
    const span = tracer.startSpan(
      `${method} ${path}`,
      { kind: SpanKind.SERVER, attributes },
      contextOf(headers.traceparent),
    );
    headers.traceparent = traceparentOf(trace.setSpan(ROOT_CONTEXT, span));
    const status = await next();
    if (status >= 500) span.setAttribute("error.type", String(status)).setStatus({ code: SpanStatusCode.ERROR });
    span.setAttribute("http.response.status_code", status).end();
    return status;
  };
}
