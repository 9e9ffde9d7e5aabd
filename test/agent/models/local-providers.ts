/** Servers on loopback that speak Anthropic's and Google's own APIs, and that refuse what the real ones refuse. */
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export const SIGNATURE = "c2lnbmVkIHRob3VnaHQ=";
export const THOUGHT = "A refund is due.";

/** Each asks for a refund of order 42, with a signed thought, and says "Refunded." once it has a result. */
export const VENDORS = {
  anthropic(body) {
    const results = body.messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
    const [thinking] = body.messages.find(({ role }) => role === "assistant")?.content ?? [];
    if (results.length > 0 && !(thinking.signature === SIGNATURE && thinking.thinking === THOUGHT))
      return { refusal: { type: "invalid_request_error", message: "Expected a signed `thinking` block." } };
    const blocks = results.length
      ? [
          [
            { type: "text", text: "" },
            { type: "text_delta", text: "Refunded." },
          ],
        ]
      : [
          [
            { type: "thinking", thinking: "" },
            { type: "thinking_delta", thinking: THOUGHT },
            { type: "signature_delta", signature: SIGNATURE },
          ],
          [
            { type: "tool_use", id: "toolu_01", name: "refund", input: {} },
            { type: "input_json_delta", partial_json: '{"order":' },
            { type: "input_json_delta", partial_json: '"42"}' },
          ],
        ];
    const usage = { input_tokens: 10, cache_read_input_tokens: 60, cache_creation_input_tokens: 30, output_tokens: 1 };
    return {
      events: [
        { type: "message_start", message: { id: "msg_1", model: body.model, role: "assistant", usage } },
        ...blocks.flatMap(([content_block, ...deltas], index) => [
          { type: "content_block_start", index, content_block },
          ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
          { type: "content_block_stop", index },
        ]),
        {
          type: "message_delta",
          delta: { stop_reason: results.length ? "end_turn" : "tool_use" },
          usage: { output_tokens: 25 },
        },
        { type: "message_stop" },
      ],
    };
  },
  google(body) {
    const parts = body.contents.flatMap((content) => content.parts);
    const call = parts.find(({ functionCall }) => functionCall);
    if (call && call.thoughtSignature !== SIGNATURE)
      return {
        refusal: { code: 400, status: "INVALID_ARGUMENT", message: "Function call is missing a thought_signature." },
      };
    const said = call
      ? [{ text: "Refunded." }]
      : [
          { text: THOUGHT, thought: true },
          { functionCall: { name: "refund", args: { order: "42" } }, thoughtSignature: SIGNATURE },
        ];
    const usageMetadata = {
      promptTokenCount: 100,
      cachedContentTokenCount: 60,
      candidatesTokenCount: 5,
      thoughtsTokenCount: 20,
      totalTokenCount: 125,
    };
    return {
      events: [
        ...said.map((part) => ({ candidates: [{ content: { role: "model", parts: [part] } }] })),
        { candidates: [{ content: { role: "model", parts: [] }, finishReason: "STOP" }], usageMetadata },
      ],
    };
  },
};

/** `alter` may change an answer: `{ events, stall? }`, or `{ refusal, status?, headers? }`. */
export async function localProvider(vendor: keyof typeof VENDORS, alter = (answer) => answer) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    bodies.push(body);
    const { refusal, status = 400, headers, events, stall } = alter(VENDORS[vendor](body));
    if (refusal) {
      response.writeHead(status, { "content-type": "application/json", ...headers });
      return response.end(JSON.stringify({ type: "error", error: refusal }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
    return stall || response.end();
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return { bodies, baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1` };
}
