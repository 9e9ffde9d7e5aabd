import { type Model, tool } from "troupe-runtime";
import { z } from "zod";
import { answerFrom, chooseTool, lookUp } from "../peers/work.ts";

/** Calls the tool on a person's message, and answers on the tool's result. */
export const instant: Model = {
  name: "instant",
  async generate({ messages }) {
    const { role, text } = messages.at(-1) ?? { role: "user", text: "" };
    if (role === "tool") return { text: answerFrom(text) };
    const call = { id: `call_${messages.length}`, name: "lookUp", arguments: JSON.stringify(chooseTool(text)) };
    return { text: "", toolCalls: [call] };
  },
};

export const instructions = "Look it up, then answer.";
export const description = "Look something up.";
export const input = z.object({ query: z.string() });

export const lookUpTool = (effect: "read" | "once") =>
  tool({ description, input, effect, run: async ({ query }) => lookUp(query) });
