import { openai } from "@ai-sdk/openai";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { LibSQLStore } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { z } from "zod";
import { INSTRUCTIONS, serveChat } from "./chat-front.ts";
import { lookUp } from "./work.ts";

const storage = new LibSQLStore({ id: "bench", url: "file:mastra.db" });
await storage.init();
const agent = new Agent({
  id: "assistant",
  name: "assistant",
  instructions: INSTRUCTIONS,
  model: openai.chat("chat"),
  memory: new Memory({ storage }),
  tools: {
    lookUp: createTool({
      id: "lookUp",
      description: "Look something up.",
      inputSchema: z.object({ query: z.string() }),
      execute: async ({ query }) => lookUp(query),
    }),
  },
});

/** Only the text is sent on, which is the cheapest of Mastra's streams. */
serveChat(async (session, text, response) => {
  const { textStream } = await agent.stream(text, { memory: { thread: session, resource: session } });
  response.writeHead(200, { "content-type": "text/event-stream" });
  for await (const delta of textStream) response.write(`data: ${JSON.stringify(delta)}\n\n`);
  response.end();
});
