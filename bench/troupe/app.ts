import { defineAgent, defineApp, type Model, openaiModel, tool } from "troupe-runtime";
import { z } from "zod";
import { answerFrom, chooseTool, lookUp } from "../peers/work.ts";
import { counter, reminder, request } from "./sessions.ts";

/** Calls the tool on a person's message, and answers on the tool's result. */
const instant: Model = {
  name: "instant",
  async generate({ messages }) {
    const { role, text } = messages.at(-1) ?? { role: "user", text: "" };
    if (role === "tool") return { text: answerFrom(text) };
    const call = { id: `call_${messages.length}`, name: "lookUp", arguments: JSON.stringify(chooseTool(text)) };
    return { text: "", toolCalls: [call] };
  },
};

const instructions = "Look it up, then answer.";
const description = "Look something up.";
const input = z.object({ query: z.string() });

const assistant = defineAgent({
  name: "assistant",
  model: instant,
  instructions,
  tools: { lookUp: tool({ description, input, effect: "read", run: async ({ query }) => lookUp(query) }) },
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
