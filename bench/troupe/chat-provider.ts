import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { answerFrom, chooseTool } from "../peers/work.ts";

/**
 * A chat-completions provider. It answers a person's message with a tool call, and the tool's result with a stream. Each
 * token is the time at which it was sent, and the first also has the answer.
 */
const TOKEN_MS = 20;
const tokens = Number(process.env.TOKENS);

type Content = string | { text: string }[];

const chunk = (delta: object, finish_reason: string | null = null, more?: object): string =>
  `data: ${JSON.stringify({ id: "reply", object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }], ...more })}\n\n`;
const ending = (reason: string, completion_tokens: number): string =>
  `${chunk({}, reason, { usage: { prompt_tokens: 100, completion_tokens } })}data: [DONE]\n\n`;

let calls = 0;
const server = createServer(async (request, response) => {
  if (request.method === "GET") return void response.end();
  const { messages } = (await json(request)) as { messages: { role: string; content: Content }[] };
  const { role, content } = messages.at(-1) ?? { role: "user", content: "" };
  const text = typeof content === "string" ? content : content.map((part) => part.text).join("");
  response.writeHead(200, { "content-type": "text/event-stream" });
  if (role !== "tool") {
    const called = { name: "lookUp", arguments: JSON.stringify(chooseTool(text)) };
    const call = { index: 0, id: `call_${calls++}`, type: "function", function: called };
    return void response.end(chunk({ role: "assistant", tool_calls: [call] }) + ending("tool_calls", 10));
  }
  let sent = 0;
  const timer = setInterval(() => {
    // The monotonic clock is the same in every process of a machine.
    response.write(
      chunk({ content: `${sent === 0 ? `${answerFrom(text)} ` : ""}~${process.hrtime.bigint() / 1000n} ` }),
    );
    if (++sent < tokens) return;
    clearInterval(timer);
    response.end(ending("stop", tokens));
  }, TOKEN_MS);
  response.on("close", () => clearInterval(timer));
});
server.keepAliveTimeout = 120_000;
server.listen({ port: Number(process.env.PORT), host: "127.0.0.1", backlog: 4096 });
