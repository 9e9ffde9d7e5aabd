import { onTestFinished } from "vitest";
import { openaiModel } from "../../../src/agent/models/openai.ts";
import { strictProvider } from "../../../src/testing/strict-provider.ts";

export const APIS = ["chat", "responses"] as const;
export const lookup = {
  name: "lookup",
  description: "Looks an order up.",
  parameters: { type: "object", properties: { id: { type: "string" } } },
};
export const user = (text) => ({ role: "user", text });
export const hello = { instructions: "Be brief.", messages: [user("Hello")], tools: [lookup] };

export function ask(model, request = hello, call = {}) {
  return model.generate(request, { signal: new AbortController().signal, onToken() {}, ...call });
}

export const failure = (promise) =>
  promise.then(
    (reply) => Promise.reject(new Error(`Expected a failure, got ${JSON.stringify(reply)}`)),
    (error) => error,
  );

/** The request that follows a reply, after a trip through storage. */
export function following(reply, request = hello) {
  const { text, toolCalls, opaque } = JSON.parse(JSON.stringify(reply));
  const results = toolCalls.map(({ id }) => ({ role: "tool", callId: id, text: "found" }));
  return { ...request, messages: [...request.messages, { role: "assistant", text, toolCalls, opaque }, ...results] };
}

export async function served(script, options = {}, providerOptions = {}) {
  const provider = await strictProvider(script, providerOptions);
  onTestFinished(() => provider.close());
  return { provider, model: openaiModel("m", { baseUrl: provider.url, ...options }) };
}

export const delta = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });
export const fragment = (index, id, name, text) =>
  delta({ tool_calls: [{ index, id, function: { name, arguments: text } }] });
