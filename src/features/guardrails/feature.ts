/** Checks on what an agent is told and on what it says. */

import { EffectError, readJson, sameValue, writeExactJson } from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { withGenerate } from "../../agent/models/choice.ts";
import type { ModelReply, ModelToolCall } from "../../agent/models/model.ts";
import {
  Blocked,
  CheckFailed,
  type Guardrails,
  type Screen,
  screensOf,
  screenTexts,
  type TextSource,
} from "./guardrail.ts";
import { inputExtension } from "./input.ts";

/** The tools whose input is the agent's words to people. What other tools may be given is for a policy to decide. */
const SPEAKING_TOOLS = new Set(["finish", "ask_person", "decline_to_act"]);

export function guardrailsFeature(agent: string, guardrails: Guardrails): Feature {
  const { input, output } = screensOf(agent, guardrails);
  return {
    name: "guardrails",
    extensions: input && [inputExtension(agent, input)],
    aroundTurn: output && (async (turn, next) => checked(await next(unwatched(turn)), turn, output)),
  };
}

/** A check needs the whole text, and what has been streamed cannot be taken back from those who saw it. */
function unwatched(turn: Turn): Turn {
  const { model } = turn;
  return {
    ...turn,
    model: withGenerate(model, (request, { signal }) => model.generate(request, { signal, onToken() {} })),
  };
}

async function checked(reply: ModelReply, { as: caller, context, notes }: Turn, screen: Screen): Promise<ModelReply> {
  const check = (source: TextSource) => (text: string) => screen(text, { source, caller, address: context.address });
  const { reasoning, opaque, ...rest } = reply;
  try {
    const text = reply.text && (await check("reply")(reply.text));
    const toolCalls: ModelToolCall[] = [];
    for (const call of reply.toolCalls ?? [])
      toolCalls.push(SPEAKING_TOOLS.has(call.name) ? await checkedCall(call, check("result")) : call);
    const rewritten = text !== reply.text || toolCalls.some((call, at) => call !== reply.toolCalls?.[at]);
    // Thinking is signed and cannot be rewritten, so it is kept as it is or not at all.
    const keepsThinking = !rewritten && (!reasoning || (await passes(reasoning, check("reasoning"))));
    if (rewritten) notes.guardrails = "rewritten";
    return keepsThinking ? reply : { ...rest, text, toolCalls };
  } catch (error) {
    if (error instanceof CheckFailed) throw new EffectError(error.message, { code: "guardrail", retry: {} });
    if (!(error instanceof Blocked)) throw error;
    notes.guardrails = "blocked";
    return { ...rest, text: error.message, toolCalls: [] };
  }
}

async function checkedCall(call: ModelToolCall, check: (text: string) => Promise<string>): Promise<ModelToolCall> {
  let input: unknown;
  try {
    input = readJson(call.arguments);
  } catch {
    // The gate will refuse it, but it is stored as it was written.
    return { ...call, arguments: await check(call.arguments) };
  }
  const screened = await screenTexts(input, check);
  return sameValue(input, screened) ? call : { ...call, arguments: writeExactJson(screened) };
}

async function passes(text: string, check: (text: string) => Promise<string>): Promise<boolean> {
  return (
    (await check(text).catch((error: unknown) => (error instanceof Blocked ? undefined : Promise.reject(error)))) ===
    text
  );
}
