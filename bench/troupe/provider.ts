import { createServer } from "node:http";

/** A chat-completions provider that streams for two seconds. Each token is the time at which it was sent. */
const STREAM_MS = 2000;
const tokens = Number(process.env.TOKENS);

const chunk = (delta: object, finish_reason: string | null = null): string =>
  `data: ${JSON.stringify({ id: "reply", object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] })}\n\n`;

const server = createServer((request, response) => {
  if (request.method === "GET") return void response.end();
  request.resume();
  response.writeHead(200, { "content-type": "text/event-stream" });
  let sent = 0;
  const timer = setInterval(() => {
    // The monotonic clock is the same in every process of a machine.
    response.write(chunk({ content: `~${process.hrtime.bigint() / 1000n} ` }));
    if (++sent < tokens) return;
    clearInterval(timer);
    response.end(`${chunk({}, "stop")}data: [DONE]\n\n`);
  }, STREAM_MS / tokens);
  response.on("close", () => clearInterval(timer));
});
server.keepAliveTimeout = 120_000;
server.listen({ port: Number(process.env.PORT), host: "127.0.0.1", backlog: 4096 });
