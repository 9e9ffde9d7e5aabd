/** The floor of `chat`: it makes the two calls, stores nothing, and pipes the provider's bytes to the caller unread. */
import { type IncomingMessage, request } from "node:http";
import { text as textOf } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { INSTRUCTIONS, serveChat } from "./chat-front.ts";
import { lookUp } from "./work.ts";

const complete = (messages: readonly object[]): Promise<IncomingMessage> =>
  new Promise((resolve, reject) =>
    request(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST" }, resolve)
      .on("error", reject)
      .end(JSON.stringify({ model: "chat", stream: true, messages })),
  );

serveChat(async (_, text, response) => {
  const asked = [
    { role: "system", content: INSTRUCTIONS },
    { role: "user", content: text },
  ];
  const [frame = ""] = (await textOf(await complete(asked))).split("\n", 1);
  const { delta } = JSON.parse(frame.slice("data: ".length)).choices[0];
  const [call] = delta.tool_calls;
  const result = { role: "tool", tool_call_id: call.id, content: lookUp(JSON.parse(call.function.arguments).query) };
  const answer = await complete([...asked, delta, result]);
  await pipeline(answer, response.writeHead(200, { "content-type": "text/event-stream" }));
});
