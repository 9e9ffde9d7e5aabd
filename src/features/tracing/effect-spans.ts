import { type Attributes, context as contexts, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { isAgent } from "../../agent/agent-config.ts";
import {
  type AroundEffect,
  type EffectCall,
  EffectError,
  messageOf,
  type Runtime,
  writeJson,
} from "../../agent/engine.ts";
import type { TurnResult } from "../../agent/model-effect.ts";
import { ModelError } from "../../agent/models/model.ts";
import type { ToolJob, ToolResult } from "../../agent/tool-call.ts";
import { sessionAttributes, type Tracing } from "./tracing.ts";

const CONTENT_LENGTH = 16_384;

interface Shape {
  readonly name: string;
  readonly kind?: SpanKind;
  readonly attributes?: Attributes;
  result?(value: unknown): Attributes;
  /** Recorded only on request. */
  content?(value: unknown): Attributes;
}

/** A span for each call of an effect's functions, by the GenAI conventions where it is a model's or a tool's. */
export function aroundEffectOf(tracing: Tracing, runtime: Runtime): AroundEffect {
  return async (call, next) => {
    const { effect, context, grant } = call;
    const shape = shapeOf(call, runtime);
    const attributes = {
      ...sessionAttributes(context.address, effect.run),
      ...shape.attributes,
      "troupe.effect": effect.id,
      "troupe.effect.mode": effect.mode,
      "troupe.effect.attempt": effect.attempt,
    };
    const parent = tracing.parentAt(grant);
    const span = tracing.tracer.startSpan(shape.name, { kind: shape.kind, attributes }, parent);
    try {
      const value = await contexts.with(trace.setSpan(parent, span), next);
      span.setAttributes({ ...shape.result?.(value), ...(tracing.withContent && shape.content?.(value)) });
      return value;
    } catch (error) {
      span.setAttribute(
        "error.type",
        error instanceof EffectError ? error.code : error instanceof Error ? error.name : "_OTHER",
      );
      const refusal = error instanceof EffectError && error.cause instanceof ModelError ? error.cause : undefined;
      if (refusal) span.setAttribute("troupe.model.reason", refusal.reason);
      const message = [messageOf(error), refusal?.providerSaid].filter(Boolean).join(" ");
      span.setStatus({ code: SpanStatusCode.ERROR, message: tracing.withContent ? message : undefined });
      throw error;
    } finally {
      span.end();
    }
  };
}

function shapeOf({ phase, effect, context }: EffectCall, runtime: Runtime): Shape {
  if (effect.kind === "toolCall") {
    const { tool, input } = effect.input as ToolJob;
    const attributes = { "gen_ai.tool.name": tool, "gen_ai.tool.call.id": effect.item };
    if (phase !== "run") return { name: `${phase} ${tool}`, attributes };
    return {
      name: `execute_tool ${tool}`,
      attributes: { ...attributes, "gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function" },
      content: (value) => ({
        "gen_ai.tool.call.arguments": json(input),
        "gen_ai.tool.call.result": json((value as ToolResult).output),
      }),
    };
  }
  if (effect.kind !== "session" || effect.name !== "model") return { name: `${phase} ${effect.kind}.${effect.name}` };
  const definition = runtime.definitions.get(context.address.agent);
  const model = definition && isAgent(definition) ? definition.config.model : undefined;
  return {
    name: model === undefined ? "chat" : `chat ${model.name}`,
    kind: SpanKind.CLIENT,
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.request.model": model?.name,
      "gen_ai.provider.name": model?.provider,
    },
    result(value) {
      const reply = value as TurnResult;
      return {
        ...(reply.provider && { "gen_ai.provider.name": reply.provider }),
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [finishOf(reply)],
        "gen_ai.usage.input_tokens": reply.usage?.inputTokens,
        "gen_ai.usage.output_tokens": reply.usage?.outputTokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage?.cachedTokens,
        "gen_ai.usage.cache_creation.input_tokens": reply.usage?.cacheWriteTokens,
        "gen_ai.usage.reasoning.output_tokens": reply.usage?.reasoningTokens,
      };
    },
    content(value) {
      const reply = value as TurnResult;
      const calls = (reply.toolCalls ?? []).map((made) => ({ type: "tool_call", ...made }));
      const parts = [{ type: "text", content: reply.text }, ...calls];
      return { "gen_ai.output.messages": json([{ role: "assistant", parts, finish_reason: finishOf(reply) }]) };
    },
  };
}

function finishOf({ toolCalls }: TurnResult): string {
  return toolCalls?.length ? "tool_call" : "stop";
}

/** A value that is not JSON fails its effect where it is stored. Tracing it must not change that outcome. */
function json(value: unknown): string | undefined {
  try {
    return value === undefined ? undefined : writeJson(value).slice(0, CONTENT_LENGTH);
  } catch {
    return undefined;
  }
}
