import { defineAgent, defineApp, openaiModel, tool } from "troupe-runtime";
import { lookUp } from "../peers/work.ts";
import { description, input, instant, instructions, lookUpTool } from "./assistant.ts";
import { counter, reminder, request } from "./sessions.ts";

const assistant = defineAgent({
  name: "assistant",
  model: instant,
  instructions,
  tools: { lookUp: lookUpTool("read") },
});

const gated = defineAgent({
  name: "gated",
  model: instant,
  instructions,
  roles: { user: { sessions: "own", chat: true }, staff: { sessions: "all" } },
  tools: {
    lookUp: tool({
      description,
      input,
      approval: { from: ["staff"], expiresAfter: "3d" },
      run: async ({ query }) => lookUp(query),
    }),
  },
});

const streamer = defineAgent({ name: "streamer", model: openaiModel("slow", { api: "chat" }), instructions });

export default defineApp({ agents: [counter, request, reminder, assistant, gated, streamer] });
