import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
import { INSTRUCTIONS, serveChat } from "./chat-front.ts";
import { lookUp } from "./work.ts";

const model = openai.chat("chat");
const tools = {
  lookUp: tool({
    description: "Look something up.",
    inputSchema: z.object({ query: z.string() }),
    execute: async ({ query }) => lookUp(query),
  }),
};

serveChat(async (_, prompt, response) => {
  await streamText({
    model,
    system: INSTRUCTIONS,
    prompt,
    tools,
    stopWhen: stepCountIs(2),
  }).pipeUIMessageStreamToResponse(response);
});
